"""Bases as people really have them."""

import json
import sys
from importlib.util import find_spec

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

import tokenloom
from support.evaluations import on_bytes, saved
from support.runs import backend, manifest, spec
from support.texts import SMALL
from tokenloom import UserError

TEXT = "the old man, 12 años 🦊"


def extend(base, out, data=None):
    return tokenloom.extend(data, base=base, words=["tokenloom"], weights=False, out=out / "out")


@pytest.mark.parametrize("spelling", ["transformers 5", "lone file", "bare folder", "tekken"])
def test_every_spelling_of_a_base_gives_its_ids(train, tmp_path, spelling):
    base, folder = train(SMALL[:10], chat="mistral"), tmp_path / "base"
    base.tokenizer.save_pretrained(folder)
    if spelling == "tekken":  # with mistral-common, transformers would read only this file
        assert find_spec("mistral_common")
        (folder / "tekken.json").write_text("{}")
        (folder / "config.json").write_text(json.dumps({"model_type": "mistral"}))
    elif spelling != "transformers 5":
        (folder / "tokenizer_config.json").unlink()
    result = extend(folder / "tokenizer.json" if spelling == "lone file" else folder, tmp_path)
    assert AutoTokenizer.from_pretrained(result).encode(TEXT) == base.tokenizer.encode(TEXT)


def test_a_base_that_maps_bytes_in_its_normalizer_is_refused_or_lossless(train):
    base = on_bytes("the")
    base.normalizer, base.pre_tokenizer = normalizers.ByteLevel(), None
    with pytest.raises(UserError, match="normalizer=none pre_tokenizer=gpt2"):
        train(SMALL[:10], base=base)
    keys = {"normalizer": "none", "pre_tokenizer": "gpt2", "model": {"alphabet": "bytes"}}
    tokenizer = train(SMALL[:10], base=base, vocab_size=300, **keys).tokenizer
    assert tokenizer.decode(tokenizer.encode(TEXT)) == TEXT


def test_unknown_tokens_of_a_lone_wordpiece_are_counted(tmp_path):
    base = Tokenizer(models.WordPiece({"[UNK]": 0, "the": 1}, unk_token="[UNK]"))
    base.pre_tokenizer, base.decoder = pre_tokenizers.Whitespace(), decoders.WordPiece()
    base.save(str(file := tmp_path / "tokenizer.json"))
    group = manifest(extend(file, tmp_path, ["the 字 the 漢"]))["groups"]["all"]
    assert group["before"]["unknown_tokens"] == group["after"]["unknown_tokens"] == 2


def test_saved_truncation_and_padding_are_kept_and_said_and_cut_no_figure(tmp_path):
    base = on_bytes()
    base.enable_truncation(4)
    base.enable_padding(length=64)
    result = extend(saved(base, tmp_path / "base"), tmp_path, ["abcdefghij"])
    assert spec(result)["truncation"]["max_length"] == 4 and backend(result).padding["length"] == 64
    assert "cuts texts at 4 tokens and pads texts to 64" in " ".join(manifest(result)["notes"])
    group = manifest(result)["groups"]["all"]
    assert group["before"]["tokens"] == group["after"]["tokens"] == 10


def test_a_base_that_needs_protobuf_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    (tmp_path / "base").mkdir()
    (tmp_path / "base/tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    (tmp_path / "base/spiece.model").write_bytes(b"\n\x0e\n\x05<unk>\x15\x00\x00\x00\x00\x18\x02")
    with pytest.raises(UserError, match=r"pip install .*protobuf"):
        extend(tmp_path / "base", tmp_path)
