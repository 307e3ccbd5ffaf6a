"""Print docs/keys.md from the schema: `python scripts/keys.py >docs/keys.md`."""

import re

from tokenloom.commands.table import COMMANDS, TABLES
from tokenloom.config.keys import describe_keys

INTRODUCTION = """\
# Keys

`tokenloom COMMAND --help` prints a command's keys, and [Training](training.md#configs) says how to
give them. `count` takes those of `train`, and uses the ones that decide what is counted. Each of
`corpus.sources` takes the keys from `path` to `on_error`."""


def section(command: str) -> list[str]:
    rows, lines = describe_keys(COMMANDS[command].keys, TABLES), ["", f"## `{command}`", ""]
    if shared := [
        row
        for row in rows
        if row in describe_keys(COMMANDS["train"].keys, TABLES) and command != "train"
    ]:
        names = dict.fromkeys(re.sub(r"(?<=corpus)\..*|(?<=mix)\..*", ".*", r[0]) for r in shared)
        lines += [f"As for `train`: {', '.join(f'`{name}`' for name in names)}.", ""]
    lines += ["| key | default | meaning |", "| --- | --- | --- |"]
    for key, default, meaning in (row for row in rows if row not in shared):
        cells = f"`{key}`", f"`{default}`", meaning.replace("<", r"\<")
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return lines


if __name__ == "__main__":
    commands = [command for command in COMMANDS if command != "count"]
    print(INTRODUCTION, *(line for command in commands for line in section(command)), sep="\n")
