"""`tokens_from`, `keep_size` and `markers`, and the words that a pipeline would swallow."""

import json

import pytest
import torch

from support.models import load_model, logits
from support.runs import backend, file_bytes, manifest, summary
from support.texts import SMALL, invented
from tokenloom import UserError
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

THAI = invented("th", 30, word_length=(2, 5))
CHINESE_AND_RUSSIAN = invented("zh", 10, seed=5) + invented("ru", 20, seed=5)


def length(folder, texts):
    return sum(map(len, backend(folder).encode_batch(texts)))


@pytest.fixture(scope="module", params=["gpt2", "t5"])
def lender(request, train):
    specials = {"sentinels": 0} if request.param == "t5" else {}
    return train(CHINESE_AND_RUSSIAN, recipe=request.param, vocab_size=800, specials=specials).path


def test_borrowed_tokens_are_reachable_and_old_ids_stay(adapt, each_small, lender):
    result = adapt("extend", base=each_small, tokens_from=lender, weights=False)
    old, new, spec = (
        backend(each_small),
        backend(result),
        TokenizerSpec.read(result.path / "tokenizer.json"),
    )
    assert old.get_vocab().items() < new.get_vocab().items()
    assert not {*unreachable_ids(spec), *split_apart_ids(spec)} & {*manifest(result)["new_ids"]}
    theirs = TokenizerSpec.read(lender / "tokenizer.json").ordinary_tokens.values()
    words = [text for t in theirs if (text := t.data.decode(errors="replace"))[1:].isalpha()]
    russian = [
        word for word in words if word[0] == " " and "а" <= min(word[1:]) <= max(word) <= "я"
    ]
    assert len(russian) > 10
    for word in russian:
        assert length(result, [f"a{word}"]) == length(result, ["a"]) + 1
    assert length(result, CHINESE_AND_RUSSIAN) < length(each_small, CHINESE_AND_RUSSIAN)
    assert new.encode(SMALL[0]).ids == old.encode(SMALL[0]).ids


def test_scripts_limits_what_is_borrowed_and_nothing_to_borrow_is_refused(adapt, small, lender):
    keys = {"base": small("fallback"), "weights": False}
    result = adapt("extend", tokens_from=lender, scripts=["Han"], **keys)
    russian = CHINESE_AND_RUSSIAN[-1].replace("。", "")
    assert backend(result).encode(russian).ids == backend(keys["base"]).encode(russian).ids
    with pytest.raises(UserError, match="has every token of tokens_from"):
        adapt("extend", tokens_from=keys["base"], **keys)


@pytest.mark.parametrize("kind", ["bytes", "unigram", "wordpiece"])
def test_keep_size_reuses_slots_and_moves_no_other_id(adapt, small_model, kind):
    base = small_model("phi", kind)
    keys = {"base": base, "new_tokens": 40, "words": ["tokenloom"], "measure": False}
    corpus = THAI + SMALL[:1]
    result, grown = adapt("extend", corpus, keep_size=True, **keys), adapt("extend", corpus, **keys)
    old, new, slots = backend(base), backend(result), manifest(result)["new_ids"]
    assert len(result.tokenizer) == old.get_vocab_size() == new.get_vocab_size()
    moved = json.loads(file_bytes(result, "id_map.json"))["old_to_new"]
    assert moved == [None if index in slots else index for index in range(900)]
    for text in (*corpus, "a tokenloom"):
        assert new.encode(text).tokens == backend(grown).encode(text).tokens

    ours, theirs = load_model(result.path), load_model(grown.path)
    same = [backend(grown).token_to_id(new.id_to_token(index)) for index in range(900)]
    ids = new.encode(THAI[0][:50]).ids
    expected = logits(theirs, [same[index] for index in ids])[:, same]
    torch.testing.assert_close(logits(ours, ids), expected)
    assert ours.num_parameters() == load_model(base).num_parameters()


def test_keep_size_names_how_many_slots_there_are(adapt, small_model):
    with pytest.raises(UserError, match=r"can free only \d+ slots for 100"):
        adapt("extend", THAI, base=small_model("llama"), new_tokens=100, keep_size=True)


def test_markers_are_never_cut_and_survive_decoding(adapt, each_small):
    markers = ["<think>", "[ré sumé]"]
    tokenizer = adapt("extend", base=each_small, markers=markers, weights=False).tokenizer
    ids = tokenizer("the<think>[ré sumé]").input_ids
    assert [index for index in ids if index >= 900] == [900, 901]
    decoded = tokenizer.decode(ids, skip_special_tokens=True)
    assert all(marker in decoded for marker in markers)


def test_a_special_token_is_no_marker(adapt, small):
    with pytest.raises(UserError, match="is a special token"):
        adapt("extend", base=small("bytes"), markers=["<|endoftext|>"], weights=False)


def test_t5_names_a_line_end_as_no_word_and_takes_it_as_a_marker(adapt):
    keys = {"base": "google-t5/t5-small", "weights": False}
    result = adapt("extend", words=["\t", "tokenloom"], markers=["\n"], **keys)
    assert r"'\t' (the text pipeline takes it for a space; list it in markers" in summary(result)
    assert "\n" in result.tokenizer.decode(result.tokenizer("a\nb").input_ids, True)


def test_a_template_either_refuses_tools_or_is_said_to_drop_them(adapt, small, tmp_path):
    keys = {"base": small("bytes"), "weights": False}
    chat, tools = [{"role": "user", "content": "Hi"}], [{"type": "function", "function": {}}]
    with pytest.raises(Exception, match="tools"):
        adapt("extend", chat="chatml", **keys).tokenizer.apply_chat_template(chat, tools=tools)
    (file := tmp_path / "own.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
    )
    own = {"template": file, "end_of_turn": "<|endoftext|>"}
    assert "no place for tools" in summary(adapt("extend", chat=own, **keys))


def test_a_swapped_transplant_gets_a_hint(adapt, small, small_model):
    with pytest.raises(UserError, match="Swap them"):
        adapt("transplant", base=small("bytes"), tokenizer=small_model("llama"))
