"""Run every case with two checkouts, and print what differs. Exits with 1 if anything does."""

import argparse
import re
import signal
import sys

from behaviour import resume
from behaviour.cases import CASES
from behaviour.checkouts import ROOT, find_checkout
from behaviour.comparison import differences
from behaviour.inputs import prepare_inputs
from behaviour.recorder import record, recordings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__)
    parser.add_argument("old", nargs="?", help="a git revision or a folder")
    parser.add_argument("new", nargs="?", default=str(ROOT), help="the working tree by default")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex on case names")
    parser.add_argument("--list", action="store_true", help="list the cases and stop")
    parser.add_argument("--show", action="store_true", help="print what OLD prints and stop")
    parser.add_argument("--lines", type=int, default=20, help="the most lines of each diff")
    options = parser.parse_args()
    if not options.old and not options.list:
        parser.error("name the checkout to compare with, as in: scripts/compare HEAD")
    return options


def main() -> int:
    options = parse_arguments()
    names = [name for name in CASES if re.search(options.only, name)]
    resumed = [name for name in resume.COMMANDS if re.search(options.only, name)]
    if not names and not resumed:
        sys.exit(f"No case matches {options.only}. --list shows their names.")
    if options.list:
        print(*names, *resumed, sep="\n")
        return 0

    old, new = find_checkout(options.old), find_checkout(options.new)
    inputs = prepare_inputs()
    before = recordings(old, names, inputs)
    if options.show:
        for name, recording in before:
            printed = [text.rstrip() for part, text in recording.items() if part.startswith("step")]
            files = [part for part in recording if not part.startswith("step")]
            print(f"=== {name}", *printed, *files, sep="\n")
        return 0

    failed = []

    def report(name: str, found: list[str]) -> None:
        if found:
            failed.append(name)
            print(f"=== {name}", *found, sep="\n", flush=True)

    # A revision that is compared with itself runs again, which shows that the cases are steady.
    after = record(new, names, inputs) if new == old else recordings(new, names, inputs)
    for (name, was), (_, now) in zip(before, after, strict=True):
        report(name, differences(was, now, options.lines))
    for name in resumed:
        report(name, resume.faults(name, old, new, inputs, options.lines))
    print(f"{len(failed)} of {len(names) + len(resumed)} cases differ.", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that folders are removed
    sys.exit(main())
