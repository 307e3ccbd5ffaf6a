"""What `evaluate` is given: the tokenizers to compare, and the text to measure them on."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from tokenloom.corpus.batches import Batch, lengths_of, text_array
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.parallel import Parallel
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts, GroupSize
from tokenloom.counts.holdout import held_out_part
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.records import TextRecord, TextSource
from tokenloom.measure.evaluation.stats import CorpusStats
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.spec import Token, TokenizerSpec

_EASY_CUTS = (("one two", " three four"), ("one two\n", "three four"))


@dataclass(frozen=True)
class EvaluatedTokenizer:
    name: str
    spec: TokenizerSpec
    backend: Tokenizer
    tokens: Mapping[int, Token]
    unknown: int | None
    id_limit: int
    """One more than the highest id. The ids may have gaps."""

    def encode(self, texts: Sequence[str], *, offsets: bool = False) -> list[Encoding]:
        encode = self.backend.encode_batch if offsets else self.backend.encode_batch_fast
        try:
            return encode(texts, add_special_tokens=False)
        except Exception as error:  # `tokenizers` raises the bare Exception
            raise UserError(
                f"{self.name} can't encode some text: {error}\n"
                "Mend it (tokenloom check shows how), or leave it out of tokenizers."
            ) from error

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(len, self.encode(texts)), np.int64, len(texts))

    def cuts_cleanly(self, left: str, right: str) -> bool:
        """Whether these two texts have the same tokens apart as together."""
        first, second, whole = self.encode([left, right, left + right])
        return first.ids + second.ids == whole.ids


def prepare_tokenizer(name: str, pretrained: Pretrained) -> EvaluatedTokenizer:
    """Turn off its truncation, padding, dropout and post-processor, which would skew counts."""
    spec = pretrained.spec
    spec = spec.replace(model=spec.model.without_dropout(), post_processors=())
    backend = spec.backend()
    # Loading renumbers added tokens whose ids leave a gap or collide.
    loaded = ((token, backend.token_to_id(token.text)) for token in spec.added_tokens)
    spec = spec.replace(added_tokens=[token.with_id(i) for token, i in loaded if i is not None])
    if not (tokens := spec.tokens):
        raise UserError(f"{name} has no tokens. Train it, or leave it out of tokenizers.")
    return EvaluatedTokenizer(name, spec, backend, tokens, spec.model.unknown_id, max(tokens) + 1)


def shared_cut_test(tokenizers: Sequence[EvaluatedTokenizer]) -> Callable[[str, str], bool]:
    """A test of whether a cut between two texts leaves every tokenizer's tokens as they are.

    It ignores a tokenizer that no cut suits, such as Llama 2's, which marks each text's start.
    """
    asked = [each for each in tokenizers if any(each.cuts_cleanly(*cut) for cut in _EASY_CUTS)]
    return lambda left, right: all(each.cuts_cleanly(left, right) for each in asked)


def expand_sweeps(names: Sequence[str]) -> list[str]:
    """Each name once. A folder that holds only tokenizer folders is replaced by those."""
    return list(dict.fromkeys(run for name in names for run in _runs_in(name) or [name]))


def _runs_in(name: str) -> list[str]:
    folder = Path(name).expanduser()
    own_files = ("tokenizer*", "vocab.*", "*.model")
    if not folder.is_dir() or any(f.is_file() for own in own_files for f in folder.glob(own)):
        return []
    runs = [file.parent.name for file in folder.glob("[!.]*/tokenizer.json")]
    runs.sort(key=lambda run: re.sub(r"\d+", lambda digits: digits[0].zfill(20), run))
    return [f"{name.rstrip('/')}/{run}" for run in runs]


class TextReader:
    """Reads the held-out text of `counts` if there are any, else `shards`, else `parallel`."""

    def __init__(
        self, counts: Sequence[Counts], shards: Sequence[Shard], parallel: Parallel | None
    ) -> None:
        self._counts, self._shards, self._parallel = counts, shards, parallel
        self._tally = ReadTally()
        self._training_groups: list[str] = []

    def batches(self, holdout: float, report: Report) -> Iterator[Batch]:
        """All the text, once. `holdout` is the share of the counts' documents to take."""
        if self._counts:
            yield from self._held_out(holdout)
        elif self._parallel and not self._shards:
            yield from parallel_batches(self._parallel)
        for shard in self._shards:
            for batch in shard.batches(self._tally):
                yield batch
                report(self._tally.stored_bytes)

    def record(self, stats: CorpusStats) -> TextRecord:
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
            sample = sampler.table()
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
