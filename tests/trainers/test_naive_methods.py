"""Whole methods, through `train`, against versions that recount everything at each step."""

import math
import random
from collections import Counter
from itertools import combinations, pairwise

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from support.runs import backend, merges, spec
from tokenloom.tokenizer.byte_level import to_chars

BARE = {"chat": "none", "specials": {"bos": None, "eod": None, "pad": None}, "allow_smaller": True}
WORDS = {"pattern": r" ?[a-z]+|\s"}


def words_of(texts, pattern=WORDS["pattern"]):
    found = (word for text in texts for word in regex.findall(pattern, text))
    return Counter(tuple(to_chars(word.encode())) for word in found)


def merged(words, pair):
    result = Counter()
    for word, count in words.items():
        tokens = []
        for token in word:
            fits = tokens and (tokens[-1], token) == pair
            tokens[len(tokens) - bool(fits) :] = ["".join(pair) if fits else token]
        result[tuple(tokens)] += count
    return result


def best_pair(words, learned, allowed=lambda token: True):
    """With its count. Ties go to the lowest ids, and bytes come before merges."""
    made = ["".join(pair) for pair in learned]
    pairs = Counter()
    for word, count in words.items():
        for pair in pairwise(word):
            pairs[pair] += count * allowed("".join(pair))

    def rank(pair):
        return -pairs[pair], [1000 + made.index(t) if len(t) > 1 else ord(t) for t in pair]

    best = min(+pairs, key=rank, default=None)
    return best, pairs[best]


def size(words):
    return sum(len(word) * count for word, count in words.items())


def naive_parity(corpus, parallel, number, ratios=None, pooled_merges=0, window=0):
    learned, recent, turns = [], [], Counter()
    first = {name: size(words) for name, words in corpus.items()}
    rivals = sorted(parallel or ratios)

    def cost(name):
        return size(parallel[name]) if parallel else ratios[name] * size(corpus[name]) / first[name]

    def candidates():
        if len(learned) < pooled_merges:
            yield None, *best_pair(sum(corpus.values(), Counter()), learned)
        step, last = len(learned) - pooled_merges + 1, recent[-window:] if window else []
        others = sorted(set(corpus) - set(rivals))
        order = [n for n in others if turns[n] + 1 <= first[n] / sum(first.values()) * step]
        order += sorted(rivals, key=lambda n: (last.count(n) > window / len(rivals), -cost(n)))
        order += sorted(others, key=turns.__getitem__)
        bests = [(name, *best_pair(corpus[name], learned)) for name in order]
        yield from sorted(bests, key=lambda best: -min(best[2], 2))

    while len(learned) < number:
        name, pair, _ = next(candidates())
        if pair is None:
            break
        learned.append(pair)
        turns[name] += 1
        recent += [name] * (name in rivals)
        corpus, parallel = ({n: merged(w, pair) for n, w in d.items()} for d in (corpus, parallel))
    return [list(pair) for pair in learned]


lines = st.lists(
    st.text("abc ", min_size=4, max_size=24).map("a{}b".format), min_size=2, max_size=6
)


@pytest.mark.parametrize(
    "variant",
    [{}, {"pooled_merges": 4}, {"window": 4}, {"ratios": {"de": 1.0, "en": 1.37}}],
    ids=["base", "hybrid", "window", "ratios"],
)
@settings(max_examples=6)
@given(texts=st.fixed_dictionaries(dict.fromkeys(["code", "de", "en", "de.txt", "en.txt"], lines)))
def test_parity_bpe(train, tmp_path_factory, variant, texts):
    folder, corpus = tmp_path_factory.mktemp("parallel"), ["code", "de", "en"]
    translated = [] if "ratios" in variant else ["de", "en"]
    for name in translated:
        (folder / f"{name}.txt").write_text("\n".join(texts[f"{name}.txt"]))
    model = {"name": "parity_bpe", "window_alpha": 1, "parallel": folder if translated else None}
    result = train(
        [{"text": text, "lang": name} for name in corpus for text in texts[name]],
        corpus={"group_by": "lang"},
        model=model | variant,
        pre_tokenizer=WORDS,
        vocab_size=256 + 30,
        **BARE,
    )
    assert merges(result) == naive_parity(
        {name: words_of(texts[name]) for name in corpus},
        {name: words_of(texts[f"{name}.txt"]) for name in translated},
        30,
        **variant,
    )


@settings(max_examples=10)
@given(
    st.lists(
        st.lists(st.sampled_from(["a", "b", "ab", "aab", "b:", "1", "\n"]), min_size=9), min_size=3
    )
)
def test_superbpe(train, documents):
    texts, pattern = [" ".join(words) for words in documents], r" ?[a-z]+|\s|\S"
    learned, words = [], words_of(texts, pattern)
    while len(learned) < int(0.92 * 282) - 256 and (pair := best_pair(words, learned)[0]):
        learned.append(pair)
        words = merged(words, pair)
    chunks = words_of(texts, r"\d|[^\d\n]+\n*|\n+")
    for pair in learned:
        chunks = merged(chunks, pair)

    def allowed(token):
        return ":Ġ" not in token and len(regex.findall("[^ĠĊ]+", token)) <= 4

    while len(learned) < 26 and (pair := best_pair(chunks, learned, allowed)[0]):
        learned.append(pair)
        chunks = merged(chunks, pair)
    model = {"name": "superbpe", "transition": 0.92}
    result = train(texts, model=model, pre_tokenizer={"pattern": pattern}, vocab_size=282, **BARE)
    assert merges(result) == [list(pair) for pair in learned]


def all_cuts(word, pieces):
    if not word:
        return [()]
    starts = [word[:end] for end in range(len(word), 0, -1) if word[:end] in pieces]
    return [(first, *rest) for first in starts for rest in all_cuts(word[len(first) :], pieces)]


@pytest.fixture(scope="module")
def seeded(train):
    """Texts, their words, and the pieces that a vocabulary of 20 begins with."""
    rng = random.Random(0)
    texts = ["".join(rng.choices("abc ", [5, 3, 2, 2], k=12)) for _ in range(150)]
    keys = BARE | {"pre_tokenizer": {"pattern": r" |[a-z]{1,7}"}}
    model = {"name": "bpe", "alphabet": "chars", "byte_fallback": False}
    seed = train(texts, model=model, vocab_size=1 + 4 + 2 * 20, **keys)
    words = Counter(word for text in texts for word in regex.findall("[a-z]{1,7}| ", text))

    def learn(name):
        model = {"name": name, "byte_fallback": False}
        # These specials are spelt with the corpus's own letters, which keeps the alphabet small.
        specials = keys["specials"] | {"unk": "c" * 13}
        result = train(
            texts, model=model, engine="native", vocab_size=21, **keys | {"specials": specials}
        )
        return result, dict(spec(result)["model"]["vocab"][1:])

    return words, [*" abc", *map("".join, merges(seed))], learn


def least_worth(pieces, worth, share):
    longer = [piece for piece in reversed(pieces) if len(piece) > 1]
    return sorted(longer, key=worth.get)[: min(len(pieces) - 20, int(share * len(longer)) + 1)]


def test_sparse_unigram(seeded):
    words, pieces, learn = seeded

    def step(weights):
        total, counts = sum(max(weights[p], 0.1) for p in pieces), dict.fromkeys(pieces, 0.0)
        for word, count in words.items():
            cuts = all_cuts(word, pieces)
            chances = [math.prod(max(weights[p], 0.1) / total for p in cut) for cut in cuts]
            for cut, chance in zip(cuts, chances, strict=True):
                for piece in cut:
                    counts[piece] += count * chance / sum(chances)
        return counts

    counts, threshold = step(dict.fromkeys(pieces, 1)), 0
    while len(pieces) > 20:
        counts = step(counts)
        gone = least_worth(pieces, counts, 0.25)
        threshold = max(threshold, *map(counts.get, gone))
        pieces = [piece for piece in pieces if piece not in gone]
        counts = {piece: counts[piece] - threshold for piece in pieces}
    counts = step(counts)
    result, scores = learn("unigram")
    assert scores.keys() == counts.keys()
    for piece, count in counts.items():
        ways = [sum(map(scores.get, cut)) for cut in all_cuts(piece, scores) if len(cut) > 1]
        wanted = max([math.log(max(count, 0.1) / sum(counts.values())), *ways])
        assert scores[piece] == pytest.approx(wanted, abs=0.002)
        assert backend(result).encode(piece).tokens == [piece]


def test_pathpiece(seeded):
    words, pieces, learn = seeded

    def placed(cut):
        return {(len("".join(cut[:at])), piece) for at, piece in enumerate(cut)}

    while len(pieces) > 20:
        excess = dict.fromkeys(pieces, 0)
        for word, count in words.items():
            cuts = sorted(all_cuts(word, pieces), key=len)
            for token in placed(cuts[0]):
                other = next((cut for cut in cuts if token not in placed(cut)), cuts[0])
                excess[token[1]] += count * (len(other) - len(cuts[0]))
        pieces = [piece for piece in pieces if piece not in least_worth(pieces, excess, 0.03)]
    result, scores = learn("pathpiece")
    assert scores.keys() == set(pieces)
    tokenizer = backend(result)
    for word in words:
        assert len(tokenizer.encode(word).ids) == min(map(len, all_cuts(word, pieces)))


@pytest.mark.parametrize("slots", [2, 4, 6])
def test_auto_coverage_takes_the_alphabet_that_leaves_fewest_tokens(train, slots):
    words = {"ab": 50, "abc": 9, "你好": 7, "é": 11, "世": 4, "c": 30}
    model = {"name": "bpe", "alphabet": "chars", "character_coverage": "auto"}
    texts = [word for word, count in words.items() for _ in range(count)]
    tokenizer = backend(train(texts, model=model, vocab_size=256 + slots, **BARE))

    def tokens_with(alphabet):
        spelt = Counter()
        for word, count in words.items():
            for part in regex.findall(f"[{alphabet}]+", word):
                spelt[tuple(part)] += count
        for _ in range(slots - len(alphabet)):
            spelt = merged(spelt, max(spelt, key=lambda w: spelt[w] * (len(w) > 1))[:2])
        left_out = "".join(char for text in texts for char in text if char not in alphabet)
        return size(spelt) + len(left_out.encode())

    alphabets = [c for k in range(1, slots + 1) for c in combinations("abc你好é世", k)]
    fewest = min(tokens_with("".join(alphabet)) for alphabet in alphabets)
    assert sum(len(tokenizer.encode(text).ids) for text in texts) == fewest
