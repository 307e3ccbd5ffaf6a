"""Tables of (word, count) to train on."""

import numpy as np
from hypothesis import strategies as st

SMALL_COUNTS = st.integers(1, 4) | st.sampled_from([256, 257])


def text_table(counts):
    return [(list(word.encode()), count) for word, count in counts.items()]


def random_table(*, words, letters, longest, most=3):
    random = np.random.default_rng(0)
    lengths, counts = random.integers(0, longest + 1, words), random.integers(1, most + 1, words)
    return [
        (random.integers(0, letters, length).tolist(), int(count))
        for length, count in zip(lengths, counts, strict=True)
    ]


@st.composite
def cases(draw, counts=SMALL_COUNTS):
    """A table and options. Few letters and repeated pieces make ties and overlaps common."""
    alphabet_size = draw(st.sampled_from([1, 3, 256, 5000, 200_000]))
    letters = draw(st.lists(st.integers(0, alphabet_size - 1), min_size=1, max_size=5))
    piece = st.lists(st.sampled_from(letters), max_size=6)
    stutter = st.builds(lambda piece, times: piece * times, piece, st.integers(1, 7))
    word = st.builds(lambda *parts: [s for part in parts for s in part], piece, stutter, piece)
    table = draw(st.lists(st.tuples(word, counts), max_size=12))
    table += table[: draw(st.integers(0, 2))]
    return table, {
        "alphabet_size": alphabet_size,
        "merges": draw(st.just(100) | st.integers(0, 20)),
        "min_frequency": draw(st.just(0) | st.integers(0, 9)),
        "max_token_length": draw(st.none() | st.integers(1, 9)),
    }
