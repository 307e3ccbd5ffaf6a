"""What the table says of each token, and which tokens are suspects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from fontTools.unicodedata import script, script_name

from tokenloom.measure.vocab_table.cells import cell
from tokenloom.tokenizer.layout import layout_of
from tokenloom.tokenizer.spec import Token, TokenizerSpec

Basis = Literal["exact", "at least", "estimate", "sample"]

SUSPECTS = ("one document", "mostly one document", "unused", "rare")
"""The gravest first."""
_NOT_LEARNED = ("special", "added", "byte")
_NO_SCRIPT = ("Zyyy", "Zinh", "Zzzz")  # common, inherited and unassigned
_TELLING_USES = 8


class Row(NamedTuple):
    """A line of `vocab.tsv`. Its `text` and `group` are escaped, and what isn't known is empty."""

    id: int
    text: str
    kind: str
    script: str
    count: int | None = None  # type: ignore[assignment]
    group: str = ""
    documents: int | None = None
    suspect: str = ""
    count_basis: str = ""
    documents_basis: str = ""


@dataclass(frozen=True)
class Uses:
    """How some text uses a vocabulary. Each sequence has an entry for each id."""

    counts: Sequence[int]
    count_basis: Basis
    groups: Sequence[str]
    documents: Sequence[int] | None
    most_documents: int | None = None
    """Where the counting of documents stops."""
    sampled: Sequence[int] | None = None
    """If `documents` are of a sample, the uses in it."""
    counts_added: bool = True
    """Whether added tokens were counted, and not cut from the text before."""

    def documents_basis(self, index: int) -> Basis:
        if self.sampled is None:
            capped = self.documents and self.documents[index] == self.most_documents
            return "at least" if capped else "exact"
        # A sample that has all uses of a token has all its documents.
        settled = self.count_basis == "exact" and self.sampled[index] == self.counts[index]
        return "exact" if settled else "sample"


def token_rows(spec: TokenizerSpec, uses: Uses | None = None) -> list[Row]:
    rows, group_cell = [], cache(lambda name: cell(name.encode(errors="surrogateescape")))
    unknown, prefix, suffix = spec.model.unknown_id, spec.model.prefix, spec.model.suffix
    for (index, token), data in zip(spec.tokens.items(), token_texts(spec), strict=True):
        kind = "special" if index == unknown else _kind(token, data, prefix, suffix)
        named = index, cell(data), kind, script_of(token)
        is_added = token.kind in ("special", "added") and index != unknown
        if not uses or (is_added and not uses.counts_added):
            rows.append(Row(*named))
            continue
        documents = None if uses.documents is None else uses.documents[index]
        basis = "" if documents is None else uses.documents_basis(index)
        suspect = "" if kind in _NOT_LEARNED else _suspect(uses, index, documents)
        figures = uses.counts[index], group_cell(uses.groups[index]), documents
        rows.append(Row(*named, *figures, suspect, uses.count_basis, basis))
    return rows


def token_texts(spec: TokenizerSpec) -> list[bytes]:
    """Each token's text as `ban` sees it, without the marks of its place in a word."""
    tokens = spec.tokens.values()
    if not (spec.model.prefix or spec.model.suffix):
        return [token.data for token in tokens]
    bytes_of = layout_of(spec).bytes_of
    return [bytes_of(each.spelling) if each.kind == "piece" else each.data for each in tokens]


def suspects_first(rows: Iterable[Row]) -> list[Row]:
    """Of suspects alike, the most used come first. All else stays in order."""
    ranks = {name: rank - len(SUSPECTS) for rank, name in enumerate(SUSPECTS)}
    return sorted(
        rows, key=lambda row: (ranks[row.suspect], -(row.count or 0)) if row.suspect else (0, 0)
    )


def script_of(token: Token) -> str:
    """The script of its first whole letter. Names in lower case are not scripts."""
    if token.kind == "special":
        return "special"
    text = token.data.decode(errors="ignore")
    if name := next(filter(None, map(_script_name, text)), None):
        return name
    if len(text.encode()) < len(token.data):
        return "partial characters"
    return "digits" if any(map(str.isdigit, text)) else "symbols and spaces"


@cache
def _script_name(char: str) -> str | None:
    return None if (code := script(char)) in _NO_SCRIPT else script_name(code)


def _kind(token: Token, data: bytes, prefix: str, suffix: str) -> str:
    if token.kind in ("special", "added"):
        return token.kind
    if prefix and token.spelling.startswith(prefix) and token.spelling != prefix:
        return "continuation"
    if suffix and token.spelling.endswith(suffix) and token.spelling != suffix:
        return "ending"
    if len(data) == 1:
        return "byte"
    return "piece" if len(data.decode(errors="ignore").encode()) == len(data) else "partial"


def _suspect(uses: Uses, index: int, documents: int | None) -> str:
    if not uses.counts[index] and not documents:
        return "unused" if uses.count_basis in ("exact", "at least") else "rare"
    if documents != 1:
        return ""
    if uses.sampled is None or uses.documents_basis(index) == "exact":
        return "one document"
    # Words come in bursts, so it proves little that a sample lacks one. Only a burst tells.
    burst = uses.sampled[index] >= max(_TELLING_USES, uses.counts[index] / 2)
    return "mostly one document" if burst else ""
