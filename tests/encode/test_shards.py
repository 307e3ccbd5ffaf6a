"""What `encode` writes, in each format, and what it refuses."""

import hashlib
import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenloom
from support.bpes import ids_of
from support.runs import assert_user_error, backend, cli, manifest, summary
from support.shards import READERS, flat, rows_in, shard_bytes, shard_rows
from support.texts import SMALL, invented, write_jsonl
from tokenloom import UserError
from tokenloom.encode.shards import shuffle


@pytest.fixture(scope="module")
def documents(tok):
    end = backend(tok).token_to_id("<|endoftext|>")
    return [[*ids, end] for ids in ids_of(backend(tok), SMALL)]


@pytest.fixture(scope="module")
def wide():
    words = {f"w{index}": index for index in range(70_000)}
    tokenizer = Tokenizer(models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


@pytest.mark.parametrize("shard_format", READERS)
def test_each_format_holds_the_documents_whole_and_in_order(encode, documents, shard_format):
    result = encode(SMALL, format=shard_format, shard_size=4000)
    shards, stated = shard_rows(result), manifest(result)
    assert flat(flat(shards)) == flat(documents)
    if shard_format not in ("nanogpt", "llmc"):
        assert flat(shards) == documents
    assert len(shards) > 3
    for rows, record in zip(shards, stated["shards"], strict=True):
        assert len(flat(rows)) == record["tokens"] <= 4000
        assert rows[-1][-1] == stated["eod"]["id"]
        for name, checksum in record["sha256"].items():
            assert hashlib.sha256((result.path / name).read_bytes()).hexdigest() == checksum
    assert stated["documents"] == stated["groups"]["all"]["documents"] == len(SMALL)
    assert tokenloom.inspect(shards=result, document=41).ids.popitem()[1] == documents[41]


@pytest.mark.parametrize("shard_format", READERS)
def test_the_width_follows_from_the_vocabulary(encode, wide, shard_format):
    keys = {"tokenizer": wide, "format": shard_format, "eod": "w1"}
    if shard_format == "nanogpt":
        with pytest.raises(UserError, match=r"under 65,536.*70,000"):
            encode(["w2"], **keys)
    else:
        assert flat(rows_in(encode(["w69999 w2", "w65536"], **keys))) == [69999, 2, 1, 65536, 1]


def test_nanogpt_gets_its_two_files(encode):
    result = encode(SMALL, format="nanogpt", validation=0.2)
    assert sorted(file.name for file in result.path.glob("*.bin")) == ["train.bin", "val.bin"]


def test_a_size_in_bytes_counts_the_ids(encode):
    in_tokens = encode(SMALL, shard_size=4000)
    assert shard_bytes(encode(SMALL, shard_size="8kB")) == shard_bytes(in_tokens)


@pytest.mark.parametrize("shard_format", ["parquet", "megatron"])
def test_packing_loses_nothing(encode, documents, shard_format):
    result = encode(SMALL, format=shard_format, sequence_length=64, shard_size=300)
    *full, last = rows_in(result)
    assert {*map(len, full)} == {64} and flat([*full, last]) == flat(documents)
    assert {len(shard) for shard in shard_rows(result)[:-1]} == {4}
    assert f"a last one of {len(last)}" in summary(result)
    for number in (0, 7, len(SMALL) - 1):  # each spans shards
        assert (
            tokenloom.inspect(shards=result, document=number).ids.popitem()[1] == documents[number]
        )


def test_copies_of_a_document_are_on_one_side_of_the_split(encode):
    texts = invented("ru", 300)
    result = encode(texts * 2, validation=0.25)
    train, held = (list(map(tuple, rows_in(result, split))) for split in ("train", "validation"))
    assert 110 < len(held) < 190 and len(train) + len(held) == 600
    assert not set(train) & set(held)
    assert "No document fell to validation" in summary(encode(texts[:1], validation=0.0001))


def test_a_shuffle_is_a_permutation_that_its_seed_alone_decides(encode, documents, monkeypatch):
    one, other = (encode(SMALL, shuffle=seed) for seed in (0, 1))
    assert sorted(rows_in(one)) == sorted(documents)
    assert documents != rows_in(one) != rows_in(other)
    assert manifest(one)["groups"] == manifest(other)["groups"] == manifest(encode(SMALL))["groups"]
    monkeypatch.setattr(shuffle, "_SORTED_BYTES", 100)  # every pile is dealt out again
    assert shard_bytes(encode(SMALL, shuffle=0)) == shard_bytes(one)


def test_the_corpus_keys_apply_and_groups_keep_the_files_order(encode, tok, tmp_path):
    rows = [
        {"text": f"row {n} key-{n}7", "n": n, "kind": "ab"[n % 2], "times": 2} for n in range(6)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys = {"where": ["n > 1"], "drop": [r" key-\d+"], "group_by": "kind", "count_column": "times"}
    result = encode(corpus={"path": tmp_path / "a.jsonl", **keys})
    assert backend(tok).decode_batch(rows_in(result)) == [f"row {n // 2}" for n in range(4, 12)]
    assert {name: g["documents"] for name, g in manifest(result)["groups"].items()} == {
        "a": 4,
        "b": 4,
    }


def test_datasets_loads_the_folder_and_trainer_takes_steps(encode, tok, tmp_path):
    import datasets
    from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments
    from transformers import DataCollatorForLanguageModeling as Collator

    result = encode(SMALL, sequence_length=32, validation=0.2, shard_size=8000)
    loaded = datasets.load_dataset(str(result), cache_dir=tmp_path / "cache")
    assert {name: list(split["input_ids"]) for name, split in loaded.items()} == {
        name: rows_in(result, name) for name in ("train", "validation")
    }
    shape = {"n_embd": 16, "n_layer": 1, "n_head": 1, "n_positions": 32, "vocab_size": 700}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt2", **shape))
    options = TrainingArguments(
        tmp_path, max_steps=8, learning_rate=0.02, save_strategy="no", use_cpu=True
    )
    trainer = Trainer(model, options, Collator(tok.tokenizer, mlm=False), loaded["train"])
    before = trainer.evaluate(loaded["validation"])["eval_loss"]
    trainer.train()
    assert trainer.evaluate(loaded["validation"])["eval_loss"] < before


def test_check_knows_the_tokenizer_and_finds_damage(encode, tok, train):
    def errors(tokenizer):
        findings = tokenloom.check(tokenizer=tokenizer, shards=result).findings
        return [(each.name, each.example) for each in findings if each.severity == "error"]

    result, other = encode(SMALL, format="megatron", shard_size=9000), train(SMALL, vocab_size=699)
    assert manifest(result)["fingerprint"] == manifest(tok)["fingerprint"]
    assert errors(tok) == errors(tok.tokenizer) == []
    assert [name for name, _ in errors(other)] == ["foreign-shards"]
    with pytest.raises(UserError, match="was not encoded with"):
        tokenloom.inspect(shards=result, tokenizers=[other])
    with pytest.raises(UserError, match=f"0 to {len(SMALL) - 1}"):
        tokenloom.inspect(shards=result, document=len(SMALL))
    (result.path / "train-00000.idx").unlink()
    with (result.path / "train-00001.bin").open("r+b") as file:
        file.write(b"\xff")
    assert errors(tok) == [("damaged-shards", "train-00000.idx, train-00001.bin")]
    (result.path / "train-00099.bin").touch()
    findings = tokenloom.check(tokenizer=tok, shards=result).findings
    assert [each.example for each in findings if each.name == "stray-shards"] == ["train-00099.bin"]


@pytest.mark.parametrize("name", ["train-00000.npy", "documents/train-00000.ends"])
def test_inspect_refuses_a_shard_that_is_cut_short(encode, name):
    result = encode(SMALL[:3], format="npy")
    (result.path / name).write_bytes((result.path / name).read_bytes()[:8])
    with pytest.raises(UserError, match=r"train-00000.* is cut short"):
        tokenloom.inspect(shards=result, document=1)


def test_an_ordinary_token_as_eod_is_noted(encode):
    assert "ordinary token" in manifest(encode(["a b"], eod="a"))["notes"][0]


def test_its_config_repeats_a_run(encode, tmp_path):
    corpus = write_jsonl(tmp_path / "a.jsonl", SMALL)
    first = encode(corpus=corpus, format="npy", shuffle=3, validation=0.1, shard_size="9kB")
    cli("encode", "--config", first.path / "config.yaml", f"out={tmp_path}/again", check=True)
    assert shard_bytes(tmp_path / "again") == shard_bytes(first)


@pytest.mark.parametrize(
    ("keys", "mention"),
    [
        ("format=megatrom", "Did you mean megatron"),
        ("shard_size=100M", "number of tokens"),
        ("shard_size=10 sequence_length=11", "can't hold 11"),
        ("eod=<|endoftxt|>", "Did you mean <|endoftext|>"),
        ("eod=2", "write 'eod=<|endoftext|>'"),
        ("corpus.drop=[(?s).*]", "no text to encode"),
        ("corpus.path=broken.jsonl", "broken.jsonl:2"),
        ("corpus.path=null", "corpus.path"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(tok, tmp_path, keys, mention):
    write_jsonl(tmp_path / "a.jsonl", SMALL)
    (tmp_path / "broken.jsonl").write_text('{"text": "a"}\n{\n')
    corpus = [] if "corpus.path" in keys else ["corpus.path=a.jsonl"]
    done = cli("encode", f"tokenizer={tok}", *corpus, *keys.split(), "out=s", cwd=tmp_path)
    assert_user_error(done, mention)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.jsonl", "broken.jsonl"]


def test_a_class_that_gives_other_ids_than_the_shards_is_named(encode):
    name = "HuggingFaceTB/SmolLM2-135M"
    assert "AutoTokenizer gives other ids" in summary(encode(["a\n\n1"], tokenizer=name))
    assert "AutoTokenizer" not in summary(encode(["a\n\n1"], tokenizer="gpt2"))
