"""The scripts that a corpus is written in, and the tokens that text in some scripts can have."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain

import regex
from fontTools import unicodedata

from tokenloom.adapt.corpus import Texts
from tokenloom.errors import UserError
from tokenloom.tokenizer.scripts import Scripts
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import word_splitter

AUTO = ("auto",)
# Digits, punctuation, symbols and combining marks stand in text of any script.
_SHARED = ("Common", "Inherited")
_OF_NO_SCRIPT = {"Zyyy", "Zinh", "Zzzz"}
_LEAST_SHARE, _LEAST_SHARE_OF_A_GROUP = 0.01, 0.05
_SMOOTHING, _EVIDENCE_WEIGHT = 5, 0.5  # triples overlap, so each is only part of a witness
# Further on come circled and mathematical letters, which normalize to all of Greek and much Han.
_EVERYDAY_CHARACTERS = "".join(map(chr, range(0x80, 0x2150)))
_CUT_CHARACTERS = regex.compile(
    rb"[\x80-\xbf]{0,3}(.*?)([\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})?",
    regex.DOTALL,
)


def check_scripts(names: Sequence[str]) -> None:
    if "auto" in names and tuple(names) != AUTO:
        raise UserError("scripts=auto stands alone. Name the scripts, or leave them all to auto.")
    if names and tuple(names) != AUTO:
        Scripts(names)


def scripts_of(texts: Texts, shares: Mapping[str, float]) -> list[str]:
    """Those with 1 % of the corpus's letters or 5 % of a group's, the commonest first."""
    overall, found = defaultdict[str, float](float), set()
    for group in filter(shares.__getitem__, texts):
        letters = Counter[str]()
        for character, count in Counter("".join(texts[group])).items():
            if (script := unicodedata.script(character)) not in _OF_NO_SCRIPT:
                letters[script] += count
        for script, count in letters.items():
            overall[script] += shares[group] * count / letters.total()
            if count >= _LEAST_SHARE_OF_A_GROUP * letters.total():
                found.add(script)
    found |= {script for script, share in overall.items() if share >= _LEAST_SHARE}
    common = sorted(found, key=lambda script: (-overall[script], script))
    return [unicodedata.script_name(script).replace(" ", "_") for script in common]


def tokens_of_scripts(spec: TokenizerSpec, names: Sequence[str]) -> set[int]:
    """Every token that some text can have whose letters are all of these scripts."""
    members = "".join(rf"\p{{Script={name}}}" for name in (*names, *_SHARED))
    # NFKC makes the micro sign a Greek letter.
    if normalizer := word_splitter(spec.normalizers, []).normalizer:
        ours = " ".join(regex.findall(f"[{members}]", _EVERYDAY_CHARACTERS))
        members += regex.escape("".join(sorted(set(normalizer.normalize_str(ours)))))
    whole, any_member = regex.compile(f"[{members}]*").fullmatch, regex.compile(f"[{members}]")

    @cache
    def can_begin(start: bytes) -> bool:
        missing = (2 if start[0] < 0xE0 else 3 if start[0] < 0xF0 else 4) - len(start)
        bits = start[0] & (0x7F >> (len(start) + missing))
        for byte in start[1:]:
            bits = bits << 6 | byte & 0x3F
        points = range(bits << 6 * missing, min((bits + 1) << 6 * missing, 0x110000))
        characters = "".join(chr(point) for point in points if not 0xD800 <= point < 0xE000)
        return any(found.encode().startswith(start) for found in any_member.findall(characters))

    def fits(data: bytes) -> bool:
        with suppress(UnicodeDecodeError):
            return bool(whole(data.decode()))
        middle, start = _CUT_CHARACTERS.fullmatch(data).groups()  # type: ignore[union-attr]
        text = middle.decode(errors="surrogateescape")
        return bool(whole(text)) and (not start or can_begin(start))

    return {index for index, token in spec.tokens.items() if fits(token.data)}


def expected_use(
    spec: TokenizerSpec, ours: Collection[int], seen: Container[int]
) -> dict[int, float]:
    """How likely each of `ours` is in more text like the corpus, as a logarithm.

    A script serves many languages. So the base's own score or rank is moved by how much the token
    is spelled like those that were `seen`, by its triples of bytes.
    """
    tokens, scores = spec.tokens, spec.model.scores
    texts = {index: tokens[index].data.lower() + b"\n" for index in ours}
    triples = {i: [text[at : at + 3] for at in range(len(text) - 2)] for i, text in texts.items()}
    everywhere = Counter(chain.from_iterable(triples.values()))
    in_corpus = Counter(chain.from_iterable(own for i, own in triples.items() if i in seen))
    usual = max(in_corpus.total(), 1) / max(everywhere.total(), 1)
    evidence = {
        triple: math.log((in_corpus[triple] / usual + _SMOOTHING) / (count + _SMOOTHING))
        for triple, count in (everywhere.items() if in_corpus else ())
    }
    return {
        index: (scores[index] if scores else -math.log1p(index))
        + _EVIDENCE_WEIGHT * sum(evidence.get(triple, 0) for triple in own)
        for index, own in triples.items()
    }
