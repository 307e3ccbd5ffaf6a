"""Special ids and chat templates, as a running llama.cpp sees them."""

import json
import shutil

import gguf
import numpy as np
import pytest

from support.bpes import on_bytes
from support.runs import manifest
from support.runtimes import llama_tokenize, served
from support.texts import SMALL
from tokenloom.config.groups import choices

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Wo ist Norden? 北"},
    {"role": "assistant", "content": "There."},
    {"role": "user", "content": "And south?"},
]
PLACE = {"type": "object", "properties": {"place": {"type": "string"}}, "required": ["place"]}
TOOLS = [
    {"type": "function", "function": {"name": "find", "description": "Find.", "parameters": PLACE}}
]
CALL = {
    "type": "function",
    "id": "abc123xyz",
    "function": {"name": "find", "arguments": {"place": "south"}},
}
TOOL_CHAT = [
    *CHAT,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "name": "find", "tool_call_id": "abc123xyz", "content": "12 km"},
    {"role": "assistant", "content": "Far."},
    {"role": "user", "content": [{"type": "text", "text": "Thanks."}]},
]


def keys_of(path):
    fields = gguf.GGUFReader(path).fields
    return {
        name.removeprefix("tokenizer.").removeprefix("ggml."): field.contents()
        for name, field in fields.items()
        if name.startswith("tokenizer.")
    }


def with_weights(vocabulary):
    """The smallest Llama that a server loads."""
    path, width = vocabulary.with_name("model.gguf"), 32
    writer = gguf.GGUFWriter(path, "llama")
    fields = gguf.GGUFReader(vocabulary).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(fields["tokenizer.ggml.tokens"].data), width)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], width)
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = (width, width)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(
    "keys",
    [
        *({"chat": name} for name in choices("chat") if name != "none"),
        {"recipe": "llama3"},
        {"chat": "llama3", "specials": {"bos": None}},
    ],
    ids=str,
)
def test_llama_server_makes_our_ids_of_a_chat(keys, train, export, llama_cpp):
    trained = train(SMALL[:10], vocab_size=400, **keys)
    requests = [{"messages": CHAT}]
    if keys.get("chat") not in ("chatml", "gemma"):
        requests.append({"messages": TOOL_CHAT, "tools": TOOLS})
    with served(with_weights(export(trained, "gguf").path)) as post:
        for request in requests:
            answer = post("/apply-template", **request)
            assert "prompt" in answer, answer
            theirs = post("/tokenize", content=answer["prompt"], add_special=True)["tokens"]
            ours = trained.tokenizer.apply_chat_template(
                request["messages"], tools=request.get("tools"), add_generation_prompt=True
            ).input_ids
            assert trained.tokenizer.decode(theirs) == trained.tokenizer.decode(ours)
            assert theirs == ours


@pytest.fixture(scope="module")
def trained(train):
    specials = {"add_bos": True, "add_eos": True, "eod": "<doc>", "fim": ["<a>", "<b>", "<c>"]}
    return train(SMALL[:10], vocab_size=400, chat="qwen3", specials=specials)


def test_special_ids_and_types(trained, export, llama_cpp):
    path, tokenizer = export(trained, "gguf").path, trained.tokenizer
    keys, id_of = keys_of(path), tokenizer.convert_tokens_to_ids
    assert llama_tokenize(path, "a <think>") == tokenizer("a <think>").input_ids
    assert {keys[f"{key}_token_id"] for key in ("eos", "eot", "eom")} == {
        *manifest(trained)["stop_ids"]
    }
    assert keys["eom_token_id"] == id_of("<doc>")
    assert keys["padding_token_id"] == tokenizer.pad_token_id
    assert [keys[f"fim_{part}_token_id"] for part in ("pre", "mid", "suf")] == id_of(
        ["<a>", "<b>", "<c>"]
    )
    assert [keys["token_type"][id_of(text)] for text in ("a", "<doc>", "<think>")] == [1, 3, 4]
    assert keys["chat_template"] == tokenizer.chat_template


def test_tiktoken_is_told_what_encode_adds(trained, export):
    result = export(trained, "tiktoken")
    settings = json.loads(result.path.with_name("vocab.tiktoken.json").read_bytes())
    ids = trained.tokenizer("").input_ids
    assert [settings["ids_before"], settings["ids_after"]] == [ids[:1], ids[1:]]
    assert "ids_before" in repr(result) and "allowed_special" in repr(result)


def test_a_models_rows_stops_and_other_templates(trained, export, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "model")
    (folder / "manifest.json").unlink()
    (folder / "config.json").write_text('{"model_type": "llama", "vocab_size": 448}')
    stops = trained.tokenizer.convert_tokens_to_ids(["<a>", "<b>"])
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool-use.jinja").write_text("other")
    result = export(folder, "gguf")
    keys = keys_of(result.path)
    assert len(keys["tokens"]) == 448 and set(keys["token_type"][400:]) == {5}
    assert keys["eom_token_id"] == stops[0] and "make <b> a stop" in " ".join(repr(result).split())
    assert (keys["chat_templates"], keys["chat_template.tool_use"]) == (["tool_use"], "other")


@pytest.mark.parametrize("part", ["text_config", "llm_config"])
def test_the_rows_of_a_nested_language_model(trained, export, tmp_path, part):
    folder = shutil.copytree(trained, tmp_path / "model")
    (folder / "manifest.json").unlink()
    (folder / "config.json").write_text(
        json.dumps({"model_type": "llama", part: {"vocab_size": 448}})
    )
    assert len(keys_of(export(folder, "gguf").path)["tokens"]) == 448


def test_a_tokenizer_without_roles_gets_a_note(export):
    assert "no eos_token" in repr(export(on_bytes(), "gguf"))


def test_a_template_of_the_first_release_is_mended(trained, export):
    tokenizer = trained.tokenizer
    today = tokenizer.chat_template
    tokenizer.chat_template = today.replace("(content[0].type or '')", "content[0].type")
    assert keys_of(export(tokenizer, "gguf").path)["chat_template"] == today
    assert tokenizer.chat_template != today
