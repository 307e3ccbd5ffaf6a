"""Put users' text into Markdown so that it stays text."""

import re
from collections.abc import Iterable, Sequence

from tokenloom.runtime.printable import printable


def plain(text: str) -> str:
    """Running text, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&~!#$]", r"\\\g<0>", printable(text))


def code(text: str) -> str:
    """A code span that no text can end early."""
    text = printable(text)
    fence = _fence(text, 1)
    padding = " " * bool(text.strip(" ") and (len(fence) > 1 or text != text.strip(" ")))
    return f"{fence}{padding}{text}{padding}{fence}"


def cell(text: str) -> str:
    """A code span for a table, where even such a span ends at a bar."""
    return code(text.replace("|", "\\|"))


def code_block(text: str, language: str) -> str:
    lines = "\n".join(map(printable, text.rstrip("\n").split("\n")))
    fence = _fence(lines, 3)
    return f"{fence}{language}\n{lines}\n{fence}"


def folded(summary: str, markdown: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{markdown}\n\n</details>"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already. A column whose name ends in a colon is set to the right."""
    header = [column.removesuffix(":") for column in columns]
    rule = ["---" + ":" * column.endswith(":") for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`*", text))))
