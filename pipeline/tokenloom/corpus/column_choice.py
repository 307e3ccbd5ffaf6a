"""Choose a source's column of text from its first rows, and check the columns that keys name."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from itertools import islice

from tokenloom.corpus.columns import (
    DEFAULT_COLUMN,
    MESSAGE_KEYS,
    MISSING,
    SPEAKER_KEYS,
    as_row,
    cell_at,
    is_message,
    match_name,
    texts_in,
)
from tokenloom.corpus.conversations import is_conversation
from tokenloom.corpus.faults import BrokenInput
from tokenloom.corpus.rows import copies_in
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.sources import CorpusSource
from tokenloom.errors import UserError, listed, suggest

Row = Mapping[object, object]

_DEEPEST, _MOST_ITEMS = 6, 1000
_NOTABLE_SHARE = 0.1
_ABOUT_A_MESSAGE = frozenset({*SPEAKER_KEYS, "type", "name", "id", "tool_call_id"})
_IDENTIFIER = re.compile(r"(?=.*[\d/])[!-~]{1,2000}")  # also a date, a hash or a web address
_SIDE_OF_A_DIALOGUE = re.compile(
    r"(.*[._])?(prompt|question|query|instruction|answer|response|completion|output|chosen"
    r"|rejected)s?([._].*)?",
    re.IGNORECASE,
)
_PAGE_OR_BASE64 = re.compile(
    r"\s*<(!doctype|html|head|body|div|article)\b|(data:[\w/+.-]+;base64,)?[a-z0-9+/]{200}",
    re.IGNORECASE,
)
_COUNT_NAME = re.compile(r"(.*[ _])?(counts?|cnt|freq|frequency|occurrences|n|tf)", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnChoice:
    rules: Rules
    """With the column of text filled in. It then holds for each file of the source."""
    notes: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    """The listed columns that only later rows can have."""


def choose_columns(
    sample: Sequence[object], name: str, rules: Rules, source: CorpusSource, *, complete: bool
) -> ColumnChoice:
    """`complete` says that no row outside the sample can have other columns."""
    rows, notes = [as_row(record) for record in sample], list[str]()
    if not rules.columns:
        column, notes = _guess(rows, name, rules, source)
        rules = replace(rules, columns=(column,), guessed=column != DEFAULT_COLUMN)
        if rules.guessed and not complete and (blank := _blank_columns(rows)):
            notes.append(
                f"The first rows have no text in {listed(blank)}, so only {column} was read. "
                f"If later rows do, give {source.key('column')} a list."
            )
    absent = [(c, key) for c, key in rules.needed_columns() if not _cells(rows, c)]
    unseen = tuple(column for column, key in absent if key == "column")
    for column, key in absent:
        paths = [path for row in rows for path in _paths(row)]
        optional = key == "column" and len(unseen) < len(rules.columns) and not complete
        misspelt = get_close_matches(column, set(paths) - set(rules.columns), cutoff=0.85)
        if misspelt or not optional:
            advice = suggest(column, paths)
            raise UserError(f"{source.key(key)}: {name} has no column {column}. {advice}")
    for column in rules.columns:
        _check_some_fit(rows, column, partial(_has_text, column=column), name)
    for comparison in rules.where:
        _check_some_fit(rows, comparison.column, comparison.holds, name)
    if rules.count_column:
        _check_some_fit(rows, rules.count_column, partial(copies_in, rules=rules), name)
    elif counts := _column_of_counts(rows, rules):
        notes.append(
            f"Each row was counted once. If this is a word-frequency list, set "
            f"{source.key('count_column')}={counts}."
        )
    chats = any(is_conversation(cell_at(row, column)) for row in rows for column in rules.columns)
    return ColumnChoice(replace(rules, has_conversations=chats), tuple(notes), unseen)


@dataclass
class _Survey:
    """The bytes of text in some rows, by the path that would read them."""

    sizes: Counter[str] = field(default_factory=Counter)
    identifiers: Counter[str] = field(default_factory=Counter)
    sentences: set[str] = field(default_factory=set)
    """The paths that hold more than single words."""
    conversations: set[str] = field(default_factory=set)
    encoded: Counter[str] = field(default_factory=Counter)
    """The bytes of web pages and of base64, which stand for text or an image."""

    def add(self, cell: object, path: str, depth: int = _DEEPEST) -> None:
        if hasattr(cell, "tolist"):
            cell = cell.tolist()
        if isinstance(cell, str):
            self._add_text(cell, path)
        elif isinstance(cell, list | tuple) and depth:
            for item in islice(cell, _MOST_ITEMS):
                self.add(item, path, depth - 1)
        elif isinstance(cell, Mapping) and depth:
            for inner_path, inner in self._fields(cell, path):
                self.add(inner, inner_path, depth - 1)

    def _add_text(self, text: str, path: str) -> None:
        if not any(map(str.isalpha, text[:10_000])):  # a number or a date, which CSV has as text
            return
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        (self.identifiers if _IDENTIFIER.fullmatch(text) else self.sizes)[path] += size
        if _PAGE_OR_BASE64.match(text):
            self.encoded[path] += size
        if " " in text.strip() or not text.isascii():
            self.sentences.add(path)

    def _fields(self, cell: Row, path: str) -> Iterator[tuple[str, object]]:
        """A message's content is read by the message's own path."""
        if is_message(cell):
            self.conversations.add(path)
        spoken = is_message(cell) or (
            path in self.conversations and ("type" in cell or "role" in cell)
        )
        for key, inner in islice(cell.items(), _MOST_ITEMS):
            if spoken and key in MESSAGE_KEYS:
                yield path, inner
            elif not (spoken and key in _ABOUT_A_MESSAGE):
                yield f"{path}.{key}", inner


def _guess(rows: list[Row], name: str, rules: Rules, source: CorpusSource) -> tuple[str, list[str]]:
    """The column of text, and a note on the text that it leaves out."""
    names = list(dict.fromkeys(str(key) for row in rows for key in row))
    if match_name(DEFAULT_COLUMN, names) is not MISSING:
        return DEFAULT_COLUMN, []
    if set(names) == {"role", "content"}:
        return "content", []
    survey, selectors = _Survey(), [column for column, _ in rules.needed_columns()]
    for row in rows:
        for key, cell in islice(row.items(), _MOST_ITEMS):
            survey.add(cell, str(key))
    sizes = _without(survey.sizes, selectors) or _without(survey.identifiers, selectors)
    # A column of text keeps the rows that look like identifiers, such as "B2B".
    sizes = {
        path: size + survey.identifiers[path] * (path in survey.sizes)
        for path, size in sizes.items()
    }
    shares = {path: size / sum(sizes.values()) for path, size in sizes.items()}
    key = source.key("column")
    if not shares:
        paths = list(dict.fromkeys(path for row in rows for path in _paths(row)))
        raise UserError(
            f"{name} has no column called text, and no other with text.\nSet {key} to one of: "
            f"{', '.join(paths[:20])}; or {source.key('format')}=text to read whole files."
        )
    best = max(shares, key=shares.__getitem__)
    others = [path for path in shares if path != best]
    by_row_number = best.rpartition(".")[2].isdecimal() and best not in names
    rivals = [path for path in others if _is_rival(path, best, shares, survey, names)]
    if shares[best] <= 0.5 or rivals or by_row_number:
        choices = list(dict.fromkeys(p.rpartition(".")[0] if by_row_number else p for p in shares))
        raise UserError(
            f"{name} has no column called text, and several with text.\nSet {key} to one of: "
            f"{', '.join(choices[:20])}; or a list of them, as [{','.join(choices[:3])}]."
        )
    if not (left_out := [path for path in others if path in survey.sentences]):
        return best, []
    share = sum(shares[path] for path in left_out)
    return best, [
        f"Only the column {best} was read. About {max(share, 0.01):.0%} of the text is in "
        f"{listed(left_out)}; to read that too, give {key} a list."
    ]


def _blank_columns(rows: list[Row]) -> list[str]:
    """Those that hold strings, but only empty ones."""
    names = dict.fromkeys(key for row in rows for key, cell in row.items() if isinstance(cell, str))
    cells = {name: [row.get(name) for row in rows] for name in islice(names, _MOST_ITEMS)}
    return [str(n) for n, own in cells.items() if not any(isinstance(c, str) and c for c in own)]


def _without(sizes: Mapping[str, int], selectors: list[str]) -> dict[str, int]:
    return {path: size for path, size in sizes.items() if match_name(path, selectors) is MISSING}


def _is_rival(
    path: str, best: str, shares: Mapping[str, float], survey: _Survey, names: list[str]
) -> bool:
    """Whether the user may well want this path beside `best`, though it holds less text."""
    if path in survey.conversations:
        return True
    if path in survey.sentences and 2 * survey.encoded[best] > survey.sizes[best]:
        return True
    if _SIDE_OF_A_DIALOGUE.fullmatch(path) and _SIDE_OF_A_DIALOGUE.fullmatch(best):
        return True
    if best in names and path not in names:  # nested beside a whole column, so about it
        return False
    return shares[path] >= _NOTABLE_SHARE if path in survey.sentences else shares[best] < 0.8


def _column_of_counts(rows: list[Row], rules: Rules) -> str | None:
    """The column that makes the rows look like a word-frequency list, if one does."""
    words = _cells(rows, rules.columns[0])
    if not all(isinstance(word, str) and len(word[:200].split()) <= 5 for word in words):
        return None
    for key in map(str, rows[0]):
        numbers = [str(cell).strip() for cell in _cells(rows, key)]
        if key in rules.columns or not all(n.isdecimal() and len(n) < 20 for n in numbers):
            continue
        values = list(map(int, numbers))
        falling = values == sorted(values, reverse=True) and values[0] > max(values[-1], 1)
        if _COUNT_NAME.fullmatch(key) or (falling and len(rows[0]) == 2):
            return key
    return None


def _cells(rows: list[Row], column: str) -> list[object]:
    return [cell for row in rows if (cell := cell_at(row, column)) is not MISSING]


def _check_some_fit(
    rows: list[Row], column: str, use: Callable[[object], object], name: str
) -> None:
    """Refuse a key that fits no row. `on_error=skip` must not hide such a mistake."""
    cells, faults = _cells(rows, column), []
    for cell in cells:
        try:
            use(cell)
        except BrokenInput as fault:
            faults.append(fault)
    if faults and len(faults) == sum(cell is not None for cell in cells):
        raise UserError(f"{name}: {faults[0].cause}. {faults[0].remedy}.")


def _has_text(cell: object, column: str) -> bool:
    return any(texts_in(cell, column))


def _paths(row: Row, depth: int = 3) -> list[str]:
    paths = []
    for key, cell in islice(row.items(), _MOST_ITEMS):
        paths.append(str(key))
        for inner in cell[:5] if isinstance(cell, list) else [cell]:
            if isinstance(inner, Mapping) and depth > 1:
                paths += [f"{key}.{path}" for path in _paths(inner, depth - 1)]
    return paths
