"""Operators, the bigram model, morphemes and wages, each against a calculation of its own."""

import re
from collections import Counter
from math import log2

import pytest
from pytest import approx
from tokenizers import Tokenizer, models, pre_tokenizers
from xxhash import xxh3_64_intdigest

from support.evaluations import evaluate, on_bytes, write_parallel
from support.runs import summary
from support.texts import ENGLISH, invented
from tokenloom import UserError


def whole_texts(*words):
    """Without a split, so that a token can span an operator and a word."""
    tokenizer = on_bytes(*words)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


def test_operators_stand_alone_unless_they_share_a_token_with_a_word_or_line_end(tmp_path):
    # f | (x | ):↵ | ␣ | a | ␣+= | _é | -1 | ; | "[
    text = 'f(x):\n a +=_é-1;"['
    joined = whole_texts("(x", "):\n", " +=", "_é", "-1", '"[')
    rows = evaluate(tmp_path, [text], tokenizers=[joined, on_bytes()]).metrics["totals"]
    assert [(row["tokens"], row["operators"], row["lone_operators"]) for row in rows] == [
        *((10, 9, 4), (19, 9, 9))
    ]
    assert rows[0]["lone_operator_share"] == 4 / 9
    prose = evaluate(tmp_path, ["no operator"], tokenizers=joined).metrics["totals"][0]
    assert prose["lone_operator_share"] is None


def kneser_ney(passages, size):
    pairs = Counter(pair for ids in passages for pair in zip([None, *ids], ids, strict=False))
    follows = Counter(token for _, token in pairs)
    kinds, times = Counter(before for before, _ in pairs), Counter(b for b, _ in pairs.elements())

    def chance(before, token):
        lower = (max(follows[token] - 0.75, 0) + 0.75 * len(follows) / size) / len(pairs)
        if not times[before]:
            return lower
        return (max(pairs[before, token] - 0.75, 0) + 0.75 * kinds[before] * lower) / times[before]

    assert sum(chance(None, token) for token in range(size)) == approx(1)
    return lambda ids: -sum(map(log2, map(chance, [None, *ids], ids)))


def test_the_bigram_figure_is_kneser_ney_on_the_other_half(tmp_path):
    groups = {"en": {text[:300] for text in ENGLISH[:25]}, "ru": set(invented("ru", 12))}
    groups["ru"] = {text[:200] for text in groups["ru"]}
    tokenizer = on_bytes(" the", " object", "tion", "аа", " а")
    ids = {text: tokenizer.encode(text).ids for texts in groups.values() for text in texts}
    half = {text: xxh3_64_intdigest(text.encode()) % 2 for text in ids}
    size = tokenizer.get_vocab_size()
    bits = [kneser_ney([ids[t] for t in ids if half[t] != own], size) for own in (0, 1)]
    sums = {g: sum(bits[half[t]](ids[t]) for t in texts) for g, texts in groups.items()}
    sizes = {group: len("".join(texts).encode()) for group, texts in groups.items()}

    rows = [{"text": text, "g": group} for group, texts in groups.items() for text in texts]
    got = evaluate(tmp_path, rows, tokenizers=tokenizer, corpus={"group_by": "g"}).metrics
    assert {row["group"]: row["bigram_bits_per_byte"] for row in got["rows"]} == approx(
        {group: sums[group] / sizes[group] for group in groups}
    )
    total = got["totals"][0]["bigram_bits_per_byte"]
    assert total == approx(sum(sums.values()) / sum(sizes.values()))
    for most, used in ((6, 6), (0, 0)):
        keys = {"corpus": {"group_by": "g"}, "bigram_passages": most}
        fewer = evaluate(tmp_path, rows, tokenizers=tokenizer, **keys).metrics
        assert fewer["sample"] == got["sample"] | {"bigram_passages": used}
        assert fewer["totals"][0]["bigram_bits_per_byte"] != total
    alone = evaluate(tmp_path, ["one passage"], tokenizers=tokenizer).metrics
    assert alone["totals"][0]["bigram_bits_per_byte"] is None


GOLD = "unkind\tun kind\nwalked\twalk @@ed\t100\ntried\ttry @@ed\ncat\tcat\n\nnés\tné s\n"


@pytest.mark.parametrize(
    "spelt", [GOLD, "\ufeff" + GOLD.replace("\n", "\r\n"), re.sub("[^\t\n]+", r'"\g<0>"', GOLD)]
)
def test_cuts_are_held_against_morphemes(tmp_path, spelt):
    (gold := tmp_path / "gold.tsv").write_bytes(spelt.encode())
    # un|kind, wal|k|ed, cat and n|é|s, with a third cut inside the é
    bpe = on_bytes(" un", "kind", " wal", "ed", " cat")
    # unkind, walk|ed, c|a|t and né|s. A space that is a token of its own cuts nothing.
    pieces = ["▁", "a", "unkind", "▁walk", "ed", "c", "t", "▁né", "s"]
    unigram = Tokenizer(models.Unigram([(piece, -1.0) for piece in ("<unk>", *pieces)], 0))
    unigram.pre_tokenizer = pre_tokenizers.Metaspace()
    result = evaluate(tmp_path, ["a cat"], tokenizers=[bpe, unigram], morphemes=gold)
    keys = ("words", "skipped", "precision", "recall", "f1")
    assert [[row[key] for key in keys] for row in result.metrics["morphemes"]] == [
        *([4, 1, 3 / 6, 3 / 3, 6 / 9], [4, 1, 2 / 4, 2 / 3, 4 / 7])
    ]
    assert "Skipped 1 line of" in summary(result)


@pytest.fixture
def priced(tmp_path):
    folder = write_parallel(tmp_path / "p", en="ab", de="abcd", am="abcdefgh")

    def run(table, **keys):
        (tmp_path / "wages.csv").write_bytes(table.encode())
        keys = {"parallel": folder, "price_per_million": 3e6, "tokenizers": on_bytes()} | keys
        return evaluate(tmp_path, wages=tmp_path / "wages.csv", **keys)

    return run


@pytest.mark.parametrize(
    "table",
    [
        "en,24\nam,0.5\nfr,9\n",
        '\ufefflanguage;wage\r\n"EN";24.00;\r\n\r\nam; .5;\r\n',
        "en\t24\nam\t5e-1",
    ],
)
def test_a_price_as_hours_of_work(priced, table):
    result = priced(table)
    languages = result.metrics["fairness"][0]["languages"]
    assert {row["language"]: row["hours"] for row in languages} == {
        "am": 8 * 3 / 0.5,
        "de": None,
        "en": 2 * 3 / 24,
    }
    assert "costs 48.00 hours of work in am, and 0.25 in en" in summary(result)
    assert "wages has no row for de" in summary(result)


@pytest.mark.parametrize(
    ("table", "mention"),
    [
        *(
            (f"am,1\nen{wage}", "wages.csv:2 needs")
            for wage in (";24,5", ",1,200", ",0", ",$3", "")
        ),
        ("en,1\nen,2", "wages.csv:2 gives en a second wage"),
        ("English,1", "none of the parallel text's languages"),
    ],
)
def test_a_wage_is_never_guessed(priced, table, mention):
    with pytest.raises(UserError, match=re.escape(mention)):
        priced(table)


def test_wages_need_a_price(priced):
    with pytest.raises(UserError, match="price_per_million"):
        priced("en,1", price_per_million=None)


@pytest.mark.parametrize(
    ("data", "mention"),
    [
        (b"cats\tcat s\ndogs,dog s", "gold.tsv:2 has no morphemes after a tab"),
        (b"cats\tcat+s", "no word that several morphemes spell"),
        (b"cats\tcat s\nn\xe9s\tn\xe9 s", "Line 2 of"),
    ],
)
def test_a_gold_file_of_another_form_is_refused(tmp_path, data, mention):
    (tmp_path / "gold.tsv").write_bytes(data)
    with pytest.raises(UserError, match=mention):
        evaluate(tmp_path, ["a"], tokenizers=on_bytes(), morphemes=tmp_path / "gold.tsv")
