"""Find the short stretches of text around each new token that state matching learns from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenloom.modelling.encoding import DocumentEncoder
from tokenloom.modelling.passages import Texts, sentences, shares_of, up_to

SEARCHED_BYTES = 8_000_000
MOST_PLACES = 2_000
FEWEST_PLACES = 16
_SENTENCES_AT_ONCE = 4_096


@dataclass(frozen=True)
class Snippets:
    """Sentences that hold new tokens."""

    sentences: list[str]
    places: dict[int, list[int]]
    """From each token to the sentences that have it."""
    chances: NDArray[np.float64]
    """Each token's chance of being drawn, in the order of `places`."""

    def draw(self, count: int, reach: int, encode: DocumentEncoder, seed: int) -> list[str]:
        """So many snippets, each of the whole words within `reach` tokens of a new token."""
        random, snippets = np.random.default_rng(seed), []
        for token in random.choice(list(self.places), count, p=self.chances).tolist():
            text = self.sentences[random.choice(self.places[token])]
            encoded = encode.inputs([text], 4 * len(text) + 8)[0].bare()
            at = random.choice(np.flatnonzero(np.equal(encoded.ids, token)))
            first = max(min(at - reach, len(encoded.ids) - 2 * reach - 1), 0)
            spans = [span for span in encoded.spans[first : first + 2 * reach + 1] if span]
            snippets.append(_whole_words(text, (spans[0][0], spans[-1][1]), spans[at - first]))
        return snippets


def find_snippets(
    texts: Texts, shares: Mapping[str, float], encode: DocumentEncoder, new: Mapping[int, bytes]
) -> Snippets | None:
    """Search the text for the `new` tokens, which come with their bytes. None if none is found.

    The base says what any text means, so a token that the text hardly has is put into some.
    """
    pool = [
        sentence
        for group, share in shares_of(texts, shares).items()
        for text in up_to(texts[group], share * SEARCHED_BYTES)
        for sentence in sentences(text)
    ]
    if not pool:
        return None
    random = np.random.default_rng(0)
    pool = [pool[index] for index in random.permutation(len(pool))]
    kept: list[str] = []
    places: dict[int, list[int]] = {token: [] for token in new}
    counts = dict.fromkeys(new, 0)

    def search(some: list[str]) -> None:
        for at in range(0, len(some), _SENTENCES_AT_ONCE):
            batch = some[at : at + _SENTENCES_AT_ONCE]
            for text, ids in zip(batch, encode(batch), strict=True):
                found = places.keys() & ids
                for token in found:
                    counts[token] += 1
                if wanting := [token for token in found if len(places[token]) < MOST_PLACES]:
                    for token in wanting:
                        places[token].append(len(kept))
                    kept.append(text)

    search(pool)
    search(
        [
            _with_term(pool[random.integers(len(pool))], data.decode(errors="ignore"), random)
            for token, data in new.items()
            for _ in range(FEWEST_PLACES - len(places[token]))
        ]
    )
    if not (places := {token: found for token, found in places.items() if found}):
        return None
    # Between drawing tokens evenly and as often as they occur: an error counts once for each use.
    weights = np.sqrt([counts[token] for token in places])
    return Snippets(kept, places, weights / weights.sum())


def _with_term(text: str, term: str, random: np.random.Generator) -> str:
    """The text with the term before one of its spaces. Without one of its own it ends a word."""
    at = random.choice([0, len(text), *(place for place, char in enumerate(text) if char == " ")])
    return f"{text[:at]}{term}{' ' if at == 0 else ''}{text[at:]}".strip()


def _whole_words(text: str, window: tuple[int, int], token: tuple[int, int]) -> str:
    """The window's text without a word that it cuts, unless that is the token's own."""
    begin, end = window
    if begin and not text[begin - 1].isspace():
        begin = max(text.find(" ", begin, token[0] + 1), begin)
    if end < len(text) and not text[end].isspace() and (cut := text.rfind(" ", token[1], end)) > 0:
        end = cut
    return text[begin:end].strip() or text
