"""Vocabulary files wherever a tokenizer is named, and the errors for broken ones."""

import base64
import json
import pickle
import shutil

import pytest

import tokenloom
from support.exports import backend_of, loaded
from support.runs import assert_user_error, cli, manifest
from support.texts import SMALL
from support.vocabularies import train_sentencepiece
from tokenloom import UserError

TEXTS = SMALL[:8]
NAMES = ["m.model", "m.tiktoken", "tekken.json", "vocab.txt", "vocab.json", "m.gguf"]


@pytest.fixture(scope="module")
def files(train, tmp_path_factory):
    folder, other = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("exports")
    lines = "\n".join(TEXTS).split("\n")
    train_sentencepiece(folder / "m.model", lines, 400, {"model_type": "bpe"})
    for recipe in ("bert", "gpt2"):
        trained = train(TEXTS, recipe=recipe, vocab_size=400)
        tokenloom.export(tokenizer=trained, format="vocab", out=other / recipe)
    for name in ("bert/vocab.txt", "gpt2/vocab.json", "gpt2/merges.txt"):
        shutil.copy(other / name, folder)
    for format in ("gguf", "tiktoken"):
        tokenloom.export(tokenizer=trained, format=format, out=folder / f"m.{format}")
    rows = map(str.split, (folder / "m.tiktoken").read_text().splitlines())
    vocab = [{"rank": int(rank), "token_bytes": token} for token, rank in rows]
    config = {"pattern": r"\S+|\s+", "default_vocab_size": 400, "default_num_special_tokens": 20}
    (folder / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocab}))
    return folder


@pytest.fixture
def copied(files, tmp_path):
    return shutil.copytree(files, tmp_path / "copy")


@pytest.mark.parametrize("name", NAMES)
def test_every_command_takes_it(name, files, tmp_path):
    file, keys = files / name, {"weights": False}
    tokens = len(backend_of(file).encode(TEXTS[0], add_special_tokens=False))
    tokenloom.evaluate(TEXTS[:1], tokenizers=[file], out=tmp_path / "report")
    assert (
        json.loads((tmp_path / "report/metrics.json").read_bytes())["rows"][0]["tokens"] == tokens
    )
    assert (
        "bytes per token"
        in cli("inspect", f"tokenizers=[{file}]", "text=assert", check=True).stdout
    )
    checked = cli("check", f"tokenizer={file}", f"against={file}", "json=true")
    assert checked.returncode == 0 and "identical" in checked.stdout, checked.stdout
    more = tokenloom.extend(SMALL[8:20], base=file, new_tokens=10, out=tmp_path / "more", **keys)
    less = tokenloom.prune(TEXTS, base=file, vocab_size=350, out=tmp_path / "less", **keys)
    assert [manifest(each)["vocab_size"] for each in (more, less)] == [410, 350]
    assert len(tokenloom.train(TEXTS, base=file, out=tmp_path / "anew").tokenizer) == 400


@pytest.mark.parametrize("name", ["m.model", "m.tiktoken", "tekken.json", "vocab.json", "m.gguf"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_truncated_file(name, share, copied):
    data = (copied / name).read_bytes()
    (copied / name).write_bytes(data[: int(share * len(data))])
    assert_user_error(cli("inspect", f"tokenizers=[{copied / name}]", "text=a"), name, "cut short")


def test_truncated_merges(copied):
    lines = (copied / "merges.txt").read_bytes().splitlines(keepends=True)
    (copied / "merges.txt").write_bytes(b"".join(lines[:-1]))
    with pytest.raises(UserError, match=r"merges\.txt ends before the merge"):
        loaded(copied / "vocab.json")
    (copied / "merges.txt").unlink()
    with pytest.raises(UserError, match=r"Put its merges\.txt beside it"):
        loaded(copied / "vocab.json")


@pytest.mark.parametrize(
    ("source", "name", "seems"),
    [
        ("m.gguf", "x.model", "a GGUF"),
        ("m.model", "x.gguf", "a SentencePiece model"),
        ("m.model", "tokenizer.json", "a SentencePiece model"),
        ("m.tiktoken", "vocab.txt", "a tiktoken rank file"),
        ("tekken.json", "vocab.json", "a tekken.json"),
        ("vocab.txt", "x.model", "plain text"),
        (pickle.dumps({"a": 1}), "x.model", "a pickle, which is never loaded"),
        (b"version https://git-lfs.github.com/spec/v1\n", "x.model", "a Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "x.gguf", "a web page"),
        (b"", "x.tiktoken", "empty"),
        (b'{"hidden_size": "large"}', "config.json", "JSON that holds no vocabulary"),
        (b"Dear reader,\nhello\n", "notes.txt", "plain text"),
    ],
)
def test_a_mislabelled_file_is_named_for_what_it_is(source, name, seems, files, tmp_path):
    data = source if isinstance(source, bytes) else (files / source).read_bytes()
    (tmp_path / name).write_bytes(data)
    done = cli("inspect", f"tokenizers=[{tmp_path / name}]", "text=a")
    assert_user_error(done, f"seems to be {seems}")


@pytest.mark.parametrize("name", ["m.tiktoken", "vocab.txt", "merges.txt"])
def test_windows_line_ends_and_a_byte_order_mark(name, files, copied):
    (copied / "m.tiktoken.json").write_text(json.dumps({"pat_str": r"\S+|\s+"}))
    before = backend_of(copied / name).encode(TEXTS[0]).ids
    (copied / name).write_text((files / name).read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert backend_of(copied / name).encode(TEXTS[0]).ids == before


def test_a_rank_file_needs_a_pattern_or_a_known_name(copied):
    (beside := copied / "m.tiktoken.json").unlink()
    with pytest.raises(UserError, match=r"Write m\.tiktoken\.json beside it"):
        loaded(copied / "m.tiktoken")
    for settings, error in (
        ({"encoding": "cl100k"}, "Did you mean cl100k_base"),
        ({"encoding": "cl100k_base"}, "cl100k_base has 100,256"),
        ({"pat_str": r"\w+"}, "read the split's pattern otherwise"),
        ({"pat_str": "a", "special_tokens": ["<s>"]}, "must be a JSON object"),
        ({"pat_str": "a", "special_tokens": {"<s>": 7}}, "same id"),
        ({"pat_str": "a", "special_token": {"<s>": 400}}, "Did you mean special_tokens"),
        ({"pat_str": "a", "encoding": "cl100k_base"}, "cl100k_base has 100,256"),
        ({"pat_str": "a", "ids_before": [999]}, "has 999 in ids_before"),
        ({"pat_str": "a", "format_version": "1"}, "wrong type"),
    ):
        beside.write_text(json.dumps(settings))
        with pytest.raises(UserError, match=error):
            loaded(copied / "m.tiktoken")


def test_a_known_encodings_name_gives_its_split_and_specials(tmp_path):
    tokens = [bytes([byte]) for byte in range(256)]
    tokens += [index.to_bytes(2) for index in range(50000)]
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    (file := tmp_path / "r50k_base.tiktoken").write_bytes(b"".join(lines))
    tokenizer = loaded(file)
    assert tokenizer.roles == {"eos_token": "<|endoftext|>"}
    assert tokenizer.spec.backend().encode("a1<|endoftext|>").ids == [97, 49, 50256]
    settings = {"encoding": "gpt2", "pat_str": "[a-z]"}
    (tmp_path / "r50k_base.tiktoken.json").write_text(json.dumps(settings))
    assert backend_of(file).encode("a1<|endoftext|>").ids == [97, 50256]


def test_a_list_beside_its_config_stands_for_the_folder(train, tmp_path):
    trained = train(TEXTS, recipe="qwen", vocab_size=400)
    folder = tokenloom.export(tokenizer=trained, format="vocab", out=tmp_path / "qwen").path
    assert loaded(folder / "vocab.json").templates == loaded(trained).templates
    (trained.path / "vocab.txt").write_text("[UNK]\nstale\n")
    with pytest.raises(UserError, match="other tokens than the tokenizer of its folder"):
        loaded(trained.path / "vocab.txt")


def test_a_truncated_tekken_under_another_name(files, tmp_path):
    (tmp_path / "nemo.json").write_bytes((files / "tekken.json").read_bytes()[:500])
    with pytest.raises(UserError, match="cut short"):
        loaded(tmp_path / "nemo.json")


@pytest.mark.parametrize("name", ["vocab.txt", "vocab.json"])
def test_added_tokens_beside_a_lone_list_are_not_dropped(name, copied):
    (copied / "added_tokens.json").write_text("{}")
    assert backend_of(copied / name).get_vocab_size() == 400
    (copied / "added_tokens.json").write_text('{"covid19": 400}')
    with pytest.raises(UserError, match=r"lacks the tokens of the added_tokens\.json"):
        loaded(copied / name)


def test_a_folder_stands_only_for_its_one_vocabulary(files, tmp_path):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(files / name, tmp_path)
    assert backend_of(tmp_path).get_vocab() == backend_of(files / "vocab.json").get_vocab()
    shutil.copy(files / "m.model", tmp_path)
    with pytest.raises(UserError, match=r"both m\.model and vocab\.json"):
        loaded(tmp_path)
