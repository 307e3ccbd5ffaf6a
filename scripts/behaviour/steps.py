"""Runs the steps of one case in this process, and captures what each prints.

A step is one of:

    train vocab_size=400          arguments for `tokenloom.cli.main`
    python -m tokenloom --help    the same in a real process
    >>> train(texts).path         Python, with tokenloom's exports; a value is described

The first two may begin with `NAME=value`, and end with `< FILE`, as in a shell.
"""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from behaviour.outputs import Recording
from behaviour.results import describe, signature


def run_steps(steps: Sequence[str]) -> Recording:
    import tokenloom

    names = {name: getattr(tokenloom, name) for name in tokenloom.__all__}
    names |= {"tokenloom": tokenloom, "signature": signature, "Path": Path, "json": json}
    recording = {}
    for number, step in enumerate(steps, 1):
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)
            status = _run_step(step, names)
            sys.stdout.flush()
            sys.stderr.flush()
            recording[f"step {number} status"] = f"{step}\nexit {status}"
            for name, file in (("stdout", stdout), ("stderr", stderr)):
                file.seek(0)
                if printed := file.read():
                    recording[f"step {number} {name}"] = printed.decode(errors="backslashreplace")
    return recording


def _run_step(step: str, names: dict[str, object]) -> object:
    from tokenloom import UserError

    python = step.startswith(">>> ")
    try:
        return _run_python(step[4:], names) if python else _run_command(shlex.split(step))
    except SystemExit as error:
        return error.code
    except Exception as error:
        if python and isinstance(error, UserError):
            print(error, file=sys.stderr)
            return "UserError"
        traceback.print_exc()
        return "crash"


def _run_python(code: str, names: dict[str, object]) -> int:
    if isinstance(ast.parse(code).body[0], ast.Expr):
        print(json.dumps(describe(eval(code, names)), ensure_ascii=False, indent=1))
    else:
        exec(code, names)
    return 0


def _run_command(words: list[str]) -> int:
    from tokenloom.cli import main

    variables, source = {}, os.devnull
    while words and (match := re.fullmatch(r"([A-Z_]+)=(.*)", words[0])):
        variables[match[1]], words = match[2], words[1:]
    if words[-2:-1] == ["<"]:
        source, words = words[-1], words[:-2]
    with (
        Path(source).open() as stdin,
        patch.object(sys, "stdin", stdin),
        patch.dict(os.environ, variables),
    ):
        if words[:1] == ["python"]:
            return subprocess.run([sys.executable, *words[1:]], stdin=stdin).returncode
        return main(words)
