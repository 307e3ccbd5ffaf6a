import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from support.runs import file_bytes, manifest, merges, stock_merges, table
from support.texts import SMALL, invented, write_jsonl
from tokenloom import UserError
from tokenloom.counts.folder import open_counts, write_parquet
from tokenloom.counts.holdout import hold_out
from tokenloom.counts.mix import histogram, least_threshold, thin
from tokenloom.counts.samples import Sampler, Sampling, hashes_of
from tokenloom.counts.table import make_table, sum_rows, word_hashes
from tokenloom.tokenizer.pipeline import named_splits

PATTERN = regex.compile(named_splits("qwen35")[0].regex)
BIG = invented("en", 4000)  # over 1 MB, so some of it is held out
BIG += BIG[:500]


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_the_table_is_what_another_regex_engine_counts(count, engine):
    rows = [{"text": f"{text}<|im_end|>x", "n": index % 3} for index, text in enumerate(SMALL)]
    expected = Counter(
        (str(row["n"]), word)
        for row in rows
        for piece in row["text"].split("<|im_end|>")
        for word in PATTERN.findall(piece)
    )
    assert table(count(rows, corpus={"group_by": "n"}, engine=engine)) == expected


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_a_long_pretoken_is_counted_in_pieces(count, engine):
    counts = count(["字" * 3000, "字" * 3000, "a" * 4096], engine=engine)
    assert table(counts) == {
        ("all", "字" * 1365): 4,
        ("all", "字" * 270): 2,
        ("all", "a" * 4096): 1,
    }
    assert manifest(counts)["long_pretokens"] == 2


@pytest.mark.parametrize("pattern", [None, r"[^\n]+\n"])
@pytest.mark.fast
def test_splitting_a_long_document_changes_no_count(count, pattern):
    text = "".join(BIG)
    counts = count([text], **({"pre_tokenizer": {"pattern": pattern}} if pattern else {}))
    assert manifest(counts)["read"]["split"] == 1
    words = regex.findall(pattern or PATTERN, text)
    assert table(counts) == Counter(("all", word) for word in words)


@pytest.fixture(scope="module")
def big_counts(count):
    return count(BIG)


def test_training_subtracts_exactly_the_held_out_documents(train, big_counts):
    counts = open_counts(big_counts.path)
    held = set(hold_out(counts, 0.01, native=False).groups["all"].texts)
    rest = [text for text in BIG if text not in held]
    assert 0 < len(BIG) - len(rest) <= len(BIG) / 100
    assert len(BIG) - len(rest) > len(held)  # copies go too
    result = train(counts=big_counts, vocab_size=3005)
    assert manifest(result)["groups"]["all"]["held_out_documents"] == len(BIG) - len(rest)
    assert merges(result) == stock_merges(rest, 3000) != stock_merges(BIG, 3000)


@pytest.mark.fast
def test_nothing_is_held_out_where_that_would_be_much_of_a_group(count):
    boundary = Sampling(0.01, 0).boundary
    giants = (f"{n} " + "word " * 30_000 for n in range(100_000))
    giant = next(
        text for text in giants if hashes_of(pa.array([text], pa.large_string())) < boundary // 20
    )
    counts = open_counts(count([*BIG, giant]).path)
    assert hold_out(counts, 0.01, native=False).groups["all"].held_out_documents == 0


def test_added_folders_equal_one_count_of_everything(count, train, big_counts):
    halves = [count(BIG[0::2]), count(BIG[1::2], engine="native")]
    added = count(counts=halves)
    assert table(added) == table(big_counts)
    assert open_counts(added.path).sample("all") == open_counts(big_counts.path).sample("all")
    assert manifest(added)["groups"] == manifest(big_counts)["groups"]
    assert file_bytes(train(counts=halves, vocab_size=600)) == file_bytes(
        train(BIG, vocab_size=600)
    )


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.text("ab", min_size=1, max_size=9), min_size=1), min_size=1, max_size=4)
)
@pytest.mark.fast
def test_the_sample_of_samples_is_the_sample_of_the_whole(shards):
    def sample(tables=(), texts=None):
        sampler = Sampler(Sampling(holdout=0.3, running_text_bytes=20))
        for each in tables:
            sampler.add(each)
        for text in texts or ():
            sampler.add_texts(pa.array([text], pa.large_string()))
        return sampler.table()

    everything = [text for shard in shards for text in shard]
    whole = sample(texts=everything)
    assert sample(sample(texts=shard) for shard in shards) == whole
    assert all(row["copies"] == everything.count(row["text"]) for row in whole.to_pylist())


_words = st.sampled_from(
    [b"a", b"a\0", b"x" * 15, b"x" * 16, b"x" * 40, b"x" * 20 + b"y" + b"x" * 19]
)
_rows = st.lists(st.tuples(_words | st.binary(min_size=1), st.integers(1, 2**40)))


@given(st.lists(st.tuples(st.sampled_from("abc"), _rows), max_size=5), st.booleans())
def test_tables_add_up_by_group_and_word(groups, native):
    expected, tables = Counter(), []
    for group, rows in groups:
        for word, times in rows:
            expected[group, word] += times
        words = pa.array([word for word, _ in rows], pa.large_binary())
        tables.append(make_table(group, words, np.array([times for _, times in rows], np.int64)))
    summed = [tuple(row.values()) for row in sum_rows(tables, native=native).to_pylist()]
    assert sorted(summed) == sorted((*key, times) for key, times in expected.items())


@given(st.lists(st.binary(min_size=1, max_size=40)), st.integers(0, 2))
@pytest.mark.fast
def test_the_hash_that_mixes_rest_on_is_splitmix_over_eight_bytes_at_a_time(words, seed):
    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    def plainly(word):
        digest = mix(len(word) + (seed << 32))
        for at in range(0, len(word), 8):
            digest = mix(digest ^ int.from_bytes(word[at : at + 8], "little"))
        return digest

    sliced = pa.array([b"skipped", *words], pa.large_binary())[1:]
    assert word_hashes(sliced, seed).tolist() == list(map(plainly, words))


@pytest.mark.fast
def test_the_hash_that_stored_folders_rest_on_is_xxh3():
    assert hashes_of(pa.array([""], pa.large_string())).tolist() == [0x2D06800538D394C2]


@pytest.mark.parametrize("model", ["bpe", "unigram", "wordpiece"])
def test_one_count_serves_any_model(count, train, model):
    texts = [*SMALL[:20], "a <|unk|> b"]
    keys = {"pre_tokenizer": "metaspace", "normalizer": "nfc", "chat": "gemma"}
    keys["specials"] = {"extra": ["object"]}
    from_counts = train(counts=count(texts, **keys), model=model, vocab_size=600)
    assert file_bytes(from_counts) == file_bytes(train(texts, model=model, vocab_size=600, **keys))
    assert not [note for note in manifest(from_counts)["notes"] if "cutting" in note]


def test_counts_refuse_another_pipeline_and_warn_of_uncut_specials(count, train):
    counts = count(["a <tool> b tool"] * 9, pre_tokenizer={"pattern": " "})
    for keys in ({"pre_tokenizer": "gpt2"}, {"normalizer": "nfc"}, {"recipe": "llama3"}):
        with pytest.raises(UserError, match="was counted with"):
            train(counts=counts, **keys)
    with pytest.raises(UserError, match="was counted with"):
        train(counts=[counts, count(["a"])])
    with pytest.raises(UserError, match="twice"):
        train(counts=[counts, counts])
    with pytest.raises(UserError, match=r"Give corpus\.drop to tokenloom count"):
        train(counts=counts, corpus={"drop": ["a"]})
    result = train(counts=counts, specials={"extra": ["<tool>"]})
    assert any("without cutting out <tool>" in note for note in manifest(result)["notes"])
    assert not [pair for pair in merges(result) if set("".join(pair)) & set("<>")]


def test_a_damaged_or_newer_counts_folder_is_refused(count, train):
    counts = count(SMALL)
    (file,) = (counts.path / "table").iterdir()
    whole = file.read_bytes()
    for damaged in (whole[:-100], whole[:5000] + b"\0\1\2" + whole[5003:]):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match="missing or damaged"):
            train(counts=counts)
    (counts.path / "manifest.json").write_text(json.dumps(manifest(counts) | {"format_version": 3}))
    with pytest.raises(UserError, match="Upgrade"):
        train(counts=counts)


def test_counts_train_as_the_text_they_stand_for_even_past_two_to_the_31(count, train):
    def with_table(words):
        counts = count(list(words), pre_tokenizer={"pattern": " "})
        (file,) = (counts.path / "table").iterdir()
        texts = pa.array(list(words), pa.large_binary())
        write_parquet(file, [make_table("all", texts, np.array(list(words.values())))])
        return counts

    small = train(counts=with_table({"red": 1000, "blue": 3}))
    assert merges(small) == stock_merges(["red"] * 1000 + ["blue"] * 3, 300)
    huge = with_table({"a" * 1001: 2_200_000, "xy": 5})
    assert merges(train(counts=huge, vocab_size=262)) == [["a", "a"]]
    with pytest.raises(UserError, match="overflow"):
        train(counts=huge, vocab_size=262, engine="tokenizers")


def _sources(tmp_path, **texts):
    return {
        "sources": {name: write_jsonl(tmp_path / f"{name}.jsonl", t) for name, t in texts.items()}
    }


def test_a_mix_gets_its_shares_though_most_words_occur_once(train, tmp_path):
    corpus = _sources(tmp_path, en=SMALL[:40], zh=invented("zh", 600), th=invented("th", 60))
    weights = {"en": 5, "zh": 1, "th": 4}
    groups = manifest(train(corpus=corpus, mix={"weights": weights}, vocab_size=500))["groups"]
    for name, weight in weights.items():
        assert groups[name]["share"] == pytest.approx(weight / 10, rel=0.02)
    groups = manifest(train(corpus=corpus, mix={"alpha": 0.5}, vocab_size=500))["groups"]
    roots = {name: group["bytes"] ** 0.5 for name, group in groups.items()}
    for name, root in roots.items():
        assert groups[name]["share"] == pytest.approx(root / sum(roots.values()), rel=0.02)
    alone = train(corpus=corpus, mix={"weights": {"en": 1, "zh": 0, "th": 0}}, vocab_size=500)
    assert merges(alone) == merges(train(SMALL[:40], vocab_size=500))


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"weights": {"en": 1, "zj": 1, "zh": 1}}, "names zj"),
        ({"weights": {"en": 1}}, "no share for zh"),
        ({"weights": {"en": 0, "zh": 0}}, "all 0"),
        ({"weights": {"en": 1, "zh": 1}, "alpha": 0.5}, "Keep one"),
    ],
)
@pytest.mark.fast
def test_a_wrong_mix_is_refused_before_reading(train, tmp_path, mix, message):
    corpus = _sources(tmp_path, en=["a"] * 5000, zh=["b"])
    with (tmp_path / "en.jsonl").open("a") as file:
        file.write("reading would stop here\n")
    with pytest.raises(UserError, match=message):
        train(corpus=corpus, mix=mix)


@pytest.mark.fast
def test_thinning_keeps_the_expected_weight_and_the_formula_predicts_its_size():
    rng = random.Random(0)
    words = pa.array([rng.randbytes(8) for _ in range(50_000)], pa.large_binary())
    counts = np.array([int(rng.paretovariate(1)) for _ in range(50_000)])
    rows = histogram(np.full(len(counts), 8), counts)
    threshold = least_threshold(rows, lambda kept, size: size <= 8 * 15_000)
    thinned, rare = thin(words, counts, threshold), counts < threshold
    assert 12_000 < np.count_nonzero(thinned) < 15_300
    assert set(thinned[rare]) == {0, threshold}
    assert (thinned[~rare] == counts[~rare]).all()
    assert thinned[rare].sum() == pytest.approx(counts[rare].sum(), rel=0.03)
    assert least_threshold(rows, lambda kept, size: True) == 1
