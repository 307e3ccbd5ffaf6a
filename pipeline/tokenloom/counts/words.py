"""What trainers read: a counts folder's words, or its running text.

The held-out documents are subtracted from the words, which are then mixed, then thinned.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.config.schema import MixConfig
from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, count_documents, hold_out
from tokenloom.counts.mix import histogram, least_threshold, mix_factors, scale, thin
from tokenloom.counts.table import DOCUMENTS, replace_rows
from tokenloom.counts.workers import thread_pool
from tokenloom.errors import UserError, listed, plural
from tokenloom.tokenizer.layout import HASH_GUARD, Layout
from tokenloom.tokenizer.pipeline import TextPipeline
from tokenloom.tokenizer.steps import METASPACE

Result = TypeVar("Result")

# Each holds a chunk of the table several times over, which no budget counts.
_MOST_THREADS = 2

_RESOLUTION = 16  # of a weight, which is a whole number

_NOTABLE_SHARE, _FEW_TIMES = 0.01, 10
_MORE_DOCUMENTS = (
    "A text file is one document, and so is a row. Give the text as more of them, or set "
    "model.min_documents=0."
)


@dataclass(frozen=True)
class Words:
    """Pre-tokens with their counts. A word may stand in several rows, whose counts add up."""

    texts: pa.Array
    counts: np.ndarray
    real_counts: np.ndarray | None = None
    """Occurrences in the corpus, where mixing or thinning has made `counts` something else."""
    groups: np.ndarray | None = None
    """Each row's group, by its place among those of the counts, where that was asked for."""
    documents: pa.Array | None = None
    """Some hashes of the documents that have each row's word, where those were asked for."""

    def with_rows(self, texts: pa.Array, origins: np.ndarray) -> "Words":
        """Other texts, each with all else of the row that `origins` names."""
        real = None if self.real_counts is None else self.real_counts[origins]
        groups = None if self.groups is None else self.groups[origins]
        documents = None if self.documents is None else self.documents.take(origins)
        return Words(texts, self.counts[origins], real, groups, documents)


@dataclass(frozen=True)
class _Rows:
    """A chunk of the table, less the held-out words and mixed, but not yet thinned."""

    groups: pa.DictionaryArray
    texts: pa.Array
    counts: np.ndarray
    real_counts: np.ndarray
    documents: pa.Array | None


@dataclass(frozen=True)
class WordSource:
    """Loads the words of a counts folder. `factors` scale each group, as the mix asks."""

    counts: Counts
    holdout: Holdout
    factors: Mapping[str, float]
    threads: int = 1

    @property
    def is_mixed(self) -> bool:
        return set(self.factors.values()) != {1.0}

    def threshold_to_fit(self, fits: Callable[[int, int], bool]) -> int | None:
        """The least thinning after which `fits(words, bytes)`."""
        if fits(self.counts.manifest["rows"], self.counts.manifest["pretoken_bytes"]):
            return 1
        histograms = self._map_chunks(lambda rows: histogram(lengths_of(rows.texts), rows.counts))
        return least_threshold(np.sum(histograms, axis=0), fits)

    def load(
        self, thinning: int, *, grouped: bool = False, min_documents: int = 0
    ) -> tuple[Words, dict[str, float]]:
        """The words, and the share of their bytes that each group has."""
        named = min_documents if min_documents > 1 else 0
        scaled = self.is_mixed or thinning > 1
        numbers = {name: number for number, name in enumerate(self.counts.groups)}

        def keep(rows: _Rows) -> tuple[Words, dict[str, int]]:
            counts = thin(rows.texts, rows.counts, thinning)
            kept, names = counts > 0, rows.groups.dictionary.to_pylist()
            sizes = np.bincount(rows.groups.indices, lengths_of(rows.texts) * counts, len(names))
            real_counts = rows.real_counts[kept] if scaled else None
            groups = np.array([numbers[name] for name in names], np.int32)
            its_groups = groups[rows.groups.indices.to_numpy()[kept]] if grouped else None
            documents = None if rows.documents is None else rows.documents.filter(kept)
            words = Words(rows.texts.filter(kept), counts[kept], real_counts, its_groups, documents)
            return words, dict(zip(names, sizes.astype(int).tolist(), strict=True))

        chunks, sizes = [], Counter(dict.fromkeys(self.counts.groups, 0))
        for chunk, its_sizes in self._map_chunks(keep, named):
            chunks.append(chunk)
            sizes.update(its_sizes)
        words = Words(
            pa.concat_arrays([chunk.texts for chunk in chunks]),
            np.concatenate([chunk.counts for chunk in chunks]),
            np.concatenate([chunk.real_counts for chunk in chunks]) if scaled else None,
            np.concatenate([chunk.groups for chunk in chunks]) if grouped else None,
            pa.concat_arrays([chunk.documents for chunk in chunks]) if named else None,
        )
        if words.documents is not None and not _has_distinct(words.documents.values, named):
            raise UserError(
                f"model.min_documents={named} leaves nothing to learn: training has fewer distinct "
                f"documents than that.\n{_MORE_DOCUMENTS}"
            )
        shares = {group: size / max(sizes.total(), 1) for group, size in sizes.items()}
        if lost := _with_fewer(self.counts, shares, named):
            raise UserError(
                f"model.min_documents={named} leaves nothing to learn of {lost}.\n{_MORE_DOCUMENTS}"
            )
        return words, shares

    def _map_chunks(self, function: Callable[[_Rows], Result], named: int = 0) -> list[Result]:
        def on_file(name: str) -> list[Result]:
            tables = self.counts.tables([name], documents=named > 0)
            return [function(self._rows(table, named)) for table in tables]

        with thread_pool(min(self.threads, _MOST_THREADS)) as pool:
            return list(chain.from_iterable(pool.map(on_file, self.counts.table_files)))

    def _rows(self, table: pa.Table, named: int) -> _Rows:
        groups, texts = table["group"].combine_chunks(), table["pretoken"].combine_chunks()
        counts = real = self.holdout.subtract_from(table)
        if self.is_mixed:
            names = groups.dictionary.to_pylist()
            factors = np.array([self.factors.get(name, 0) for name in names])
            counts = scale(texts, real, factors[groups.indices.to_numpy()])
        documents = self.holdout.training_documents(table, named) if named else None
        return _Rows(groups, texts, counts, real, documents)


def open_words(
    counts: Counts, holdout_share: float, mix: MixConfig, *, native: bool, threads: int
) -> WordSource:
    """Choose the held-out documents, and work out how the mix scales what is left."""
    holdout = hold_out(counts, holdout_share, native=native)
    factors = mix_factors(mix, holdout.training_bytes(counts), counts.sources)
    return WordSource(counts, holdout, factors, threads)


def few_documents(counts: Counts, shares: Mapping[str, float], least: int) -> list[str]:
    """A note where `model.min_documents` bars much more than oddities."""
    if least <= 1 or not (few := _with_fewer(counts, shares, _FEW_TIMES * least)):
        return []
    return [f"model.min_documents={least} keeps out much of {few}. {_MORE_DOCUMENTS}"]


def _with_fewer(counts: Counts, shares: Mapping[str, float], documents: int) -> str:
    sizes = {g: counts.groups[g].documents for g in shares if shares[g] >= _NOTABLE_SHARE}
    few = [f"{g} ({plural(size, 'document')})" for g, size in sizes.items() if size < documents]
    return listed(few, 5, rest=" and others")


def words_of_lines(lines: list[str], counting: Counting) -> Words:
    """Count a few lines of text that are no part of the corpus."""
    texts = pa.array(lines, pa.large_string())
    documents = pa.table({"text": texts, "copies": np.ones(len(lines), np.int64)})
    table = count_documents("", documents, counting)
    return Words(table["pretoken"].combine_chunks(), table["count"].to_numpy())


def as_model_sees(words: Words, layout: Layout, uncut: Collection[str]) -> Words:
    """Apply a layout to counted words, and cut out the added tokens that counting left in."""
    if uncut:
        longest_first = sorted((re.escape(text.encode()) for text in uncut), key=len, reverse=True)
        added = b"|".join(longest_first)
        words = _cut(words, added, re.compile(added))
    if layout.spaces == "replaced":
        words = replace(words, texts=pc.replace_substring(words.texts, " ", METASPACE))
    elif layout.spaces == "prefixed":
        mark, nothing = (pa.scalar(text.encode(), pa.large_binary()) for text in (METASPACE, ""))
        marks = pc.if_else(pc.starts_with(words.texts, METASPACE), nothing, mark)
        marked = pc.binary_join_element_wise(marks, words.texts, nothing)
        words = replace(words, texts=marked)
    if HASH_GUARD in layout.splits:
        words = _cut(words, b"##", re.compile(b"(?=##)|(?<=#)(?=#)"))
    if layout.byte_fallback:
        # A token learned from the literal text <0x41> would decode as the byte A.
        words = _cut(words, b"<0x..>", re.compile(b"(?<=<)(?=0x..>)"))
    return words


@dataclass(frozen=True)
class RunningText:
    """The groups' sampled documents, less the held-out ones, in the shares of the mix."""

    counts: Counts
    holdout: Holdout
    shares: Mapping[str, float]
    most_bytes: int
    min_documents: int = 0
    group_bytes: int | None = None
    """How much of each group to read in place of that, as far as `room` bytes of memory hold it."""
    room: int = 0
    bounded: bool = False
    """Whether the user set that memory."""

    @property
    def pipeline(self) -> TextPipeline:
        return self.counts.pipeline

    def groups(self) -> Iterator[tuple[pa.Table, int]]:
        """Each group's documents, and a weight that makes up for a sample short of its share."""
        for group, share in sorted(self.shares.items()):
            quota = int(share * self.most_bytes)
            documents = pa.concat_tables(self.documents(group, quota))
            if size := lengths_of(documents["text"]) @ documents["copies"].to_numpy():
                yield documents, max(round(_RESOLUTION * quota / size), 1)

    def documents(self, group: str, quota: int) -> Iterator[pa.Table]:
        """The first `quota` bytes of a group, some MB at a time."""
        held = self.holdout.groups[group].held_out_documents
        for piece in self.counts.sample_pieces(group):
            copies = piece["copies"].to_numpy()
            piece = piece.slice(np.searchsorted(np.cumsum(copies), held, side="right"))
            yield first_bytes_of(piece, quota)
            held, quota = held - copies.sum(), quota - lengths_of(piece["text"]).sum()
            if quota <= 0:
                return

    def count(self, counting: Counting, part: list[tuple[pa.Table, int]] | None = None) -> Words:
        """Count this text anew, or a `part` of it, by another split."""
        counting = replace(
            counting, max_repeats=self.counts.max_repeats, kept_documents=self.min_documents
        )
        weighted = part or self.groups()
        tables = [(count_documents("", each, counting), weight) for each, weight in weighted]
        texts = pa.chunked_array(
            [t["pretoken"].combine_chunks() for t, _ in tables], "large_binary"
        )
        real = np.concatenate([np.empty(0, np.int64), *(t["count"] for t, _ in tables)])
        weights = np.repeat([weight for _, weight in tables], [len(t) for t, _ in tables])
        words = Words(texts.combine_chunks(), real * weights.astype(np.int64), real)
        if not self.min_documents:
            return words
        lists = [chunk for table, _ in tables for chunk in table[DOCUMENTS.name].chunks]
        return replace(words, documents=pa.chunked_array(lists, DOCUMENTS.type).combine_chunks())


def _has_distinct(values: pa.Array, number: int) -> bool:
    return any(len(pc.unique(some)) >= number for some in (values[:10_000], values))


def _cut(words: Words, marker: bytes, separator: re.Pattern[bytes]) -> Words:
    """Split the words that hold `marker`, which Arrow finds quickly, at `separator`."""
    rows = np.flatnonzero(pc.match_substring_regex(words.texts, marker))
    if not len(rows):
        return words
    found = words.texts.take(rows).to_pylist()
    pieces = [[piece for piece in separator.split(word) if piece] for word in found]
    return words.with_rows(*replace_rows(words.texts, rows, pieces))


def first_bytes_of(documents: pa.Table, quota: int) -> pa.Table:
    ends = np.cumsum(lengths_of(documents["text"]))
    whole = int(np.searchsorted(ends, quota, side="right"))
    if whole == len(documents):
        return documents
    (last,) = documents.slice(whole, 1).to_pylist()
    last["text"] = last["text"].encode()[: quota - ends[whole]].decode(errors="ignore")
    rest = pa.Table.from_pylist([last], documents.schema)
    return pa.concat_tables([documents.slice(0, whole), rest])
