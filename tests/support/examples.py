"""Run the worked examples of docs/ as they are written there."""

import re
import shlex
from pathlib import Path

from support.runs import cli
from support.texts import SMALL, invented, write_jsonl

DOCS = Path(__file__).parents[2] / "docs"
SECRETS = "ACME-QZXWVJKQ", "ACME-JJQXZZWK"


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)[1]


def run_all(commands, folder):
    return [cli(*shlex.split(line)[1:], cwd=folder, check=True) for line in commands.splitlines()]


def write_corpora(folder):
    """The files that the examples name, each with a secret of its own."""
    russian = invented("ru", 100, seed=1)
    write_jsonl(folder / "data/a.jsonl", [f"{text} {SECRETS[0]}" for text in SMALL], lang="en")
    write_jsonl(folder / "data/b.jsonl", SMALL[::4], lang="en-GB")
    write_jsonl(folder / "more/ru.jsonl", [f"{text} {SECRETS[1]}" for text in russian], lang="ru")
    return folder
