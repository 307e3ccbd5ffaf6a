"""What a person reads after a command that writes a tokenizer, counts, a model or an export."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

from tokenloom.errors import listed, plural, printable, shown_name
from tokenloom.export.format import Export
from tokenloom.folder.card import cells, model_rows, token_rows, training_advice, what_changed
from tokenloom.folder.model_manifest import ModelManifest
from tokenloom.folder.verdict import FigureRow, grade, next_step, verdict
from tokenloom.measure.tokens import Span
from tokenloom.runtime.budget import format_size
from tokenloom.views.outcome import Outcome, coloured_tokens, has_colour, note_lines, unwrapped

_SHOWN_GROUPS = 25
_TALLIES = {
    "empty": ("empty document", "skipped"),
    "filtered": ("row", "left out by corpus.where"),
    "broken": ("broken record", "skipped"),
    "ignored_files": ("file", "ignored as not corpus"),
    "unread_files": ("file", "not reached within corpus.max_bytes"),
    "dropped_bytes": ("byte", "cut by corpus.drop"),
    "duplicates": ("duplicate", "left out by corpus.dedup"),
    "shortened": ("document", "shortened"),
    "split": ("document", "over 1MB split"),
}
_SHOWN_ROWS = 25


def reading_events(read: Mapping[str, Any]) -> list[str]:
    """Say what reading left out or changed. `read` is a `ReadTally`, as a manifest stores it."""
    return [
        f"{plural(read[key], noun)} {fate}"
        for key, (noun, fate) in _TALLIES.items()
        if read.get(key)
    ]


def misread_files(read: Mapping[str, Any]) -> list[str]:
    """Warn where the text that was read may not be the text that was meant."""
    notes = []
    if files := read["json_as_text"]:
        notes.append(
            f"Read as plain text, escapes and all: {plural(files, 'file')} of JSON Lines. "
            "For the records' text, set corpus.format=jsonl."
        )
    if names := read.get("unread_examples"):
        more = read["unread_files"] - len(names)
        notes.append(
            f"corpus.max_bytes left out {', '.join(names)}{f' and {more:,} more' if more else ''}. "
            "With corpus.sample=spread, every file has a share of it."
        )
    return notes + read.get("notes", [])


def column_lines(read: Mapping[str, Any]) -> Iterator[str]:
    """Say which columns the text came from, for each group if they differ."""
    shares = {
        group: listed(
            [f"{shown_name(column)} {size / total:.0%}" for column, size in sizes.items()]
        )
        for group, sizes in read.get("columns", {}).items()
        if (total := sum(sizes.values()))
    }
    if len(set(shares.values())) == 1:
        yield f"Columns: {next(iter(shares.values()))}."
    else:
        for group, line in list(shares.items())[:_SHOWN_GROUPS]:
            yield f"Columns of {shown_name(group)}: {line}."


def skipped_records(read: Mapping[str, Any] | None) -> list[str]:
    broken = read["broken"] if read else 0
    return [f"{plural(broken, 'broken record')} skipped."] if broken else []


class Summary(Outcome):
    def __init__(
        self, path: Path, manifest: Mapping[str, Any], sample: Sequence[Span] = ()
    ) -> None:
        self.path, self._manifest, self._sample = path, manifest, sample

    def _notes(self) -> list[str]:
        notes = [note for key in ("notes", "limits") for note in self._manifest.get(key, ())]
        return list(map(printable, notes + misread_files(self._manifest["read"])))

    def warnings(self) -> list[str]:
        return skipped_records(self._manifest["read"]) + self._notes()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        manifest = self._manifest
        trained = "vocab_size" in manifest
        yield Text(_headline(manifest, self.elapsed), "bold")
        yield from (Text(printable(line)) for line in reading_lines(manifest))
        yield _group_table(manifest["groups"], trained=trained)
        if solved := manifest.get("fair_mix"):
            yield Text(printable(_fair_mix_line(solved)))
        if trained:
            colour = has_colour(console)
            yield Text.assemble("Sample: ", coloured_tokens(self._sample, colour=colour))
            if any(len(span.ids) > 1 for span in self._sample):
                yield Text("(×2 marks text that takes two tokens, cut inside a character.)", "dim")
            yield from map(Text, _suspect_lines(manifest["vocab_table"]))
            line = f"Load it with: AutoTokenizer.from_pretrained({self.shown_path!r})"
        else:
            line = f"Train on it with: tokenloom train {shlex.quote(f'counts={self.shown_path}')}"
        yield from note_lines(self._notes())
        yield unwrapped(line)


def _headline(manifest: Mapping[str, Any], seconds: float) -> str:
    if "vocab_size" not in manifest:
        return f"Counted {manifest['rows']:,} distinct pre-tokens."
    return (
        f"Trained {manifest['vocab_size']:,} {manifest['model']} tokens in {seconds:.1f} s "
        f"with the {manifest['engine']} engine."
    )


def _suspect_lines(table: Mapping[str, Any]) -> Iterator[str]:
    lone = table["suspects"]["one document"] + table["suspects"]["mostly one document"]
    if lone and (size := table["sample_bytes"]):
        yield (
            f"vocab.tsv marks {plural(lone, 'token')} used mostly by one document, "
            f"of a sample of {format_size(size)}. The whole text may have more."
        )
    elif lone:
        yield f"vocab.tsv marks {plural(lone, 'token')} that only one document has."


def _fair_mix_line(solved: Mapping[str, Any]) -> str:
    rounds, costs = solved["rounds"], solved["costs"]
    dearest = max(costs, key=costs.get)
    line = f"mix.parallel left the Gini at {rounds[0]['gini']:.3f}."
    if chosen := solved["chosen_round"]:
        line = (
            f"mix.parallel took the Gini from {rounds[0]['gini']:.3f} to "
            f"{rounds[chosen]['gini']:.3f} in {plural(len(rounds), 'round')}. Against the plain "
            f"mix, {shown_name(dearest)} fared worst: {costs[dearest]:+.1%} tokens."
        )
    if held := solved["held_back"]:
        names = listed(list(map(shown_name, held)), _SHOWN_GROUPS)
        line += f" mix.max_cost={solved['max_cost']:g} stopped the solver at {names}."
    if others := solved["without_parallel"]:
        line += f" Without parallel text: {listed(list(map(shown_name, others)), _SHOWN_GROUPS)}."
    return line


def reading_lines(manifest: Mapping[str, Any]) -> Iterator[str]:
    read = manifest["read"]
    size = format_size(sum(group["bytes"] for group in manifest["groups"].values()))
    files = f" from {plural(read['files'], 'file')}" if read["files"] else ""
    counter = f"with the {manifest['counter']} counter"
    yield f"Read {plural(read['documents'], 'document')} ({size}){files} {counter}."
    if reason := manifest.get("why_not_native"):
        yield f"That is the slow counter, because {reason}."
    yield from column_lines(read)
    events = reading_events(read)
    if long := manifest["long_pretokens"]:
        limit = manifest["max_pretoken_bytes"]
        events.append(f"{plural(long, 'pre-token')} over {limit:,} bytes split")
    if resumed := manifest.get("resumed_shards"):
        events.append(f"{plural(resumed, 'shard')} already counted")
    if events:
        yield "; ".join(events) + "."
    yield from (f"  {example}" for example in read["broken_examples"][:3])


def _group_table(groups: Mapping[str, Mapping[str, Any]], *, trained: bool) -> RenderableType:
    numbers = ("text", "share", "bytes/token") if trained else ("text", "documents")
    table = Table("group", *(Column(name, justify="right") for name in numbers), box=None)
    if trained:
        table.add_column("measured on")
    largest = sorted(groups.items(), key=lambda row: -row[1]["bytes"])
    for name, group in largest[:_SHOWN_GROUPS]:
        cells = [f"{group['documents']:,}"]
        if trained:
            text = "held-out text" if group["held_out_documents"] else "training text"
            cells = [f"{group['share']:.1%}", f"{group['bytes_per_token']:.2f}", text]
        table.add_row(Text(shown_name(name)), format_size(group["bytes"]), *cells)
    if len(groups) > _SHOWN_GROUPS:
        table.caption = f"and {len(groups) - _SHOWN_GROUPS:,} more in manifest.json"
    return table


class AdaptationSummary(Outcome):
    def __init__(self, path: Path, manifest: ModelManifest) -> None:
        self.path, self._manifest = path, manifest

    def _notes(self) -> list[str]:
        manifest = self._manifest
        reading = misread_files(manifest["read"]) if "read" in manifest else []
        notes = [*reading, *manifest["notes"], training_advice(manifest)]
        return [printable(note) for note in notes if note]

    def warnings(self) -> list[str]:
        effect = self._manifest["effect"]
        harm = [verdict(effect)] if effect and grade(effect) else []
        return skipped_records(self._manifest.get("read")) + harm + self._notes()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        manifest = self._manifest
        yield Text(f"{what_changed(manifest)} ({self.elapsed:.1f} s).", "bold")
        if "read" in manifest:
            yield from (Text(printable(line)) for line in reading_lines(manifest))
        yield _table(manifest)
        if effect := manifest["effect"]:
            yield Text(verdict(effect), "bold")
        yield from note_lines(self._notes())
        if step := next_step(manifest, self.shown_path):
            yield unwrapped(step)
        loaders = ["AutoTokenizer"]
        if weights := manifest["weights"]:
            loaders.append(weights["architecture"])
        for label, loader in zip(("Load it with:", "         and:"), loaders, strict=False):
            yield unwrapped(f"{label} {loader}.from_pretrained({self.shown_path!r})")


def figure_table(rows: Sequence[FigureRow], sides: tuple[str, str] = ("before", "after")) -> Table:
    numbers = (Column(name, justify="right", no_wrap=True) for name in (*sides, "change"))
    table = Table("", *numbers, box=None)
    for name, before, after in rows:
        table.add_row(Text(shown_name(name)), *cells(before, after))
    return table


def _table(manifest: ModelManifest) -> Table:
    tokens = token_rows(manifest)
    table = figure_table(tokens[:_SHOWN_ROWS] + model_rows(manifest))
    if len(tokens) > _SHOWN_ROWS:
        table.caption = "The other groups are in manifest.json."
    return table


class Exported(Outcome):
    def __init__(self, path: Path, beside: Sequence[Path], runtime: str, export: Export) -> None:
        self.path, self._beside, self._runtime = path, beside, runtime
        self._size, self._facts, self._notes = export.size, export.facts, export.notes
        self.exceptions = tuple(export.exceptions)

    def warnings(self) -> list[str]:
        notes = list(self._notes)
        if self.exceptions:
            kinds = "; ".join(self.exceptions)
            notes.insert(0, f"{self._runtime} gives the same ids, except on text with {kinds}.")
        return list(map(printable, notes))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(f"Exported {self._size:,} tokens for {self._runtime}.", "bold")
        yield from map(Text, self._facts)
        yield from note_lines(self.warnings())
        beside = "".join(f", and {path.name} beside it" for path in self._beside)
        yield unwrapped(f"Wrote {self.shown_path}{beside}")
