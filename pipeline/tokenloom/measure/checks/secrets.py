"""Tokens that look like a key, a hash, an account number or a mail address."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from string import ascii_lowercase

from tokenloom.tokenizer.spec import Token

_KNOWN_FORMS = re.compile(
    rb"(?:AKIA|ASIA)[A-Z0-9]{12,}|AIza[\w-]{12,}|eyJ[\w-]{16,}"
    rb"|(?:gh[opsu]_|glpat-|xox[abps]-|\b[sr]k[-_]|\bhf_)(?=[\w-]*[A-Z\d])[\w-]{16,}"
    rb"|\w[\w.+-]{0,64}@[\w-]{2,64}\.[a-z]{2,}"
)
_RUN = re.compile(rb"[A-Za-z0-9]{16,}")
_LETTER_BESIDE_DIGIT = re.compile(rb"(?=[a-z]\d|\d[a-z])")
_COUNTING = b"01234567890123456789 abcdefghijklmnopqrstuvwxyz"
# How often English uses a to z, in a thousand letters.
_PER_THOUSAND = "82 15 28 43 127 22 20 61 70 2 8 40 24 67 75 19 1 60 63 91 28 10 24 2 20 1"
_ENGLISH_ODDS = {
    ord(letter): math.log(int(share) * 26 / 1000)
    for letter, share in zip(ascii_lowercase, _PER_THOUSAND.split(), strict=True)
}


def secret_ids(tokens: Mapping[int, Token]) -> list[int]:
    """The longest first. A piece of a longer one is left out."""
    texts = {i: token.data for i, token in tokens.items() if token.kind != "special"}
    found = [i for i, data in texts.items() if len(data) > 6 and _KNOWN_FORMS.search(data)]
    runs = [(i, run.lower()) for i, data in texts.items() for run in _RUN.findall(data)]
    if odd := [(i, run) for i, run in runs if _unlike_a_word(run)]:
        holders = defaultdict(list)
        for text in {data.strip().lower() for data in texts.values() if data.isascii()}:
            for triple in _triples(text):
                holders[triple].append(text)
        found += [i for i, run in odd if not run.isalpha() or _unlike_the_others(run, holders)]
    whole: list[int] = []
    for index in sorted(set(found), key=lambda index: (-len(texts[index]), index)):
        if not any(texts[index] in texts[longer] for longer in whole):
            whole.append(index)
    return whole


def _unlike_a_word(run: bytes) -> bool:
    if len(set(run)) < 7 or any(run[at : at + 6] in _COUNTING for at in range(len(run) - 5)):
        return False
    if run.isdigit() or len(_LETTER_BESIDE_DIGIT.findall(run)) >= 4:
        return True
    return sum(_ENGLISH_ODDS.get(letter, 0) for letter in run) < 0


def _unlike_the_others(run: bytes, holders: Mapping[bytes, list[bytes]]) -> bool:
    """A word of any language shares its letter triples with tokens that are not its own parts."""
    triples = _triples(run)
    alone = sum(all(text in run or run in text for text in holders[each]) for each in triples)
    return alone >= 0.3 * len(triples)


def _triples(text: bytes) -> set[bytes]:
    return {text[at : at + 3] for at in range(len(text) - 2)}
