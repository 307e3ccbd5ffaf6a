"""A small tokenizer folder written by hand, and copies of it with one thing broken in each."""

import json
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel

from behaviour.inputs.corpora import TEMPLATE
from behaviour.inputs.files import write_files

SPECIALS = ["<|bos|>", "<|eos|>", "<|pad|>", "<|turn|>", "<|spare|>"]
MERGES = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["a", "t"], ["c", "at"], ["Ġ", "cat"]]
TOKENS = [*sorted(ByteLevel.alphabet()), *map("".join, MERGES), *SPECIALS]
VOCAB = {token: index for index, token in enumerate(TOKENS)}
_SPEC, _CONFIG, _MODEL = "tokenizer.json", "tokenizer_config.json", "config.json"
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}

Edits = dict[str, object]
"""New values by their place, as `FILE:key:key`. A place that is a file alone is the whole file."""


def build(folder: Path) -> None:
    for name, edits in FAULTS.items():
        write_files(folder / "broken" / name, edited(edits))
    write_files(folder / "sound", edited({}))
    write_files(folder / "wider", edited(_learned("loom")))
    write_files(folder / "hub/models/user/same", edited({}))
    write_files(folder / "hub/models/user/wider", edited(_learned("loom")))


def edited(edits: Edits) -> dict[str, Any]:
    files = {
        _SPEC: {
            "added_tokens": _added(),
            "pre_tokenizer": _BYTES,
            "decoder": _BYTES,
            "model": {"type": "BPE", "vocab": VOCAB, "merges": MERGES},
        },
        _CONFIG: {
            "tokenizer_class": "PreTrainedTokenizerFast",
            **{f"{role}_token": f"<|{role}|>" for role in ("bos", "eos", "pad")},
            "chat_template": TEMPLATE,
        },
    }
    files = json.loads(json.dumps(files))
    for place, value in edits.items():
        *parents, last = place.split(":")
        reduce(getitem, parents, files)[last] = value
    return files


def _added(*more: str, **flags: bool) -> list[dict[str, object]]:
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    specials = [{"id": VOCAB[text], "content": text, **plain, "special": True} for text in SPECIALS]
    return specials + [
        {"id": len(VOCAB), "content": text, **plain, "special": False, **flags} for text in more
    ]


def _learned(word: str) -> Edits:
    ends = range(2, len(word) + 1)
    tokens = [*TOKENS, *(word[:end] for end in ends)]
    return {
        f"{_SPEC}:model:vocab": {token: index for index, token in enumerate(tokens)},
        f"{_SPEC}:model:merges": MERGES + [[word[: end - 1], word[end - 1]] for end in ends],
    }


def _starts_with(token: str, index: int, times: int = 1) -> Edits:
    start = [{"SpecialToken": {"id": token, "type_id": 0}}] * times
    a, b = ({"Sequence": {"id": name, "type_id": kind}} for kind, name in enumerate("AB"))
    processor = {
        "type": "TemplateProcessing",
        "single": [*start, a],
        "pair": [*start, a, b],
        "special_tokens": {token: {"id": token, "ids": [index], "tokens": [token]}},
    }
    return {f"{_SPEC}:post_processor": processor}


def _without(token: str) -> Edits:
    return {f"{_SPEC}:model:vocab": {t: index for t, index in VOCAB.items() if t != token}}


def _on_characters(**model: object) -> Edits:
    spec = {"model": model, "decoder": {"type": "Fuse"}, "added_tokens": []}
    return {_SPEC: spec, _CONFIG: {"tokenizer_class": "PreTrainedTokenizerFast"}}


def _model(**config: object) -> Edits:
    return {_MODEL: {"model_type": "llama", "vocab_size": len(VOCAB), **config}}


def _faults() -> Iterator[tuple[str, Edits]]:
    template = f"{_CONFIG}:chat_template"
    padding = {"strategy": {"Fixed": 128}, "direction": "Right", "pad_type_id": 0}
    truncation = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    yield "not-json", {_SPEC: "{"}
    yield "unknown-step", {f"{_SPEC}:normalizer": {"type": "Shout"}}
    yield "side-file", {"generation_config.json": '{"eos_token_id": 2,}'}
    yield "wrong-type", {f"{_CONFIG}:model_max_length": "512"}
    yield "merges", _without("Ġthe")
    yield "missing-byte", _without("Z")
    yield "id-gap", {f"{_SPEC}:model:vocab:ox": 300}
    yield "moved-id", {f"{_CONFIG}:added_tokens_decoder": {"300": {"content": "<|eos|>"}}}
    yield "post-processor", _starts_with("<|bos|>", 101)
    yield "double-bos", _starts_with("<|bos|>", VOCAB["<|bos|>"], 2)
    yield "truncation", {f"{_SPEC}:truncation": truncation}
    yield "padding", {f"{_SPEC}:padding": padding | {"pad_id": 264, "pad_token": "<|pad|>"}}
    yield "no-unk", _on_characters(type="WordLevel", vocab={"a": 0}, unk_token="[UNK]")
    yield "alphabet", _on_characters(type="Unigram", unk_id=0, vocab=[["<unk>", 0], ["a", -1]])
    yield "no-decoder", {f"{_SPEC}:decoder": None}
    yield "lowercase", {f"{_SPEC}:normalizer": {"type": "Lowercase"}}
    yield "prefix-space", {f"{_SPEC}:pre_tokenizer:add_prefix_space": True}
    yield "suffix", {f"{_SPEC}:model:end_of_word_suffix": "</w>"}
    yield "garbled-word", {f"{_SPEC}:added_tokens": _added("mañana")}
    yield "stripping", {f"{_SPEC}:added_tokens": _added("<x>", rstrip=True)}
    yield "unreachable", {f"{_SPEC}:model:vocab:Ġloom": len(VOCAB)}
    yield "mistyped-role", {f"{_CONFIG}:eos_token": "<|eso|>"}
    yield "pad-is-eos", {f"{_CONFIG}:pad_token": "<|eos|>"}
    yield "template-syntax", {template: "a\n{% if %}"}
    yield "template-mask", {template: TEMPLATE.replace("'assistant'", "'model'")}
    yield "template-markers", {template: TEMPLATE.replace("{{ m.role }}", "<|{{ m.role }}|>")}
    yield "few-rows", _model(vocab_size=260)
    yield "many-rows", _model(vocab_size=32000)
    yield "text-config", {_MODEL: {"text_config": {"vocab_size": 260, "eos_token_id": 2}}}
    yield "llm-config", {_MODEL: {"llm_config": {"vocab_size": 260, "eos_token_id": 2}}}
    yield "stop-ids", _model(bos_token_id=1) | {"generation_config.json": {"eos_token_id": [264]}}
    yield "cut-weights", _model() | {"model.safetensors": "cut short"}
    yield "pickled-weights", _model() | {"pytorch_model.bin": "not read"}
    yield "quantized", _model(quantization_config={"quant_method": "gptq"})
    yield "remote-model", _model(auto_map={"AutoModel": "own.Model"})
    yield "remote-tokenizer", {f"{_CONFIG}:auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}
    yield "adapter", {"adapter_config.json": {"peft_type": "LORA"}}
    yield "secret", _learned("qZxKvJwPbYgFmQzXkWjVuBdH")
    yield "boilerplate", _learned("clickheretosubscribenow")
    yield "card", {"README.md": "---\na: [\n---\n"}


FAULTS = dict(_faults())
