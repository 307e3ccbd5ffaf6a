"""WordPiece by likelihood, BPE with a suffix, and unsplit text, against naive twins."""

import io
import random
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from support.runs import backend, merges, spec
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.tokenizer.probes import AWKWARD_TEXTS
from tokenloom.trainers.native.likelihood import likeliest_merges
from tokenloom.trainers.symbols import Symbols

BARE = {"chat": "none", "specials": {"bos": None, "eod": None, "pad": None}, "allow_smaller": True}
WORDS = st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=12)


def naive_merges(words, alphabet, limit, *, by_likelihood=False, least=1, longest=99):
    """Recount everything at each step. Also says after how many merges two pairs first tie."""
    words = [([alphabet.index(symbol) for symbol in word], n) for word, n in words.items()]
    lengths, found, untied = [1] * len(alphabet), [], None
    while len(found) < limit:
        singles, pairs = Counter(), Counter()
        for word, count in words:
            for token in word:
                singles[token] += count
            for pair in pairwise(word):
                pairs[pair] += count
        ranked = sorted(
            (-Fraction(n, singles[a] * singles[b] if by_likelihood else 1), -n, a, b)
            for (a, b), n in pairs.items()
            if n >= least and lengths[a] + lengths[b] <= longest
        )
        if not ranked:
            break
        if untied is None and ranked[1:] and ranked[0][0] == ranked[1][0]:
            untied = len(found)
        found.append(best := ranked[0][2:])
        for word, _ in words:
            for at in range(len(word)):
                if tuple(word[at : at + 2]) == best:
                    word[at : at + 2] = [len(lengths)]
        lengths.append(lengths[best[0]] + lengths[best[1]])
    return found, len(found) if untied is None else untied


def spelt(pairs, alphabet, prefix=""):
    texts = list(alphabet)
    for left, right in pairs:
        texts.append(texts[left] + texts[right].removeprefix(prefix))
    return [[texts[left], texts[right]] for left, right in pairs], texts


@settings(max_examples=150)
@given(WORDS, st.integers(0, 3), st.sampled_from([None, 3]))
def test_likelihood_merges_match_the_naive_ones(words, least, longest):
    counts = Counter(words)
    ids = np.array(["abc".index(char) for word in counts for char in word])
    offsets = np.cumsum([0, *map(len, counts)])
    symbols = Symbols([*"abc"], ids, offsets, np.array([*counts.values()]), None)
    expected, _ = naive_merges(
        counts, [*"abc"], 20, by_likelihood=True, least=least, longest=longest or 99
    )
    assert list(likeliest_merges(symbols, 20, least, longest, lambda done: None)) == expected


def test_likelihood_prefers_the_pair_whose_parts_are_rare_apart(train):
    texts = ["hug " * 10 + "pug " * 5 + "pun " * 12 + "bun " * 4 + "hugs " * 5]
    keys = {"pre_tokenizer": "whitespace", **BARE}
    model = {"name": "likelihood_wordpiece", "both_forms": False, "character_coverage": 1}
    tokens = list(spec(train(texts, model=model, vocab_size=16, **keys))["model"]["vocab"])
    alphabet = tokens[1:12]
    words = Counter((w[0], *(f"##{char}" for char in w[1:])) for w in texts[0].split())
    pairs, _ = naive_merges(words, alphabet, 4, by_likelihood=True)
    assert tokens[1:] == spelt(pairs, alphabet, "##")[1] and tokens[12] == "##gs"


def with_suffix(train, words, size, engine="auto"):
    model = {"name": "suffix_bpe", "alphabet": "chars", "character_coverage": 1}
    keys = {"model": model, "pre_tokenizer": "whitespace", "engine": engine, **BARE}
    folder = train([" ".join(words)], vocab_size=size, **keys)
    tokens = list(spec(folder)["model"]["vocab"])[1:]
    alphabet = [token for token in tokens if len(token.removesuffix("</w>")) == 1]
    return folder, alphabet, Counter((*word[:-1], f"{word[-1]}</w>") for word in words)


@settings(max_examples=8)
@given(WORDS)
def test_suffix_merges_match_the_naive_ones(train, words):
    folder, alphabet, counts = with_suffix(train, words, 200)
    assert merges(folder) == spelt(naive_merges(counts, alphabet, 200)[0], alphabet)[0]


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_suffix_merges_are_subword_nmts_until_counts_tie(engine, train):
    rng = random.Random(1)
    distinct = ["".join(rng.choices("abcde", k=rng.randint(2, 7))) for _ in range(60)]
    words = [word for word in distinct for _ in range(rng.randint(1, 900))]
    folder, alphabet, counts = with_suffix(train, words, 120, engine)
    _, untied = naive_merges(counts, alphabet, 100)
    learn_bpe(io.StringIO(" ".join(words)), codes := io.StringIO(), untied)
    assert untied >= 20
    assert merges(folder)[:untied] == [line.split() for line in codes.getvalue().split("\n")[1:-1]]

    ours = backend(folder)
    segment = BPE(io.StringIO("\n".join(["#version: 0.2", *map(" ".join, merges(folder))]))).segment
    text = " ".join(word[::-1] for word in distinct)
    marked = [t.removesuffix("</w>") if "<" in t else f"{t}@@" for t in ours.encode(text).tokens]
    assert marked == segment(text).split() and ours.decode(ours.encode(text).ids) == text


def test_a_suffix_on_bytes_loses_nothing(train):
    tokenizer = backend(train([*SMALL[:5], "a</w>b " * 50], model="suffix_bpe", vocab_size=700))
    for text in (*AWKWARD_TEXTS, "a</w>b </w>", ""):
        assert tokenizer.decode(tokenizer.encode(text).ids, False) == text


@settings(max_examples=8)
@given(st.lists(st.text("ab ", min_size=1, max_size=12).filter(str.strip), min_size=1, max_size=8))
def test_unsplit_merges_match_the_naive_ones_on_lines(train, lines):
    model = {"alphabet": "chars", "character_coverage": 1}
    folder = train(["\n".join(lines)], pre_tokenizer="none", model=model, vocab_size=400, **BARE)
    alphabet = sorted(set("".join(lines)))
    assert spec(folder)["pre_tokenizer"] is None
    assert merges(folder) == spelt(naive_merges(Counter(lines), alphabet, 400)[0], alphabet)[0]


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"model": "wordpiece", "pre_tokenizer": "none"}, "needs its split"),
        ({"pre_tokenizer": {"name": "bert", "training_only": True}}, "keeps spaces"),
    ],
)
def test_a_split_that_can_not_be_left_out(keys, error, train):
    with pytest.raises(UserError, match=error):
        train(SMALL[:2], **keys)
