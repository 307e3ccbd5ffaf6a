"""Call a function in a fresh process that can't import torch.

`AutoTokenizer` imports torch wherever it is installed, which costs seconds and 200 MB.
"""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar, TypeVarTuple

from tokenloom.errors import UserError

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_PROGRAM = "from tokenloom.runtime.child import serve; serve()"
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Child:
    """A child process. It starts at once, so that its imports overlap the caller's work."""

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | _QUIET | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def call(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Return `function(*arguments)`. A child serves one call."""
        reply, _ = self._process.communicate(pickle.dumps((function, arguments)))
        if not reply:
            self._errors.seek(0)
            printed = self._errors.read().decode(errors="replace")
            raise RuntimeError(
                f"{function.__name__} ended with {self._process.returncode}\n{printed}"
            )
        result = pickle.loads(reply)
        if isinstance(result, UserError):
            raise result
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._errors, self._process:
            self._process.kill()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's print must not land in the reply
    sys.modules["torch"] = None  # type: ignore[assignment]
    importlib.import_module("transformers").AutoTokenizer  # noqa: B018 (a lazy import)
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments)
    except UserError as error:
        result = error
    with replies:
        pickle.dump(result, replies)
    os._exit(0)  # tearing transformers down takes a noticeable time
