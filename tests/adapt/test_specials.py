import json

import pytest

from support.runs import backend, file_bytes, manifest, spec
from tokenloom import UserError

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.fixture
def extend(adapt, small):
    def run(base="bytes", **keys):
        return adapt(
            "extend", base=small(base) if isinstance(base, str) else base, weights=False, **keys
        )

    return run


def test_a_new_special_takes_the_next_id_and_nothing_else_changes(extend, each_small):
    result = extend(each_small, specials={"extra": ["<|système|>"]})
    old, new = backend(each_small), result.tokenizer
    assert new.get_vocab() == old.get_vocab() | {"<|système|>": 900}
    assert new("the for").input_ids == old.encode("the for").ids
    assert new("<|système|>", add_special_tokens=False).input_ids == [900]
    assert (new.decode([900]), new.decode([900], skip_special_tokens=True)) == ("<|système|>", "")
    before, after = (
        json.loads(file_bytes(f, "tokenizer_config.json")) for f in (each_small, result)
    )
    roles = [key for key in after if key.endswith("_token")]
    assert [after[role] for role in roles] == [before.get(role) for role in roles]
    assert manifest(result)["new_ids"] == [900]


@pytest.mark.parametrize(
    ("chat", "end"),
    [
        ("chatml", "<|im_end|>"),
        ("qwen3", "<|im_end|>"),
        ("llama3", "<|eot_id|>"),
        ("gemma", "<end_of_turn>"),
        ("mistral", "</s>"),
    ],
)
def test_a_base_model_gets_a_template_that_stops_and_has_one_bos(extend, adapt, small, chat, end):
    plain = extend("fallback", chat="none", specials={"extra": ["<spare>"]}).path
    result = extend(plain, chat=chat)
    tokenizer = result.tokenizer
    ids = tokenizer.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert (ids[0], ids.count(ids[0])) == (tokenizer.bos_token_id, 1)
    assert tokenizer.eos_token == end
    assert set(tokenizer.convert_ids_to_tokens(manifest(result)["stop_ids"])) == {end, "</s>"}
    assert backend(plain).get_vocab().items() <= tokenizer.get_vocab().items()
    reply = tokenizer.parse_response(
        f"Hello{end}",
        prefix=tokenizer.apply_chat_template(CHAT[:1], tokenize=False, add_generation_prompt=True),
    )
    assert reply["content"] == "Hello"


def test_the_model_stops_at_the_new_end_of_turn_and_pads_with_the_new_pad(adapt, small_model):
    result = adapt("extend", base=small_model("llama"), chat="chatml", specials={"pad": "<|p|>"})
    tokenizer, generation = (
        result.tokenizer,
        json.loads(file_bytes(result, "generation_config.json")),
    )
    assert tokenizer.convert_ids_to_tokens(generation["eos_token_id"]) == ["<|im_end|>", "</s>"]
    assert generation["pad_token_id"] == tokenizer.pad_token_id == 320
    assert len(tokenizer) == 323


def test_a_bos_that_is_a_marker_of_the_template_is_no_double_bos(extend):
    tokenizer = extend(chat="chatml", specials={"bos": "<|im_start|>"}).tokenizer
    assert tokenizer.apply_chat_template(CHAT, tokenize=False).startswith("<|im_start|>user")
    with pytest.raises(UserError, match="BOS twice"):
        extend(chat="chatml", specials={"bos": "<|im_start|>", "add_bos": True})


def test_an_own_template_is_stored_in_the_config_and_its_markers_must_exist(extend, tmp_path):
    template = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
    (file := tmp_path / "own.jinja").write_text(template)
    with pytest.raises(UserError, match=r"specials\.extra"):
        extend(chat={"template": file})
    markers = ["<|user|>", "<|assistant|>", "<|system|>", "<|tool|>", "<|end|>"]
    result = extend(chat={"template": file}, specials={"extra": markers})
    assert (result.tokenizer.chat_template, result.tokenizer.eos_token) == (template, "<|end|>")
    assert template.encode() in file_bytes(result, "config.yaml")


def test_add_bos_changes_what_encode_adds_and_eos_can_stay_for_pretraining(extend, small):
    result = extend(chat="chatml", specials={"bos": "<b>", "add_bos": True, "eos": "<|endoftext|>"})
    assert result.tokenizer("the").input_ids == [900, *backend(small("bytes")).encode("the").ids]
    assert result.tokenizer.eos_token == "<|endoftext|>"


def test_reserved_slots_are_numbered_on_from_those_of_the_base(extend):
    result = extend(extend(specials={"reserved": 2}).path, specials={"reserved": 1})
    assert result.tokenizer.convert_ids_to_tokens([900, 901, 902])[-1] == "<|reserved_2|>"
    assert len(result.tokenizer) == 903


def test_a_renamed_token_keeps_its_id_everywhere(extend, small):
    """The post-processor, the roles, the model's unknown token and the decoder all follow."""
    names = {"[CLS]": "<début>", "[UNK]": "[?]"}
    result = extend("wordpiece", specials={"rename": names})
    old, new = backend(small("wordpiece")), result.tokenizer
    assert new.get_vocab() == {names.get(text, text): i for text, i in old.get_vocab().items()}
    assert new("the 🦊").input_ids == old.encode("the 🦊").ids
    assert (new.cls_token, new.unk_token) == ("<début>", "[?]")
    assert b"[CLS]" not in file_bytes(result) + file_bytes(result, "tokenizer_config.json")


def test_renaming_reaches_the_template_and_its_parser(extend):
    chat = extend(chat="chatml")
    result = extend(chat.path, specials={"rename": {"<|im_end|>": "<|ñ|>"}})
    old, new = chat.tokenizer, result.tokenizer
    ids = new.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert ids == old.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert new.decode(ids).endswith("Hello<|ñ|>\n")
    assert new.parse_response("Hi<|ñ|>", prefix="<|im_start|>assistant\n")["content"] == "Hi"
    with pytest.raises(UserError, match="without quotes"):
        extend(chat.path, specials={"rename": {"<|im_end|>": "<'>"}})


def test_smollm2_has_its_spare_token_renamed_its_markers_reused_and_a_warning(adapt):
    keys = {"specials": {"rename": {"<repo_name>": "<|tool|>"}}, "chat": "chatml"}
    result = adapt("extend", base="HuggingFaceTB/SmolLM2-135M", weights=False, **keys)
    tokenizer = result.tokenizer
    assert (len(tokenizer), tokenizer("<|tool|><|im_end|>").input_ids) == (49152, [3, 2])
    assert "<repo_name>" not in spec(result)["model"]["vocab"]
    assert (tokenizer.eos_token_id, tokenizer.pad_token, manifest(result)["stop_ids"]) == (
        2,
        None,
        [2, 0],
    )
    assert tokenizer("a\n\n1").input_ids == backend(result).encode("a\n\n1").ids
    assert "AutoTokenizer differs from its tokenizer.json" in "".join(manifest(result)["notes"])


@pytest.mark.parametrize(
    ("specials", "message"),
    [
        ({"rename": {"[MASC]": "<x>"}}, r"lacks\. Did you mean \[MASK\]"),
        ({"rename": {"[MASK]": "the"}}, "is taken"),
        ({"rename": {"[MASK]": "<x>", "[PAD]": "<x>"}}, "twice"),
        ({"rename": {"the": "<x>"}}, "ordinary text needs"),
        ({"unk": "<x>"}, r"unknown text as \[UNK\]"),
        ({"pad": "[PAD]"}, "change nothing"),
        ({"position": "first"}, "no key"),
    ],
)
def test_specials_that_cannot_be(extend, specials, message):
    with pytest.raises(UserError, match=message):
        extend("wordpiece", specials=specials)
