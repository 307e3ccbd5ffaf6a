"""The size of every array of the merge loop. None grows, so their sum bounds its memory."""

from dataclasses import dataclass

MAX_CELLS = 2**32 - 1  # places in the text are 32 bits; a table takes symbols + words + 1 cells
MAX_THREADS = 4  # each has grids of its own, and `memory_needed` must hold for any machine
GRID_BYTES = (2 * MAX_THREADS + 2) * 8 * 257**2


@dataclass(frozen=True)
class Sizes:
    cells: int
    tokens: int  # the gap between words, the alphabet and the merges
    kept_pairs: int  # how many of the best pairs outlive a pruning
    spare_seams: int  # room in the pool beyond one entry for each cell

    @classmethod
    def for_table(cls, words: int, symbols: int, *, merges: int, alphabet_size: int) -> "Sizes":
        cells = symbols + words + 1
        return cls(
            cells=cells,
            tokens=1 + alphabet_size + min(merges, symbols),
            # Both grow with the text, which caps how often it can be indexed anew.
            kept_pairs=min(cells, max(2 * merges, cells // 512, 1024)),
            spare_seams=cells // 4 + 1024,
        )

    @property
    def cell_bytes(self) -> int:
        return 2 if self.tokens <= 2**16 else 4

    @property
    def pair_rows(self) -> int:
        """Pruning waits until the kept pairs have doubled, and one merge can overshoot that."""
        return 2 * self.kept_pairs + min(2 * self.tokens, self.cells)

    @property
    def pair_slots(self) -> int:
        return 1 << (2 * self.pair_rows).bit_length()

    @property
    def pool(self) -> int:
        return self.cells + self.spare_seams


def memory_needed(words: int, symbols: int, *, merges: int, alphabet_size: int) -> int:
    """The most bytes that `learn_merges` allocates for any table of this size."""
    sizes = Sizes.for_table(words, symbols, merges=merges, alphabet_size=alphabet_size)
    text = sizes.cell_bytes * sizes.cells + sizes.cells // 16 + 13 * words
    table = 28 * sizes.pair_rows + 4 * sizes.pair_slots + 4 * sizes.pool
    heap = 16 * sizes.pair_rows
    pruning = 10 * sizes.pair_rows
    by_token = 68 * sizes.tokens  # lengths, two tallies, groups, and the result with its copy
    return text + table + heap + pruning + by_token + GRID_BYTES + 2**19
