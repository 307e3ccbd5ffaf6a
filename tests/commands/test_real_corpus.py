import pytest

from support.runs import backend, file_bytes, manifest, merges, stock_merges
from support.texts import read_shared
from tokenloom.config.schema import MixConfig
from tokenloom.counts.folder import open_counts
from tokenloom.counts.holdout import hold_out
from tokenloom.counts.mix import mix_factors
from tokenloom.counts.words import WordSource


@pytest.fixture(scope="module")
def counts(shared_data, count):
    return count(corpus={"path": shared_data / "corpus/train", "group_by": "lang"})


def test_the_default_tokenizer_compresses_as_well_as_stock_tokenizers(shared_data, train, counts):
    result, texts = train(counts=counts), read_shared(shared_data / "corpus/test")
    tokens = sum(len(each.ids) for each in backend(result).encode_batch_fast(texts))
    assert len(result.tokenizer) == 32_000
    assert sum(len(text.encode()) for text in texts) / tokens >= 3.91
    groups = manifest(result)["groups"]
    assert 0 < groups["en"]["held_out_documents"] <= groups["en"]["documents"] / 100
    assert groups["am"]["held_out_documents"] == 0


def test_the_merges_are_those_of_tokenizers_trained_directly(shared_data, train):
    # Six of the groups, since training directly on all takes minutes.
    folder, names = shared_data / "corpus/train", ["am", "code", "hi", "ko", "th", "tr"]
    corpus = {"path": [folder / f"{name}.jsonl.zst" for name in names], "holdout": 0}
    texts = [text for name in names for text in read_shared(folder, name)]
    assert merges(train(corpus=corpus, engine="native")) == stock_merges(texts, 32_000 - 5)


def test_a_mix_achieves_its_shares_in_every_script(counts):
    opened = open_counts(counts.path)
    weights = dict.fromkeys(opened.groups, 0.02) | {"en": 1, "zh": 0.3, "ja": 0.1, "th": 2.5}
    sizes = {name: group.counted_bytes for name, group in opened.groups.items()}
    factors = mix_factors(MixConfig(weights), sizes)
    words, _ = WordSource(opened, hold_out(opened, 0, native=False), factors).load(1)
    achieved = dict.fromkeys(weights, 0)
    rows = [row for table in opened.tables() for row in table.to_pylist()]
    kept = iter(zip(words.texts.to_pylist(), words.counts, words.real_counts, strict=True))
    word, scaled, real = next(kept)
    for row in rows:  # the words come in the table's order, without those scaled to nothing
        if (row["pretoken"], row["count"]) == (word, real):
            achieved[row["group"]] += len(word) * scaled
            word, scaled, real = next(kept, (None, 0, 0))
    for group in ("en", "zh", "ja", "th"):
        wanted = weights[group] / sum(weights.values())
        assert achieved[group] / sum(achieved.values()) == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize("split", ["gpt2", "llama3", "qwen2", "qwen35", "o200k", "deepseek"])
def test_the_engines_write_the_same_file(shared_data, train, split):
    corpus = {"path": shared_data / "corpus/test", "group_by": "file", "max_document_bytes": 600}
    native, reference = (
        train(corpus=corpus, pre_tokenizer=split, vocab_size=8000, engine=engine)
        for engine in ("native", "tokenizers")
    )
    assert (manifest(native)["counter"], manifest(reference)["counter"]) == ("native", "generic")
    assert file_bytes(native) == file_bytes(reference)
