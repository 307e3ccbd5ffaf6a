"""Templates and stop ids, as trainers and servers meet them."""

import json
import re
from pathlib import Path

import pytest
from huggingface_hub import metadata_load
from jinja2 import TemplateError
from trl import chat_template_utils as trl

import tokenloom
from support.runs import manifest, summary
from support.texts import SMALL

TEXTS = SMALL[:10]
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
EXCHANGE = [
    {"role": "user", "content": "Add."},
    {"role": "assistant", "content": "", "tool_calls": [CALL, CALL]},
    {"role": "tool", "content": "one"},
    {"role": "tool", "content": "two"},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Again."},
    {"role": "assistant", "content": "No."},
]


@pytest.mark.parametrize("name", ["chatml", "deepseek", "gemma", "llama3", "mistral", "qwen3"])
def test_trl_takes_the_template_as_it_is(train, name):
    chat = {"name": name, "append_only": True} if name in ("qwen3", "mistral") else name
    tokenizer = train(TEXTS, chat=chat).tokenizer
    has_tools = name not in ("chatml", "gemma")
    assert trl.has_generation_markers(tokenizer.chat_template)
    assert trl.is_chat_template_stop_token_trained(tokenizer)
    assert trl.supports_tool_calling(tokenizer) == has_tools
    if has_tools:
        assert trl.is_chat_template_prefix_preserving(tokenizer)
    assert trl.get_training_chat_template(tokenizer) is None


@pytest.mark.parametrize("name", ["qwen3", "mistral"])
@pytest.mark.parametrize("append_only", [False, True])
def test_a_training_variant_only_appends(train, name, append_only):
    tokenizer = train(TEXTS, chat={"name": name, "append_only": append_only}).tokenizer
    tools = [{"type": "function", "function": {"name": "add"}}]
    *earlier, whole = (
        tokenizer.apply_chat_template(EXCHANGE[:end], tools=tools, tokenize=False)
        for end in (2, 5, 7)
    )
    assert all(map(whole.startswith, earlier)) == append_only


def test_mistral_numbers_calls_without_ids_and_results_answer_them_in_order(train):
    text = train(TEXTS, chat="mistral").tokenizer.apply_chat_template(EXCHANGE, tokenize=False)
    ids = re.findall(r'"id": "(\w{9})"', text)
    assert len({*ids}) == 2
    assert re.findall(r"\[TOOL_RESULTS\](\w*)\[TOOL_CONTENT\](\w+)", text) == [
        (ids[0], "one"),
        (ids[1], "two"),
    ]


def test_mistral_can_insist_on_ids(train):
    tokenizer = train(TEXTS, chat={"name": "mistral", "require_ids": True}).tokenizer
    for messages, lacking in ((EXCHANGE[:2], "an id"), (EXCHANGE[2:3], "a tool_call_id")):
        with pytest.raises(TemplateError, match=f"without {lacking}"):
            tokenizer.apply_chat_template(messages)


def test_llama3_has_the_python_tag_when_tools_are_wanted(train):
    plain = train(TEXTS, chat="llama3")
    assert "<|python_tag|>" not in plain.tokenizer.vocab and "chat.tools=true" in summary(plain)
    assert "<|python_tag|>" in train(TEXTS, chat={"name": "llama3", "tools": True}).tokenizer.vocab


def test_stop_ids_follow_the_bases_generation_config(train, tmp_path):
    base = train(TEXTS, chat="none", specials={"extra": ["<|call|>"]})
    stops = ["<|endoftext|>", "<|call|>"]
    stated = {"eos_token_id": base.tokenizer.convert_tokens_to_ids(stops)}
    (base.path / "generation_config.json").write_text(json.dumps(stated))
    for result in (
        train(SMALL[10:20], base=base, allow_smaller=True),
        tokenloom.extend(base=base, words=["tokenloom"], weights=False, out=tmp_path / "more"),
    ):
        assert result.tokenizer.convert_ids_to_tokens(manifest(result)["stop_ids"]) == stops


def test_extending_keeps_the_end_of_a_turn_and_the_cards_languages(train, tmp_path):
    base = train(TEXTS, corpus={"group": "de"}, specials={"eos": "<|endoftext|>"})
    more = tokenloom.extend(base=base, words=["tokenloom"], weights=False, out=tmp_path / "more")
    stops = more.tokenizer.convert_ids_to_tokens(manifest(more)["stop_ids"])
    assert stops == ["<|endoftext|>", "<|im_end|>"]
    assert metadata_load(more.path / "README.md")["language"] == ["de"]
    keys = {"corpus": {"group": "ru"}, "new_tokens": 5, "weights": False}
    wider = tokenloom.extend(SMALL[-20:], base=more, out=tmp_path / "wider", **keys)
    assert metadata_load(wider.path / "README.md")["language"] == ["de", "ru"]


def test_an_eos_after_every_prompt_is_found_with_the_way_back(train, tmp_path):
    def findings(result):
        return {each.name: each for each in tokenloom.check(tokenizer=result).findings}

    closing = train(TEXTS, specials={"eos": "<|endoftext|>", "add_eos": True})
    assert "specials.add_eos=false" in findings(closing)["eos-after-prompts"].remedy
    exported = tokenloom.export(tokenizer=closing, format="gguf", out=tmp_path / "a.gguf")
    assert "specials.add_eos=false" in repr(exported)
    keys = {"specials": {"add_eos": False}, "weights": False, "out": tmp_path / "open"}
    assert "eos-after-prompts" not in findings(tokenloom.extend(base=closing, **keys))
    assert "eos-after-prompts" not in findings("google-t5/t5-small")


@pytest.mark.parametrize("specials", [{}, {"eos": "<|endoftext|>"}])
def test_the_manuals_model_config_passes_the_check(train, specials, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text()
    snippet = next(s for s in re.findall(r"(?s)```python\n(.*?)```", manual) if "LlamaConfig" in s)
    monkeypatch.chdir(tmp_path)
    train(TEXTS, specials=specials, out="tok")
    exec(f"{snippet}config.save_pretrained('tok')", {})
    assert [each.name for each in tokenloom.check(tokenizer="tok").findings] == []
