"""`base=` keeps a tokenizer's design, and learns a new vocabulary."""

import json
import re

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from support.runs import backend, file_bytes, manifest, spec
from support.texts import SMALL
from tokenloom import UserError

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASES = [
    *(SMOL, "EleutherAI/pythia-70m", "google-bert/bert-base-uncased", "google-t5/t5-small"),
    *("openai-community/gpt2", "FacebookAI/roberta-base"),
]


def without_ids(tokens):
    return [{key: value for key, value in token.items() if key != "id"} for token in tokens]


@pytest.mark.parametrize("name", BASES)
def test_a_hub_base_keeps_its_design_at_the_exact_size(train, name):
    result = train(SMALL, base=name, vocab_size=1200)
    original = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    ours, theirs = spec(result), json.loads(original.to_str())
    loaded, base = result.tokenizer, AutoTokenizer.from_pretrained(name)
    assert len(loaded) == 1200
    for part in ("normalizer", "pre_tokenizer", "decoder"):
        assert ours[part] == theirs[part]
    assert ours["model"]["type"] == theirs["model"]["type"]
    assert without_ids(ours["added_tokens"]) == without_ids(theirs["added_tokens"])
    assert loaded.chat_template == base.chat_template
    assert loaded.special_tokens_map == base.special_tokens_map
    assert (loaded.model_max_length, loaded.model_input_names) == (
        base.model_max_length,
        base.model_input_names,
    )
    pair = backend(result).encode("a", "b")
    wrapped = original.encode("a", "b")
    assert loaded.decode(pair.ids) == original.decode(wrapped.ids, skip_special_tokens=False)
    assert len(loaded.encode("the object", add_special_tokens=False)) == 2
    assert file_bytes(train(SMALL, config=result.path / "config.yaml")) == file_bytes(result)


def test_the_size_defaults_to_the_bases_and_a_folder_or_object_serves(train):
    base = train(SMALL[:20], recipe="llama3", vocab_size=700, specials={"image": True})
    for given in (base.path, base.path / "tokenizer.json", base.tokenizer):
        again = train(SMALL[:20], base=given)
        assert file_bytes(again) == file_bytes(base)
        assert again.tokenizer.image_token == "<|image|>"
        assert manifest(again)["stop_ids"] == manifest(base)["stop_ids"]


def test_keys_override_the_base(train):
    keys = {"chat": "chatml", "specials": {"pad": "<pad>", "add_bos": True}, "model": "unigram"}
    tokenizer = train(SMALL[:20], base="openai-community/gpt2", vocab_size=700, **keys).tokenizer
    assert (tokenizer.eos_token, tokenizer.pad_token) == ("<|im_end|>", "<pad>")
    assert tokenizer.decode(tokenizer.encode("a b é")) == "<|endoftext|>a b é"


def test_the_faults_of_a_base_are_noted(train):
    limits = " ".join(manifest(train(SMALL[:5], base=SMOL, vocab_size=400))["limits"])
    assert "pad_token is eos_token" in limits
    assert "generation" in limits
    assert "Lossy" not in limits
    bert = train(["The cafe x²"], base="google-bert/bert-base-uncased", vocab_size="auto")
    assert "comes back as 'the cafe x" in " ".join(manifest(bert)["limits"])
    renamed = train(
        SMALL[:5], base="FacebookAI/roberta-base", specials={"eos": "<E>"}, vocab_size=400
    )
    assert "wraps texts in <s> and </s>" in " ".join(manifest(renamed)["limits"])


def test_a_base_that_does_not_split_is_counted_by_words(train, tmp_path):
    vocabulary = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    ids = {token: index for index, token in enumerate(vocabulary)}
    llama = Tokenizer(models.BPE(ids, [], unk_token="<unk>", byte_fallback=True))
    llama.add_special_tokens(["<unk>"])
    llama.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    llama.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    llama.save(str(tmp_path / "llama.json"))
    result = train(SMALL, base=tmp_path / "llama.json", vocab_size=2000)
    tokens = spec(result)["model"]["vocab"]
    assert spec(result)["pre_tokenizer"] is None
    assert "▁the" in tokens
    assert not [token for token in tokens if re.search("[^▁]▁", token)]
    assert result.tokenizer.decode(result.tokenizer.encode("of the 🦊")) == "of the 🦊"
    assert [token["content"] for token in spec(result)["added_tokens"]] == ["<unk>"]


def test_a_base_that_marks_the_ends_of_words(train):
    clip = Tokenizer(models.BPE({"a": 0}, [], end_of_word_suffix="</w>"))
    clip.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    clip.decoder = decoders.Sequence([decoders.BPEDecoder("</w>")])
    tokenizer = train(SMALL, base=clip, vocab_size=900).tokenizer
    assert tokenizer.tokenize("the object ~") == ["the</w>", "object</w>", "~</w>"]


def test_what_is_no_base_is_refused(train, tmp_path):
    (tmp_path / "remote").mkdir()
    (tmp_path / "remote/tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "X", "auto_map": {"AutoTokenizer": ["x.X", None]}})
    )
    (tmp_path / "remote/x.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "gpt2"}')
    (tmp_path / "broken.json").write_text("{")
    for base in ("remote", "model", "broken.json", "absent"):
        with pytest.raises(UserError, match=base):
            train(SMALL[:2], base=tmp_path / base)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="WordLevel"):
        train(SMALL[:2], base=Tokenizer(models.WordLevel({"a": 0}, "a")))
