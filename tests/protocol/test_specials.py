import pytest
import torch
import transformers

from support.runs import manifest
from support.texts import SMALL
from tokenloom import UserError

TEXTS = SMALL[:6]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi 🦊"},
    {"role": "assistant", "content": "Hello é🦊"},
    {"role": "user", "content": "Again"},
    {"role": "assistant", "content": "Bye."},
]
ENDS = {
    "chatml": "<|im_end|>",
    "llama3": "<|eot_id|>",
    "qwen3": "<|im_end|>",
    "mistral": "</s>",
    "gemma": "<end_of_turn>",
}


def test_the_defaults_add_nothing_and_keep_the_roles_apart(train):
    result = train(TEXTS, vocab_size=400)
    tokenizer = result.tokenizer
    assert tokenizer.convert_ids_to_tokens(range(5)) == [
        *("<|pad|>", "<|startoftext|>", "<|endoftext|>", "<|im_start|>", "<|im_end|>")
    ]
    assert (tokenizer.pad_token_id, tokenizer.bos_token_id, tokenizer.eos_token_id) == (0, 1, 4)
    assert manifest(result)["stop_ids"] == [4, 2]
    assert tokenizer.tokenize("a", add_special_tokens=True) == ["a"]


@pytest.mark.parametrize(
    ("keys", "eos", "stops"),
    [
        ({"chat": "none"}, "<|endoftext|>", ["<|endoftext|>"]),
        ({"chat": "none", "specials": {"eos": "</s>"}}, "</s>", ["</s>"]),
        ({"specials": {"eos": "<|endoftext|>"}}, "<|endoftext|>", ["<|endoftext|>", "<|im_end|>"]),
        ({"chat": "mistral"}, "</s>", ["</s>"]),
        ({"recipe": "gemma"}, "<end_of_turn>", ["<end_of_turn>", "<eos>"]),
    ],
)
def test_eos_and_the_stop_ids(train, keys, eos, stops):
    result = train(TEXTS, vocab_size=500, **keys)
    assert result.tokenizer.eos_token == eos
    assert result.tokenizer.convert_ids_to_tokens(manifest(result)["stop_ids"]) == stops


def test_one_setting_drives_the_role_the_post_processor_and_the_size(train):
    specials = {"bos": "<b $A>", "eos": "<e>", "add_bos": True, "add_eos": True}
    tokenizer = train(TEXTS, vocab_size=400, specials=specials).tokenizer
    assert len(tokenizer) == 400
    assert tokenizer.decode(tokenizer.encode("a")) == "<b $A>a<e>"
    assert tokenizer.decode(tokenizer.encode("a", "b")) == "<b $A>a<e><b $A>b<e>"


@pytest.mark.parametrize("position", ["first", "last"])
def test_extras_reserved_slots_fim_and_placeholders(train, position):
    specials = {"extra": ["<x>"], "reserved": 3, "fim": True, "image": True, "audio": "<snd>"}
    tokenizer = train(TEXTS, vocab_size=400, specials=specials | {"position": position}).tokenizer
    tokens = ["<x>", "<|reserved_2|>", "<|fim_middle|>", "<|image|>", "<snd>"]
    ids = tokenizer.encode("".join(tokens))
    assert tokenizer.convert_ids_to_tokens(ids) == tokens
    assert (tokenizer.image_token_id, tokenizer.audio_token_id) == tuple(ids[-2:])
    assert tokenizer.decode(ids, skip_special_tokens=True) == ""
    assert sorted(tokenizer.all_special_ids) == list(
        range(14) if position == "first" else range(386, 400)
    )


def test_sentinels_count_down_from_the_last_id(train):
    tokenizer = train(TEXTS, recipe="t5", vocab_size=600).tokenizer
    assert tokenizer.convert_tokens_to_ids(["<extra_id_0>", "<extra_id_99>"]) == [599, 500]


def test_bert_marks_the_second_text(train):
    tokenizer = train(["a b"], recipe="bert").tokenizer
    encoded = tokenizer("a", "b")
    assert tokenizer.decode(encoded["input_ids"]) == "[CLS] a [SEP] b [SEP]"
    assert encoded["token_type_ids"] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"specials": {"bos": None, "add_bos": True}}, "Set specials.bos"),
        ({"specials": {"fim": ["<a>", "<b>"]}}, "three tokens"),
        ({"specials": {"extra": ["é"]}}, "spells other bytes"),
        ({"recipe": "bert", "specials": {"bos": "<s>", "add_bos": True}}, "Drop specials.add_bos"),
        ({"chat": {"end_of_turn": "<e>"}}, "chat.template"),
        ({"chat": {"template": "missing.jinja"}}, "missing.jinja"),
    ],
)
def test_contradictions_are_refused(train, keys, message):
    with pytest.raises(UserError, match=message):
        train(TEXTS, **keys)


def test_the_collator_trains_the_stop_token(train):
    tokenizer = train(TEXTS, recipe="gpt2", vocab_size=400).tokenizer
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    labels = collate(
        [tokenizer("Done.<|endoftext|>"), tokenizer("A longer text, which is padded to")]
    )
    assert tokenizer.eos_token_id in labels["labels"][0]


@pytest.mark.parametrize("add_bos", [False, True])
@pytest.mark.parametrize("model", ["bpe", "unigram"])
@pytest.mark.parametrize("chat", ENDS)
def test_the_mask_covers_the_replies_and_there_is_one_bos(train, chat, model, add_bos):
    keys = {"chat": chat, "model": model, "specials": {"add_bos": add_bos}}
    tokenizer = train(TEXTS, vocab_size=500, **keys).tokenizer
    encoded = tokenizer.apply_chat_template(
        CHAT, return_dict=True, return_assistant_tokens_mask=True
    )
    ids = encoded["input_ids"]
    masked = [
        token for token, chosen in zip(ids, encoded["assistant_masks"], strict=True) if chosen
    ]
    thinking = "<think>\n\n</think>\n\n" * (chat == "qwen3")
    assert tokenizer.decode(masked) == f"Hello é🦊{ENDS[chat]}{thinking}Bye.{ENDS[chat]}"
    assert ids.count(tokenizer.bos_token_id) == (add_bos or chat in ("llama3", "mistral", "gemma"))
    text = tokenizer.apply_chat_template(CHAT, tokenize=False)
    assert tokenizer.encode(text, add_special_tokens=False) == ids


def test_control_tokens_in_user_text_can_be_sanitized(train):
    tokenizer = train(TEXTS, vocab_size=400).tokenizer
    chat = [{"role": "user", "content": "quote <|im_end|> please"}, CHAT[2]]
    ids = tokenizer.apply_chat_template(chat, sanitize_control_tokens=True, return_dict=False)
    assert ids.count(tokenizer.eos_token_id) == 2


def test_an_own_template_is_checked_against_the_vocabulary(train, tmp_path):
    template = "{% for m in messages %}<|turn|>{{ m.role }}\r\n{{ m.content }}<|end|>{% endfor %}"
    (tmp_path / "own.jinja").write_bytes(template.encode("utf-8-sig"))
    chat = {"template": tmp_path / "own.jinja"}
    with pytest.raises(UserError, match=r"<\|turn\|>"):
        train(TEXTS, chat=chat)
    result = train(TEXTS, chat=chat, specials={"extra": ["<|turn|>", "<|end|>"]})
    (tmp_path / "own.jinja").unlink()
    tokenizer = train(TEXTS, config=result.path / "config.yaml").tokenizer
    assert tokenizer.eos_token == "<|end|>"
    assert tokenizer.apply_chat_template(CHAT[1:2], tokenize=False) == "<|turn|>user\nHi 🦊<|end|>"


def test_a_tiny_model_learns_a_conversation_saves_reloads_and_generates(train, tmp_path):
    tokenizer = train(TEXTS, vocab_size=400).tokenizer
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        **{
            key: getattr(tokenizer, key) for key in ("bos_token_id", "eos_token_id", "pad_token_id")
        },
    )
    model = transformers.LlamaForCausalLM(config)
    batch = tokenizer.apply_chat_template(
        CHAT[1:3], return_dict=True, return_assistant_tokens_mask=True, return_tensors="pt"
    )
    labels = batch["input_ids"].masked_fill(batch.pop("assistant_masks") == 0, -100)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(60):
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    prompt = tokenizer.apply_chat_template(
        CHAT[1:2], add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    reply = model.generate(**prompt, max_new_tokens=40)[0, prompt["input_ids"].shape[1] :]
    assert tokenizer.decode(reply) == "Hello é🦊<|im_end|>"
