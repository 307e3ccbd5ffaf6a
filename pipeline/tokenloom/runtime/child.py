"""Call a function in a fresh process that can't import torch.

`AutoTokenizer` imports torch wherever it is installed, which costs seconds and 200 MB.
"""

import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar, TypeVarTuple

from tokenloom.errors import UserError, shortened
from tokenloom.runtime.process import STATE_LOCK, end_with_parent, explained_failures, memory_advice

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_PROGRAM = "from tokenloom.runtime.child import serve; serve({}, {})"
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}


class ChildFailed(UserError, RuntimeError):
    """A child process ended without an answer."""


class TooSlow(ChildFailed):
    """A child process ran past its limit."""


class Child:
    """A child process. It starts at once, so that its imports overlap the caller's work."""

    _loads_transformers = True
    _seconds: float | None = None  # a download may take any time

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        with STATE_LOCK:
            environment = os.environ | _QUIET
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM.format(os.getpid(), self._loads_transformers)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def call(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Return `function(*arguments)`. A child serves one call."""
        try:
            reply, _ = self._process.communicate(pickle.dumps((function, arguments)), self._seconds)
        except subprocess.TimeoutExpired as error:
            raise TooSlow(f"A child process was still running after {self._seconds} s.") from error
        if self._process.returncode or not reply:
            raise self._failure()
        result = pickle.loads(reply)
        if isinstance(result, UserError):
            raise result
        return result

    def _failure(self) -> ChildFailed:
        self._errors.seek(0)
        printed, code = self._errors.read().decode(errors="replace"), self._process.returncode
        # Python indents a traceback's frames, and Rust ends with a note on backtraces.
        said = [line for line in printed.splitlines() if line[:1].strip() and line[:5] != "note:"]
        ending = f"was killed ({signal.strsignal(-code)})" if code < 0 else "failed"
        cause = f": {shortened(said[-1], 300).rstrip('.')}" if said else ""
        failure = ChildFailed(
            f"The process that loads and checks the tokenizer {ending}{cause}.\n{memory_advice()}"
        )
        failure.__cause__ = RuntimeError(printed)  # a Python caller's traceback shows it all
        return failure

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._errors, self._process:
            self._process.kill()


class BriefChild(Child):
    """One for a moment's work without transformers, which is stopped if it takes long."""

    _loads_transformers = False
    _seconds = 20


def serve(parent: int, loads_transformers: bool) -> None:
    if os.name == "posix":  # elsewhere a launcher stands between the two
        end_with_parent(parent)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's print must not land in the reply
    gc.set_threshold(200_000)  # imports make many objects, and little garbage
    sys.modules["torch"] = None  # type: ignore[assignment]
    if loads_transformers:
        importlib.import_module("transformers").AutoTokenizer  # noqa: B018 (a lazy import)
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        with explained_failures():
            result = function(*arguments)
    except UserError as error:
        result = error
    with replies:
        pickle.dump(result, replies)
    os._exit(0)  # tearing transformers down takes a noticeable time
