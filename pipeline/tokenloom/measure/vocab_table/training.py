"""Count a finished tokenizer's tokens in its training text, at a cost that no corpus raises.

Uses come from the table of counts, thinned if it is large. Documents come from that table where
it names them, and else from the sampled running text.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.mix import histogram, least_threshold, thin
from tokenloom.counts.words import RunningText, Words, WordSource, as_model_sees
from tokenloom.encode.encoder import Encoded, Encoder, id_limit
from tokenloom.measure.vocab_table.encoders import documents_with, for_texts, for_words
from tokenloom.measure.vocab_table.rows import Basis, Uses
from tokenloom.runtime.budget import MB
from tokenloom.tokenizer.layout import Layout
from tokenloom.tokenizer.spec import TokenizerSpec

# How much is encoded, by the engine that does it: the distinct words, and the running text.
WORD_BYTES = {"native": 8 * MB, "tokenizers": 5 * MB}
THINNED_BYTES = 4 * MB
SAMPLE_BYTES = {"native": 8 * MB, "tokenizers": 1 * MB}
_BYTES_AT_ONCE = 1 * MB
_LEAST_NATIVE_BYTES = 200_000  # under this, loading kernels costs more than it saves


@dataclass(frozen=True)
class TrainingText:
    """The groups that a run learned from, less their held-out documents. No mix scales them."""

    source: WordSource
    engine: str
    """The one that trained. Only a run that has paid for loading Numba uses it again."""
    thinning: int = 1
    thinned: list[Words] | None = None

    @property
    def groups(self) -> list[str]:
        return sorted(group for group, factor in self.source.factors.items() if factor)

    @property
    def is_native(self) -> bool:
        size = sum(group.bytes for group in self.source.counts.groups.values())
        return self.engine == "native" and size >= _LEAST_NATIVE_BYTES

    def words(self) -> Iterable[Words]:
        return self._read() if self.thinned is None else self.thinned

    def _read(self) -> Iterator[Words]:
        counts, holdout = self.source.counts, self.source.holdout
        kept, numbers = counts.kept_documents, {name: at for at, name in enumerate(self.groups)}
        for table in counts.tables(documents=kept > 0):
            if self.thinning > 1:  # what goes now would go after subtracting too
                texts, times = table["pretoken"].combine_chunks(), table["count"].to_numpy()
                table = table.filter(thin(texts, times, self.thinning) > 0)
            texts, names = (table[name].combine_chunks() for name in ("pretoken", "group"))
            times = thin(texts, holdout.subtract_from(table), self.thinning)
            places = np.array([numbers.get(name, -1) for name in names.dictionary.to_pylist()], int)
            groups = places[names.indices.to_numpy()]
            documents = holdout.training_documents(table, kept) if kept else None
            rows = np.flatnonzero((times > 0) & (groups >= 0))
            yield Words(texts, times, None, groups, documents).with_rows(texts.take(rows), rows)


def read_training_text(source: WordSource, engine: str) -> TrainingText:
    """The part of the work that needs no tokenizer, and so can be done while that is learned."""
    text, counts = TrainingText(source, engine), source.counts
    # Who has paid for counting documents wants them exact.
    if counts.kept_documents or counts.manifest["pretoken_bytes"] <= WORD_BYTES[engine]:
        return text
    sizes = sum(
        histogram(lengths_of(t["pretoken"]), t["count"].to_numpy()) for t in counts.tables()
    )
    threshold = least_threshold(np.asarray(sizes), lambda _, size: size <= THINNED_BYTES)
    text = replace(text, thinning=threshold or 1)
    return replace(text, thinned=list(text.words())) if text.thinning > 1 else text


def training_uses(
    spec: TokenizerSpec, text: TrainingText, layout: Layout | None
) -> tuple[Uses, int]:
    """Also returns the bytes of the sample, if a figure is of one.

    `layout` leads from a counted word to the model. A tokenizer with another split has none.
    """
    spec, counts = spec.replace(model=spec.model.without_dropout()), text.source.counts
    if layout and counts.kept_documents:
        return _uses_in_words(spec, text, layout), 0
    encoder = for_texts(spec, native=text.is_native)
    sample, is_whole = _sample(text, SAMPLE_BYTES[encoder.engine])
    uses = _uses_in_sample(encoder, id_limit(spec), sample, text.groups)
    if is_whole:
        return uses, 0
    del encoder
    sampled = uses.counts
    if layout:
        uses = replace(_uses_in_words(spec, text, layout), documents=uses.documents)
    else:
        uses = replace(uses, count_basis="sample")
    return replace(uses, sampled=sampled), int(lengths_of(sample["text"]).sum())


class _Tally:
    """How often each group uses each token. It holds only the pairs that occur."""

    def __init__(self, ids: int, groups: list[str]) -> None:
        self._ids, self._groups = ids, groups
        self._tables = [pa.table({"pair": np.empty(0, int), "uses": np.empty(0, int)})]

    def add(self, encoded: Encoded, groups: np.ndarray, times: np.ndarray) -> None:
        pairs = np.repeat(groups * self._ids, encoded.lengths) + encoded.ids
        self._tables.append(pa.table({"pair": pairs, "uses": np.repeat(times, encoded.lengths)}))
        if sum(map(len, self._tables[1:])) > len(self._tables[0]) + 1_000_000:
            self._tables = [self._sum()]

    def _sum(self) -> pa.Table:
        by_pair = pa.concat_tables(self._tables).group_by("pair", use_threads=False)
        return by_pair.aggregate([("uses", "sum")]).rename_columns({"uses_sum": "uses"})

    def uses(self, basis: Basis) -> Uses:
        summed = self._sum()
        groups, ids = np.divmod(summed["pair"].to_numpy(), self._ids)
        times, (counts, most) = summed["uses"].to_numpy(), np.zeros((2, self._ids), np.int64)
        np.add.at(counts, ids, times)
        np.maximum.at(most, ids, times)
        first, tops = np.full(self._ids, len(self._groups)), times == most[ids]
        np.minimum.at(first, ids[tops], groups[tops])
        names = [*self._groups, ""]
        return Uses(counts.tolist(), basis, [names[at] for at in first.tolist()], None)


def _pieces(texts: pa.Array) -> Iterator[slice]:
    edges = np.flatnonzero(np.diff(np.cumsum(lengths_of(texts)) // _BYTES_AT_ONCE)) + 1
    return map(slice, [0, *edges.tolist()], [*edges.tolist(), len(texts)])


def _uses_in_words(spec: TokenizerSpec, text: TrainingText, layout: Layout) -> Uses:
    counts, ids = text.source.counts, id_limit(spec)
    encode = for_words(spec, native=text.is_native)
    tally, found = _Tally(ids, text.groups), None
    for chunk in text.words():
        words = as_model_sees(chunk, layout, set(spec.added_texts) - set(counts.cut))
        assert words.groups is not None
        for rows in _pieces(words.texts):
            encoded = encode(words.texts[rows])
            tally.add(encoded, words.groups[rows], words.counts[rows])
            if words.documents is not None:
                from tokenloom.counts.by_document import with_documents

                lists, most = words.documents[rows], counts.kept_documents
                found = with_documents(found, lists, encoded.ids, encoded.lengths, ids, most)
    basis: Basis = "at least" if counts.max_repeats else "exact"
    if text.thinning > 1 or counts.pipeline.counting_splits != counts.pipeline.splits:
        basis = "estimate"
    uses = replace(tally.uses(basis), counts_added=False)
    if found is None:
        return uses
    documents = np.diff(found.offsets).tolist()
    return replace(uses, documents=documents, most_documents=counts.kept_documents)


def _sample(text: TrainingText, room: int) -> tuple[pa.Table, bool]:
    """Up to `room` bytes of documents, and whether they are all of the text."""
    counts, holdout, groups = text.source.counts, text.source.holdout, text.groups
    running, sizes = RunningText(counts, holdout, {}, room), counts.groups
    tables, is_whole = [], True
    smallest_first = sorted(range(len(groups)), key=lambda at: sizes[groups[at]].bytes)
    for done, at in enumerate(smallest_first):  # what a small group leaves goes to the others
        group, quota = groups[at], max(room // (len(groups) - done), 1)
        table = pa.concat_tables(running.documents(group, quota))
        lengths, copies = lengths_of(table["text"]), table["copies"].to_numpy()
        size, held = sizes[group], holdout.groups[group].held_out_documents
        uncut = size.bytes <= quota or lengths.sum() + 4 <= quota
        is_whole &= bool(uncut and copies.sum() + held == size.documents)
        tables.append(table.append_column("group", pa.array(np.full(len(table), at))))
        room -= int(lengths.sum())
    return pa.concat_tables(tables), is_whole


def _uses_in_sample(encoder: Encoder, ids: int, sample: pa.Table, groups: list[str]) -> Uses:
    tally, documents = _Tally(ids, groups), np.zeros(ids, np.int64)
    for rows in _pieces(sample["text"]):
        some = sample[rows]
        encoded = encoder.encode(some["text"].combine_chunks())
        tally.add(encoded, some["group"].to_numpy(), some["copies"].to_numpy())
        documents += np.bincount(documents_with(encoded, ids), minlength=ids)
    return replace(tally.uses("exact"), documents=documents.tolist())
