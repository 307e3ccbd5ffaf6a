"""The text that `evaluate` reads, and the one pass over it, which keeps sums and a sample."""

import heapq
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import regex
from xxhash import xxh3_64_intdigest

from tokenloom.corpus.batches import Batch, buffers_of, check_group_count, lengths_of, text_array
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.parallel import Parallel
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts, GroupSize, SourceReader, groups_by_source
from tokenloom.counts.holdout import held_out_part
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling
from tokenloom.counts.workers import thread_pool
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.records import TextRecord, TextSource
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer
from tokenloom.measure.vocab_table.encoders import documents_with
from tokenloom.runtime.progress import Report

MOST_GROUPS_WITH_HISTOGRAMS = 256
_CHUNK_BYTES = 1_000_000

_TRAITS = ("unknown_tokens", "special_tokens", "fallback_tokens", "partial_tokens", "cut_chars")
_TRAITS_OF_MASK = np.arange(2 ** len(_TRAITS))[:, None] >> np.arange(len(_TRAITS)) & 1
# A character is cut exactly when the token that holds its first byte ends before it does.
_ENDS_INSIDE_CHARACTER = re.compile(
    rb"([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)

OPERATORS = b"()[]{}<>=+-*/%&|^~!.:;_#@\\"
# U+FFFD stands for part of a character.
_NOT_WITH_OPERATORS = regex.compile(r"[\p{L}\p{M}\p{N}\r\n\ufffd]")

Sums = Counter[str]
_EncodedChunk = tuple[list[tuple[str, np.ndarray]], np.ndarray]
"""The ids of each group, and the distinct ids of each document."""

SAMPLE_PASSAGES = 2000
"""Shared equally by the groups."""
MIN_PASSAGES_PER_GROUP = 2
PASSAGE_CHARS = 500

# The rest of a document, else up to the end of a word, else as much as fits.
_PASSAGE = re.compile(
    rf"(.{{1,{PASSAGE_CHARS}}}\Z"
    rf"|.{{{PASSAGE_CHARS // 2},{PASSAGE_CHARS}}}(?=\s)(?<=\S)"
    rf"|.{{{PASSAGE_CHARS}}})\s*",
    re.DOTALL,
)


class TextReader:
    """Reads the held-out text of `counts` if there are any, else `shards`, else `parallel`."""

    def __init__(
        self, counts: Sequence[Counts], shards: Sequence[Shard], parallel: Parallel | None
    ) -> None:
        self._counts, self._shards, self._parallel = counts, shards, parallel
        self._corpus, self._tally = SourceReader(shards), ReadTally()
        self._training_groups: list[str] = []
        self._counted_bytes: dict[str, int] = {}

    def batches(self, holdout: float, report: Report) -> Iterator[Batch]:
        """All the text, once. `holdout` is the share of the counts' documents to take."""
        if self._counts:
            yield from self._held_out(holdout)
        elif self._parallel and not self._shards:
            yield from parallel_batches(self._parallel)
        for batch in self._corpus.batches(self._tally):
            yield batch
            report(self._tally.stored_bytes)

    @property
    def sources(self) -> dict[str, list[str]]:
        """The groups of each source, once the text has been read."""
        return groups_by_source(self._counts) if self._counts else self._corpus.sources

    def record(self, stats: "CorpusStats") -> TextRecord:
        """Say where the text of `stats` came from, and what was skipped. Refuse an empty one."""
        tally = self._tally + ReadTally()  # adding puts the examples in order
        if not stats.text:
            raise UserError(
                f"The corpus holds no text: {tally.empty:,} documents are empty, "
                f"{tally.filtered:,} fail corpus.where and {tally.broken:,} are broken. "
                "Check the corpus keys."
            )
        source: TextSource = "parallel" if self._parallel and not self._shards else "corpus"
        return {
            "source": "counts" if self._counts else source,
            "read": asdict(tally),
            "training_groups": self._training_groups,
            "corpus_bytes": {
                group: self._counted_bytes.get(group, sums["bytes"])
                for group, sums in stats.text.items()
            },
        }

    def _held_out(self, share: float) -> Iterator[Batch]:
        """Each distinct held-out document once. A group that has none gives training text."""
        folders = self._counts
        sampling = Sampling(
            min(share, *(each.sampling.holdout for each in folders)), HELD_OUT_BYTES
        )
        sizes = [counts.groups for counts in folders]
        for group in sorted(set().union(*sizes)):
            sampler, size = Sampler(sampling), GroupSize()
            for counts, groups in zip(folders, sizes, strict=True):
                if group in groups:
                    sampler.add(counts.sample(group))
                    size += groups[group]
            sample, self._counted_bytes[group] = sampler.table(), size.bytes
            if not len(held := held_out_part(sample, size, sampling.boundary, share)):
                self._training_groups.append(group)
                filled = np.cumsum(lengths_of(sample["text"]))
                held = sample.slice(0, np.searchsorted(filled, HELD_OUT_BYTES) + 1)
            if len(held):
                yield Batch(group, held["text"].combine_chunks())


def parallel_batches(parallel: Parallel) -> Iterator[Batch]:
    """A batch for each language, in which each line is a document."""
    for language, lines in parallel.lines.items():
        yield Batch(language, text_array([line.encode() for line in lines]))


class TokenCounts:
    """One tokenizer's sums by group, and how often it gave each id."""

    def __init__(self, tokenizer: EvaluatedTokenizer) -> None:
        self._masks, self._operators = _trait_masks(tokenizer), _operator_counts(tokenizer)
        self.sums: dict[str, Sums] = defaultdict(Counter)
        self.histogram = np.zeros(tokenizer.id_limit, np.int64)
        self.documents = np.zeros(tokenizer.id_limit, np.int64)
        """How many documents have each id."""
        self.histograms: dict[str, np.ndarray] = {}
        """By group. Empty where there are too many groups to keep one for each."""

    def add(self, group: str, ids: np.ndarray) -> None:
        used: np.ndarray | slice
        if len(ids) > len(self.histogram):
            used, times = slice(None), np.bincount(ids, minlength=len(self.histogram))
        else:
            used, times = np.unique(ids, return_counts=True)
        by_mask = np.bincount(self._masks[used], times, len(_TRAITS_OF_MASK)).astype(np.int64)
        traits = (by_mask @ _TRAITS_OF_MASK).tolist()
        self.sums[group].update(dict(zip(_TRAITS, traits, strict=True)), tokens=len(ids))
        operators, lone = (self._operators[:, used] @ times).tolist()
        self.sums[group].update(operators=operators, lone_operators=lone)
        self.histogram[used] += times
        if len(self.sums) > MOST_GROUPS_WITH_HISTOGRAMS:
            self.histograms.clear()
            return
        if group not in self.histograms:
            self.histograms[group] = np.zeros(len(self.histogram), np.int64)
        self.histograms[group][used] += times


@dataclass(frozen=True)
class CorpusStats:
    text: dict[str, Sums]
    """The documents, bytes, characters and words of each group, in order of name."""
    tokens: list[TokenCounts]
    """One for each tokenizer."""
    passages: dict[str, list[str]]
    """Each group's sample, for the metrics that are too costly for the whole text."""
    bigram_passages: dict[str, list[str]]
    """The same, at the size that the user chose for the bigram model."""


def collect_stats(
    tokenizers: Sequence[EvaluatedTokenizer],
    batches: Iterable[Batch],
    threads: int,
    bigram_passages: int = 0,
) -> CorpusStats:
    """Encode all the text with each tokenizer, and add up the results.

    This thread reads and adds, while the others encode without the interpreter's lock.
    """
    text: dict[str, Sums] = defaultdict(Counter)
    tokens = list(map(TokenCounts, tokenizers))
    sample = _PassageSample(max(SAMPLE_PASSAGES, bigram_passages))
    pending: deque[tuple[TokenCounts, Future[_EncodedChunk]]] = deque()

    def collect(leaving: int) -> None:
        while len(pending) > leaving:
            counts, encoded = pending.popleft()
            by_group, once_a_document = encoded.result()
            counts.documents += np.bincount(once_a_document, minlength=len(counts.documents))
            for group, ids in by_group:
                counts.add(group, ids)

    with thread_pool(threads + 1) as pool:
        for chunk in _chunks(batches, text):
            for tokenizer, counts in zip(tokenizers, tokens, strict=True):
                pending.append((counts, pool.submit(_encode, tokenizer, chunk)))
            for part in chunk:
                sample.add(part.group, part.texts)
            collect(leaving=2 * threads + 1)
        collect(leaving=0)
    bigram = sample.passages(bigram_passages) if bigram_passages else {}
    return CorpusStats(dict(sorted(text.items())), tokens, sample.passages(SAMPLE_PASSAGES), bigram)


def hash_of(passage: str) -> int:
    return xxh3_64_intdigest(passage.encode())


@dataclass(frozen=True)
class _Slice:
    """Texts of one group. Several of these make a chunk, which one thread encodes."""

    group: str
    texts: list[str]
    array: pa.Array


class _PassageSample:
    """Each group's passages of lowest content hash, so that the text's order doesn't matter."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lowest: dict[str, dict[int, str]] = {}
        self._cutoffs: dict[str, int] = {}

    def _quota(self, passages: int) -> int:
        """The passages for each group. It only falls, so no dropped passage is wanted again."""
        return max(passages // len(self._lowest), MIN_PASSAGES_PER_GROUP)

    def add(self, group: str, texts: Iterable[str]) -> None:
        lowest, cutoff = self._lowest.setdefault(group, {}), self._cutoffs.get(group, 2**64)
        for text in texts:
            for passage in _PASSAGE.findall(text) if len(text) > PASSAGE_CHARS else (text,):
                if (digest := hash_of(passage)) < cutoff:
                    lowest[digest] = passage
        if len(lowest) > 2 * (quota := self._quota(self._most)):
            kept = heapq.nsmallest(quota, lowest.items())
            self._lowest[group], self._cutoffs[group] = dict(kept), kept[-1][0]

    def passages(self, count: int) -> dict[str, list[str]]:
        return {
            group: [text for _, text in heapq.nsmallest(self._quota(count), lowest.items())]
            for group, lowest in sorted(self._lowest.items())
        }


def _chunks(batches: Iterable[Batch], sums: dict[str, Sums]) -> Iterator[list[_Slice]]:
    """Regroup batches into chunks of even size, adding each group's text to `sums`."""
    chunk: list[_Slice] = []
    size = 0
    for batch in batches:
        data, offsets = buffers_of(batch.texts)
        multibyte = int(np.count_nonzero(data >= 0xC0))
        own = sums[batch.group]
        own.update(documents=len(batch.texts), bytes=len(data), multibyte_chars=multibyte)
        check_group_count(len(sums))
        start = 0
        while start < len(batch.texts):
            full = int(np.searchsorted(offsets, offsets[start] + _CHUNK_BYTES - size))
            end = min(full, len(batch.texts))
            texts = batch.texts[start:end].to_pylist()
            own.update(chars=sum(map(len, texts)), words=sum(map(len, map(str.split, texts))))
            chunk.append(_Slice(batch.group, texts, batch.texts[start:end]))
            size += offsets[end] - offsets[start]
            start = end
            if size >= _CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
    if chunk:
        yield chunk


def _encode(tokenizer: EvaluatedTokenizer, chunk: list[_Slice]) -> _EncodedChunk:
    ids, ends = encoded = tokenizer.encoder.encode(pa.concat_arrays([part.array for part in chunk]))
    edges = ends[np.cumsum([len(part.texts) for part in chunk]) - 1]
    by_group = zip((part.group for part in chunk), np.split(ids, edges[:-1]), strict=True)
    return list(by_group), documents_with(encoded, tokenizer.id_limit)


def _trait_masks(tokenizer: EvaluatedTokenizer) -> np.ndarray:
    """For each id, a bit for each of `_TRAITS`."""
    masks = np.zeros(tokenizer.id_limit, np.uint8)
    for index, token in tokenizer.tokens.items():
        partial = len(token.data.decode(errors="ignore").encode()) < len(token.data)
        if partial or token.kind != "piece" or index == tokenizer.unknown:
            traits = (
                index == tokenizer.unknown,
                token.kind == "special" and index != tokenizer.unknown,
                token.kind == "fallback",
                partial,
                bool(_ENDS_INSIDE_CHARACTER.search(token.data)),
            )
            masks[index] = sum(trait << bit for bit, trait in enumerate(traits))
    return masks


def _operator_counts(tokenizer: EvaluatedTokenizer) -> np.ndarray:
    """For each id, the operators that it holds, and in a second row those that stand alone."""
    counts = np.zeros((2, tokenizer.id_limit), np.int64)
    for index, token in tokenizer.tokens.items():
        held = len(token.data) - len(token.data.translate(None, OPERATORS))
        if held and token.kind != "special" and index != tokenizer.unknown:
            joined = _NOT_WITH_OPERATORS.search(token.data.decode(errors="replace"))
            counts[:, index] = held, 0 if joined else held
    return counts
