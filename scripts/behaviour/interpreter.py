"""A Python without torch that has done its imports, forked to stand in for `python -P -c`.

Most commands start such a process, whose imports take longer than the rest of a small case.
Any other kind of process starts as usual.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Hands its program, surroundings and streams to the server, and lives as long as the fork.
_CLIENT = """
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect(sys.argv[1])
message = json.dumps([sys.argv[2], os.getcwd(), {**os.environ}, os.getppid()])
socket.send_fds(link, [message.encode()], [0, 1, 2])
sys.exit(len(link.recv(1)))
"""


def import_ahead(*libraries: str) -> None:
    """Import these and all of tokenloom. One that fails is left to the case that needs it."""
    import transformers

    import tokenloom

    for name in ("AutoTokenizer", "AutoConfig", "PreTrainedTokenizerFast", "GPT2Tokenizer"):
        getattr(transformers, name)
    modules = pkgutil.walk_packages(tokenloom.__path__, "tokenloom.", onerror=lambda _: None)
    for name in [*libraries, *(module.name for module in modules)]:
        with suppress(Exception):
            importlib.import_module(name)
    gc.freeze()


@contextmanager
def serving(address: Path) -> Iterator[None]:
    """Start the server, and send it the programs that this process and its forks start."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(address))
    listener.listen()
    if not (server := os.fork()):
        _serve(listener)
    listener.close()
    start = subprocess.Popen.__init__

    def start_warm(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        if isinstance(args, list) and args[:-1] == [sys.executable, "-P", "-c"]:
            args = [sys.executable, "-I", "-S", "-c", _CLIENT, address, args[-1]]
        start(self, args, *rest, **options)

    try:
        with patch.object(subprocess.Popen, "__init__", start_warm):
            yield
    finally:
        os.kill(server, signal.SIGKILL)


def _serve(listener: socket.socket) -> None:
    parent = os.getppid()
    try:
        os.dup2(2, 1)
        os.environ["TRANSFORMERS_VERBOSITY"] = "error"
        sys.modules["torch"] = None  # type: ignore[assignment]
        import_ahead()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        listener.settimeout(1)
        while os.getppid() == parent:
            with suppress(TimeoutError), listener.accept()[0] as link:
                if not os.fork():
                    _run_program(link)
    finally:
        os._exit(1)


def _run_program(link: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, streams, _, _ = socket.recv_fds(link, 100_000, 3)
    program, folder, environment, parent = json.loads(message)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.getppid = lambda: parent  # a child ends when it sees another parent than its caller

    def end_with_client() -> None:
        link.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_client, daemon=True).start()
    try:
        exec(program, {"__name__": "__main__"})
    except Exception:
        traceback.print_exc()
        link.send(b"!")
    sys.stdout.flush()
    os._exit(0)
