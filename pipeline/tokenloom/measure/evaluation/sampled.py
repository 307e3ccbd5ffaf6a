"""The metrics that are taken on a sample: lost text, robustness to rewrites, and whole words."""

import random
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from fontTools.unicodedata import script

from tokenloom.measure.evaluation.stats import Sums, hash_of
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer

LETTERS_PER_TYPO = 50

# Han, the kana, Thai, Lao, Khmer, Myanmar, Tibetan and Yi.
_UNSPACED_SCRIPTS = {"Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"}
_MOST_UNSPACED_LETTERS = 0.1
_OPENING = "a"


def sample_sums(tokenizers: Sequence[EvaluatedTokenizer], passages: Sequence[str]) -> list[Sums]:
    """Each tokenizer's sums over one group's sampled passages."""
    rewritten = {
        name: {at: new for at, old in enumerate(passages) if (new := change(old)) != old}
        for name, change in REWRITES.items()
    }
    words = _words_in(passages) if _has_spaces(passages) else None
    results = []
    for tokenizer in tokenizers:
        sums = fidelity_sums(tokenizer, passages)
        sums.update(_robustness_sums(tokenizer, passages, rewritten))  # + drops what is negative
        if words is not None:
            sums.update(_word_sums(tokenizer, words))
        results.append(sums)
    return results


def fidelity_sums(tokenizer: EvaluatedTokenizer, passages: Sequence[str]) -> Sums:
    """Count the passages that decode exactly, and the characters that no token stands for."""
    encodings = tokenizer.encode(passages)
    ids = [encoding.ids for encoding in encodings]
    decoded = tokenizer.backend.decode_batch(ids, skip_special_tokens=False)
    changed = [text for text, back in zip(passages, decoded, strict=True) if text != back]
    return Counter(
        passages=len(passages),
        exact_passages=len(passages) - len(changed),
        visible_chars=sum(map(_count_visible, passages)),
        lost_chars=_count_lost(tokenizer, changed),
    )


def with_typos(text: str) -> str:
    """Drop, double or swap one letter in fifty. The text is its own seed."""
    draw = random.Random(hash_of(text)).random  # the one method that Python keeps stable
    chars = list(text)
    letters = [at for at, char in enumerate(chars) if char.isalpha()]
    for _ in range(int(len(letters) / LETTERS_PER_TYPO + draw())):
        at, kind = letters[int(draw() * len(letters))], int(draw() * 3)
        if kind == 2 and text[at + 1 : at + 2].isalpha():
            chars[at], chars[at + 1] = chars[at + 1], chars[at]
        else:
            chars[at] = chars[at] * 2 if kind else ""
    return "".join(chars)


REWRITES: dict[str, Callable[[str], str]] = {
    "typos": with_typos,
    "lowercase": str.lower,
    "uppercase": str.upper,
    "nfc": partial(unicodedata.normalize, "NFC"),
    "nfd": partial(unicodedata.normalize, "NFD"),
    "nfkc": partial(unicodedata.normalize, "NFKC"),
}


def _count_lost(tokenizer: EvaluatedTokenizer, texts: Sequence[str]) -> int:
    """Count by offsets, since one unknown token can stand for a line and a BPE can drop text."""
    lost = 0
    for text, encoding in zip(texts, tokenizer.encode(texts, offsets=True), strict=True):
        gaps, covered = [], 0
        for index, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            # A lone word mark has the offsets of the character after it.
            if index != tokenizer.unknown and tokenizer.tokens[index].data != b" ":
                gaps.append(text[covered:start])
                covered = max(covered, end)
        lost += _count_visible("".join(gaps) + text[covered:])
    return lost


def _count_visible(text: str) -> int:
    return sum(map(_is_visible, text))


@cache
def _is_visible(char: str) -> bool:
    """Letters, digits, punctuation and symbols. Not marks, which a normalizer may join up."""
    return unicodedata.category(char)[0] in "LNPS"


def _robustness_sums(
    tokenizer: EvaluatedTokenizer, passages: Sequence[str], rewritten: dict[str, dict[int, str]]
) -> Sums:
    """Count the tokens that each rewrite adds. `rewritten` has the passages that it changes."""
    clean = tokenizer.lengths(passages)
    sums = Counter(sample_tokens=int(clean.sum()))
    for name, changed in rewritten.items():
        if changed:
            added = tokenizer.lengths(list(changed.values())) - clean[list(changed)]
            sums[f"added_by_{name}"] = int(added.sum())
    return sums


def _has_spaces(passages: Sequence[str]) -> bool:
    """Whether counting the runs between spaces counts words."""
    letters = {char: n for char, n in Counter("".join(passages)).items() if char.isalpha()}
    unspaced = sum(n for char, n in letters.items() if _is_unspaced(char))
    return unspaced <= _MOST_UNSPACED_LETTERS * sum(letters.values())


def _words_in(passages: Sequence[str]) -> Counter[str]:
    """The runs between spaces, less what is not a letter at either end."""
    words: Counter[str] = Counter()
    for run, times in Counter(" ".join(passages).split()).items():
        word = run.strip("".join(char for char in run if not _is_in_words(char)))
        if word and not any(map(_is_unspaced, word)):
            words[word] += times
    return words


def _word_sums(tokenizer: EvaluatedTokenizer, words: Counter[str]) -> Sums:
    """Count the words that are one token, and the tokens that a leading space adds."""
    times = np.fromiter(words.values(), np.int64, len(words))
    # After another word, because some tokenizers put a space of their own before a text.
    opening, *encodings = tokenizer.encode([_OPENING, *(f"{_OPENING} {word}" for word in words)])
    whole = [
        len(each) <= len(opening) + 1 and _is_encoded(tokenizer, each.ids, opening.ids)
        for each in encodings
    ]
    bare = int(times @ tokenizer.lengths(list(words)))
    spaced = int(times @ tokenizer.lengths([f" {word}" for word in words]))
    return Counter(
        sample_words=int(times.sum()),
        one_token_words=int(times[np.array(whole, bool)].sum()),
        bare_word_tokens=bare,
        added_by_leading_space=spaced - bare,
    )


def _is_encoded(tokenizer: EvaluatedTokenizer, ids: list[int], opening: list[int]) -> bool:
    """False where the word was dropped, or became the unknown token."""
    return (
        ids != opening and ids[-1] != tokenizer.unknown and tokenizer.tokens[ids[-1]].data != b" "
    )


@cache
def _is_unspaced(char: str) -> bool:
    return script(char) in _UNSPACED_SCRIPTS


@cache
def _is_in_words(char: str) -> bool:
    return unicodedata.category(char)[0] in "LM"
