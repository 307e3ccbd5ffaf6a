"""How each tokenizer is told from the others: by a letter first, and then by a colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any

from tokenloom.runtime.printable import printable

Metrics = Mapping[str, Any]
Figures = Mapping[str, Any]

# Okabe and Ito's colours and two of Tol's, each with the ink that reads on it.
_COLOURS = (
    *(("#0072B2", "#fff"), ("#E69F00", "#000"), ("#009E73", "#000"), ("#CC79A7", "#000")),
    *(("#56B4E9", "#000"), ("#D55E00", "#000"), ("#332288", "#fff"), ("#BBBBBB", "#000")),
)


@dataclass(frozen=True)
class Entrant:
    """One tokenizer's part of the metrics."""

    name: str
    short_name: str
    letter: str
    colour: str
    ink: str
    facts: Figures
    total: Figures
    groups: dict[str, Figures]
    fairness: Figures

    @property
    def lossy_groups(self) -> list[str]:
        return [group for group, row in self.groups.items() if row["lossy"]]

    @property
    def languages(self) -> dict[str, Figures]:
        return {each["language"]: each for each in self.fairness.get("languages", ())}


def entrants_of(metrics: Metrics) -> list[Entrant]:
    names = [total["tokenizer"] for total in metrics["totals"]]
    return [
        Entrant(
            printable(name),
            printable(short),
            ascii_uppercase[place] if len(names) <= len(ascii_uppercase) else str(place + 1),
            *_COLOURS[place % len(_COLOURS)],
            metrics["tokenizers"][place],
            metrics["totals"][place],
            {row["group"]: row for row in metrics["rows"] if row["tokenizer"] == name},
            metrics["fairness"][place] if metrics["fairness"] else {},
        )
        for place, (name, short) in enumerate(zip(names, _short_names(names), strict=True))
    ]


def _short_names(names: Sequence[str]) -> Sequence[str]:
    """The fewest last parts of each path that keep them all apart."""
    paths = [PurePath(name.removesuffix("/tokenizer.json")).parts for name in names]
    for kept in range(1, max(map(len, paths)) + 1):
        short = [str(PurePath(*parts[-kept:])) for parts in paths]
        if len(set(short)) == len(names):
            return short
    return names


def largest_groups(entrant: Entrant, most: int) -> list[str]:
    return sorted(entrant.groups, key=lambda group: -entrant.groups[group]["bytes"])[:most]
