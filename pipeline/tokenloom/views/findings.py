"""What `check` prints: for people, or as JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.text import Text

from tokenloom.errors import plural, printable
from tokenloom.folder.model_manifest import EffectRecord
from tokenloom.folder.verdict import effect_rows, verdict
from tokenloom.measure.checks.finding import SEVERITIES, Finding, Listed
from tokenloom.measure.comparison import TokenizerComparison
from tokenloom.views.outcome import Outcome, note_lines
from tokenloom.views.summary import figure_table

JSON_VERSION = 1
_WIDEST = 100
_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}


@dataclass
class CheckReport(Outcome):
    names: tuple[str, str | None]
    """The tokenizer, and the one that it was compared with."""
    findings: Sequence[Finding]
    comparison: TokenizerComparison | None
    fingerprints: Sequence[Mapping[str, str | None]]
    skipped: Sequence[str]
    """The keys that were asked for, but that an error made impossible."""
    as_json: bool
    effect: EffectRecord | None = None
    """How the model differs from the other one."""
    notes: Sequence[str] = ()
    """Why there is no effect, where one was asked for."""

    @property
    def failed(self) -> bool:  # type: ignore[override]
        return any(finding.severity == "error" for finding in self.findings)

    def to_dict(self) -> dict[str, object]:
        compared = self.comparison and {
            "against": self.names[1],
            **self.fingerprints[1],
            **asdict(self.comparison),
        }
        return {
            "version": JSON_VERSION,
            "tokenizer": self.names[0],
            **self.fingerprints[0],
            "ok": not self.failed,
            "findings": [vars(f) | {"tokens": list(map(_stated, f.tokens))} for f in self.findings],
            "comparison": compared,
            "effect": self.effect,
            "notes": self.notes,
            "skipped": self.skipped,
        }

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.as_json:
            yield Segment(json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n")
            return
        for finding in self.findings:
            yield Text.assemble(
                (finding.severity, _STYLES[finding.severity]), " ", (finding.name, "bold")
            )
            yield from _hanging(console, "  ", finding.message)
            yield from _hanging(console, "  example  ", finding.example)
            yield from _hanging(console, "  remedy   ", finding.remedy)
            yield Text()
        if self.skipped:
            yield Text(f"Skipped because of these errors: {', '.join(self.skipped)}.")
        counts = ((sum(f.severity == kind for f in self.findings), kind) for kind in SEVERITIES)
        total = ", ".join(plural(*count) for count in counts if count[0]) or "nothing found"
        yield Text(printable(f"{self.names[0]}: {total}."), "bold")
        if self.comparison:
            yield Text()
            yield from self._compared(console, self.comparison)
        if self.effect:
            yield Text()
            yield figure_table(effect_rows(self.effect), ("B", "A"))
            yield Text(verdict(self.effect), "bold")
        yield from note_lines(list(map(printable, self.notes)))

    def _compared(self, console: Console, comparison: TokenizerComparison) -> Iterator[Text]:
        larger, smaller = "BA" if comparison.extension == "b" else "AB"
        meaning = {
            "identical": "the same tokenizer, roles and template.",
            "equivalent": "the same ids for every text.",
            "extension": f"{larger} adds tokens to {smaller}, and keeps all of its ids.",
            "incompatible": "one can't stand in for the other"
            + (", though A keeps the meaning of B's ids." if comparison.keeps_ids else "."),
        }
        for letter, name in zip("AB", self.names, strict=True):
            yield Text(printable(f"{letter} is {name}"))
        headline: tuple[str, str] = comparison.verdict, meaning[comparison.verdict]
        only_names = {*comparison.parts} <= {"added tokens", "decoder"}
        if comparison.renamed and comparison.keeps_ids and only_names:
            headline = "ids kept", "A keeps all of B's ids, and gives spare tokens new names."
        yield Text.assemble((headline[0], "bold"), ": ", headline[1])
        for difference in comparison.differences:
            yield from _hanging(console, "  - ", difference)


def _stated(token: Listed) -> dict[str, object]:
    return {key: value for key, value in vars(token).items() if value is not None}


def _hanging(console: Console, label: str, text: str) -> Iterator[Text]:
    """`text` wrapped beside its label."""
    width = max(min(console.width, _WIDEST) - len(label), 20)
    for number, line in enumerate(Text(printable(text)).wrap(console, width, overflow="fold")):
        yield Text.assemble((" " * len(label) if number else label, "dim"), line.plain.rstrip())
