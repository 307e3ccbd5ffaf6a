"""What trainers read: a counts folder's words, less the held-out ones, mixed, then thinned."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout
from tokenloom.counts.mix import scale
from tokenloom.counts.table import lengths_of
from tokenloom.counts.thinning import least_threshold, thin


@dataclass(frozen=True)
class Words:
    """A word may stand in several rows, whose counts then add up."""

    texts: pa.Array
    counts: np.ndarray
    real_counts: np.ndarray | None = None
    """Occurrences in the corpus, where mixing or thinning has made `counts` something else."""

    def with_rows(self, texts: pa.Array, origins: np.ndarray) -> "Words":
        real = None if self.real_counts is None else self.real_counts[origins]
        return Words(texts, self.counts[origins], real)


@dataclass(frozen=True)
class _Rows:
    group_names: list[str]
    groups: np.ndarray
    texts: pa.Array
    counts: np.ndarray
    real_counts: np.ndarray


@dataclass(frozen=True)
class WordSource:
    counts: Counts
    holdout: Holdout
    factors: Mapping[str, float]

    @property
    def is_mixed(self) -> bool:
        return set(self.factors.values()) != {1.0}

    def threshold_to_fit(self, fits: Callable[[int, int], bool]) -> int | None:
        """The least thinning after which `fits(words, bytes)`."""
        if fits(self.counts.manifest["rows"], self.counts.manifest["pretoken_bytes"]):
            return 1
        present = (
            (lengths_of(r.texts)[r.counts > 0], r.counts[r.counts > 0]) for r in self._rows()
        )
        return least_threshold(present, fits)

    def load(self, thinning: int) -> tuple[Words, dict[str, float]]:
        """The words, and the share of their bytes that each group has."""
        texts, counts, real_counts = [], [], []
        sizes: Counter[str] = Counter(dict.fromkeys(self.counts.groups, 0))
        for rows in self._rows():
            thinned = thin(rows.texts, rows.counts, thinning)
            kept = thinned > 0
            texts.append(rows.texts.filter(kept))
            counts.append(thinned[kept])
            if self.is_mixed or thinning > 1:
                real_counts.append(rows.real_counts[kept])
            by_group = np.bincount(rows.groups, lengths_of(rows.texts) * thinned).astype(int)
            sizes.update(dict(zip(rows.group_names, by_group.tolist(), strict=False)))
        real = np.concatenate(real_counts) if real_counts else None
        shares = {group: size / max(sizes.total(), 1) for group, size in sizes.items()}
        return Words(pa.concat_arrays(texts), np.concatenate(counts), real), shares

    def _rows(self) -> Iterator[_Rows]:
        for table in self.counts.tables():
            groups, texts = table["group"].combine_chunks(), table["pretoken"].combine_chunks()
            names, indices = groups.dictionary.to_pylist(), groups.indices.to_numpy()
            counts = real = self.holdout.subtract_from(table)
            if self.is_mixed:
                factors = np.array([self.factors.get(name, 0.0) for name in names])
                counts = scale(texts, real, factors[indices])
            yield _Rows(names, indices, texts, counts, real)
