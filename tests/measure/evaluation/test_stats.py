"""The sums equal a count that is made without tokenloom, however the text arrives."""

import random

import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from support.evaluations import evaluate, on_bytes, on_words, saved, stored_metrics
from support.runs import backend, manifest
from support.texts import ENGLISH, SMALL, any_text, invented, write_jsonl
from tokenloom.corpus.batches import Batch, text_array
from tokenloom.measure.evaluation import stats
from tokenloom.measure.evaluation.tokenizer import prepare_tokenizer
from tokenloom.tokenizer.loading import load_pretrained

HUB = {
    "openai-community/gpt2": None,
    "google-bert/bert-base-uncased": "[UNK]",
    "google-t5/t5-small": "<unk>",
    "FacebookAI/xlm-roberta-base": "<unk>",
}
GROUPS = {
    "all": [*ENGLISH[:3], "a <|endoftext|> b </s> [CLS] c", " \n", "e\u0301 🦊\r\n\ttabs\x00"],
    "ru": invented("ru", 3),
    "zh": [*invented("zh", 3), "ᏣᎳᎩ 你好"],
}


def test_ours_and_four_published_tokenizers(train, tmp_path):
    ours = train(SMALL, vocab_size=600).path
    for group, texts in GROUPS.items():
        write_jsonl(tmp_path / f"corpus/{group}.jsonl", texts)
    corpus = {"path": tmp_path / "corpus", "group_by": "file"}
    metrics = stored_metrics(evaluate(tmp_path, tokenizers=[str(ours), *HUB], corpus=corpus))

    expected = []
    for name in (str(ours), *HUB):
        file = hf_hub_download(name, "tokenizer.json") if name in HUB else f"{name}/tokenizer.json"
        tokenizer = Tokenizer.from_file(file)
        unknown = HUB.get(name) and tokenizer.token_to_id(HUB[name])
        for group, texts in GROUPS.items():
            ids = [
                i for text in texts for i in tokenizer.encode(text, add_special_tokens=False).ids
            ]
            whole, words = "".join(texts), " ".join(texts).split()
            sizes = len(texts), len(whole.encode()), len(whole), len(words)
            expected.append((name, group, *sizes, len(ids), ids.count(unknown)))
    keys = ("tokenizer", "group", "documents", "bytes", "chars", "words", "tokens")
    assert [(*map(row.get, keys), row["unknown_tokens"]) for row in metrics["rows"]] == expected
    for total in metrics["totals"]:
        assert total["tokens"] == sum(row[6] for row in expected if row[0] == total["tokenizer"])
    lossy = {(row["tokenizer"], row["group"]) for row in metrics["rows"] if row["lossy"]}
    assert {(name, "zh") for name in list(HUB)[1:3]} <= lossy
    assert not any(name in (str(ours), "openai-community/gpt2") for name, _ in lossy)


@pytest.fixture(scope="module")
def evaluated():
    return prepare_tokenizer("bytes", load_pretrained(on_bytes("the", "é", "你好".encode()[:4])))


@settings(max_examples=40)
@given(texts=st.lists(any_text.filter(bool), min_size=1, max_size=5))
def test_cut_characters_equal_those_that_offsets_show(evaluated, texts):
    batch = Batch("g", text_array([text.encode() for text in texts]))
    sums = stats.collect_stats([evaluated], [batch], 1).tokens[0].sums["g"]
    shared = 0
    for text in texts:
        owners = [at for span in evaluated.backend.encode(text).offsets for at in range(*span)]
        shared += sum(owners.count(at) > 1 for at in set(owners))
    assert sums["cut_chars"] == shared


def test_saved_truncation_padding_and_dropout_change_nothing(tmp_path):
    plain, altered = on_bytes(" the"), on_bytes(" the", dropout=0.9)
    altered.enable_truncation(3)
    altered.enable_padding(length=500, pad_token="Ā")
    names = [saved(plain, tmp_path / "plain"), saved(altered, tmp_path / "altered")]
    first, second = evaluate(tmp_path, [" the" * 50], tokenizers=names).metrics["rows"]
    assert first["tokens"] == 50
    assert first | {"tokenizer": names[1]} == second


def test_a_document_over_a_megabyte_counts_as_if_it_were_whole(tmp_path):
    word = "w" * 997
    text = f"{word} " * 1100
    metrics = evaluate(tmp_path, [text], tokenizers=[on_words(word)]).metrics
    (row,) = metrics["rows"]
    assert (row["bytes"], row["words"], row["tokens"]) == (len(text), 1100, 1100)
    assert (row["unknown_tokens"], metrics["text"]["read"]["split"]) == (0, 1)


@pytest.mark.parametrize("groups", [3, 300])
def test_order_threads_and_chunk_size_change_nothing(tmp_path, monkeypatch, groups):
    monkeypatch.setattr(stats, "SAMPLE_PASSAGES", 30)
    rng = random.Random(0)
    texts = [f"The {rng.random()} café" for _ in range(1500)] + ENGLISH[:5]
    rows = [{"text": text, "g": str(at % groups)} for at, text in enumerate(texts)]
    keys = {"tokenizers": [on_bytes(" caf")], "corpus": {"group_by": "g"}}
    first = evaluate(tmp_path, rows, threads=1, **keys).metrics
    monkeypatch.setattr(stats, "_CHUNK_BYTES", 100)
    assert evaluate(tmp_path, rows[::-1], threads=3, **keys).metrics == first
    assert first["sample"]["passages"] == max(30, 2 * groups)
    assert len(first["rows"]) == groups
    assert (first["rows"][0]["vocabulary_use"] is None) == (groups > 256)
    assert first["totals"][0]["vocabulary_use"] > 0


def test_counts_give_the_documents_that_training_held_out(train, count, tmp_path):
    rows = [{"text": f"{n} " + "w" * 500, "g": "large"} for n in range(2200)]
    rows += [{"text": "tiny", "g": "small"}] * 2
    keys = {"corpus": {"group_by": "g"}, "engine": "tokenizers"}
    counts = count(rows, **keys).path
    trained = train(counts=counts, vocab_size=270, engine="tokenizers").path
    result = evaluate(tmp_path, tokenizers=[trained], counts=counts)
    large, small = result.metrics["rows"]

    assert large["documents"] == manifest(trained)["groups"]["large"]["held_out_documents"] > 0
    sample = pq.read_table(counts / manifest(counts)["samples"]["large"])
    texts = sample["text"].to_pylist()[: large["documents"]]
    assert large["tokens"] == sum(map(len, backend(trained).encode_batch(texts)))
    assert (small["bytes"], result.metrics["text"]["training_groups"]) == (4, ["small"])
    assert "training text" in str(result)

    halves = [count(rows[start::2], **keys).path for start in (0, 1)]
    assert evaluate(tmp_path, tokenizers=[trained], counts=halves).metrics == result.metrics
