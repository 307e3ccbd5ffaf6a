"""`tokenloom COMMAND key=value …`. Heavy imports wait until the config has proved sound."""

import argparse
import atexit
import gc
import io
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Sequence
from typing import NoReturn

from tokenloom.commands.table import COMMANDS, TABLES
from tokenloom.config.keys import describe_keys
from tokenloom.errors import UserError, printable, redact, suggest
from tokenloom.runtime.process import explained_failures, spare_address_space


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(
            f"{message[0].upper()}{message[1:]}. Keys are given as key=value; see --help."
        )


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if argv is None:
        _spare_the_collector()
        spare_address_space()
    try:
        with explained_failures():
            return _run(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        lines = redact(str(error)).split("\n")
        print("error:", "\n".join(map(printable, lines)), file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        # Each workspace that has something to resume adds a note, a sweep's own last.
        lines = " ".join(["Stopped.", *getattr(interrupt, "__notes__", [])[-1:]]).split("\n")
        print("\n".join(map(printable, lines)), file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
        return 141


def _spare_the_collector() -> None:
    """Imports make millions of objects and little garbage, and searching them takes a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _run(argv: Sequence[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        listed = "\n".join(f"  {name:10}  {command.summary}" for name, command in COMMANDS.items())
        print(f"usage: tokenloom COMMAND key=value …\n\n{listed}\n\nCOMMAND --help lists the keys.")
        return 0
    if argv[0] == "--version":
        from importlib.metadata import version

        print("tokenloom", version("tokenloom"))
        return 0
    name = argv[0]
    if name not in COMMANDS:
        raise UserError(f"There is no command {name}. {suggest(name, COMMANDS)}")
    parser = _parser(name)
    options = parser.parse_intermixed_args(argv[1:])
    if options.help:
        print(parser.format_help(), _key_help(name), sep="\n")
        return 0
    return _execute(name, options)


def _parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"tokenloom {name}", description=COMMANDS[name].summary, add_help=False)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="any of the keys below")
    parser.add_argument(
        "--config",
        action="append",
        metavar="FILE.yaml",
        help="take keys from this file first; a later file wins",
    )
    parser.add_argument("--cfg", choices=["job"], help="print the resolved config and stop")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep, as in -m vocab_size=8000,16000"
    )
    parser.add_argument("-h", "--help", action="store_true", help="show this")
    return parser


def _key_help(name: str) -> str:
    width, indent = min(shutil.get_terminal_size().columns, 100), " " * 6
    return "keys, with their defaults:\n" + "\n".join(
        f"  {key}={default}\n"
        + textwrap.fill(meaning, width, initial_indent=indent, subsequent_indent=indent)
        for key, default, meaning in describe_keys(COMMANDS[name].keys, TABLES)
    )


def _execute(name: str, options: argparse.Namespace) -> int:
    began = time.perf_counter()
    from tokenloom.commands.configure import configure
    from tokenloom.config.files import dump_config, stored_config
    from tokenloom.config.overrides import parse_overrides

    jobs = parse_overrides(options.overrides, sweep=options.multirun, root=COMMANDS[name].keys)
    setups = {job.label: configure(name, options.config, job.values) for job in jobs}
    for warning in dict.fromkeys(each for setup in setups.values() for each in setup.warnings):
        print("warning:", printable(redact(warning)), file=sys.stderr)
    if options.cfg:
        shown = [vars(setup.config) | stored_config(setup.config) for setup in setups.values()]
        print("---\n".join(map(dump_config, shown)), end="")
        return 0

    from rich.console import Console

    from tokenloom.commands.run import run_once, run_sweep

    failed = False
    outcomes = [run_once(name, setups[""])] if "" in setups else run_sweep(name, setups)
    for index, outcome in enumerate(outcomes):
        if index:
            Console().print()
        outcome.elapsed, began = time.perf_counter() - began, time.perf_counter()
        Console().print(outcome, crop=False)
        failed |= outcome.failed
    return int(failed)
