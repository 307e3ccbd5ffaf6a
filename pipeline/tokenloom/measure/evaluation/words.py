"""The words of the sampled text: which are one token, and what a space before them changes."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from fontTools.unicodedata import script

from tokenloom.measure.evaluation.census import Sums
from tokenloom.measure.evaluation.subject import Subject

# Han, the kana, Thai, Lao, Khmer, Myanmar, Tibetan and Yi.
_UNSPACED_SCRIPTS = {"Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"}
_MOST_UNSPACED_LETTERS = 0.1
_OPENING = "a"


def has_spaces(passages: Sequence[str]) -> bool:
    """Whether counting the runs between spaces counts words."""
    letters = {char: n for char, n in Counter("".join(passages)).items() if char.isalpha()}
    unspaced = sum(n for char, n in letters.items() if _is_unspaced(char))
    return unspaced <= _MOST_UNSPACED_LETTERS * sum(letters.values())


def words_in(passages: Sequence[str]) -> Counter[str]:
    """The runs between spaces, less what is not a letter at either end."""
    words: Counter[str] = Counter()
    for run, times in Counter(" ".join(passages).split()).items():
        word = run.strip("".join(char for char in run if not _is_in_words(char)))
        if word and not any(map(_is_unspaced, word)):
            words[word] += times
    return words


def word_sums(subject: Subject, words: Counter[str]) -> Sums:
    times = np.fromiter(words.values(), np.int64, len(words))
    # After another word, because some tokenizers put a space of their own before a text.
    opening, *encodings = subject.encode([_OPENING, *(f"{_OPENING} {word}" for word in words)])
    whole = [
        len(each) <= len(opening) + 1 and _is_spelled(subject, each.ids, opening.ids)
        for each in encodings
    ]
    bare = int(times @ subject.lengths(list(words)))
    spaced = int(times @ subject.lengths([f" {word}" for word in words]))
    return Counter(
        sample_words=int(times.sum()),
        one_token_words=int(times[np.array(whole, bool)].sum()),
        bare_word_tokens=bare,
        added_by_leading_space=spaced - bare,
    )


def _is_spelled(subject: Subject, ids: list[int], opening: list[int]) -> bool:
    """False where the word was dropped, or became the unknown token."""
    return ids != opening and ids[-1] != subject.unknown and subject.tokens[ids[-1]].data != b" "


@cache
def _is_unspaced(char: str) -> bool:
    return script(char) in _UNSPACED_SCRIPTS


@cache
def _is_in_words(char: str) -> bool:
    return unicodedata.category(char)[0] in "LM"
