import json
import random
from itertools import permutations

import pytest

from support.models import load_model, logits, save_model
from support.runs import backend, file_bytes, manifest, spec
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.adapt.change import BaseEncoder
from tokenloom.adapt.transplantation import match_tokens
from tokenloom.tokenizer.loading import load_pretrained
from tokenloom.tokenizer.renumbering import with_only
from tokenloom.tokenizer.spec import TokenizerSpec


@pytest.fixture(scope="module")
def loaded(small):
    kinds = ("bytes", "fallback", "unigram", "wordpiece")
    return {kind: load_pretrained(str(small(kind))) for kind in kinds}


def loss(folder, text):
    import torch
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    with torch.no_grad():
        return load_model(folder)(input_ids=ids, labels=ids).loss.item(), ids.tolist()


@pytest.mark.parametrize(
    ("family", "kind"),
    [("gpt_neox", "bytes"), ("llama", "fallback"), ("t5", "unigram"), ("bert", "wordpiece")],
)
def test_a_shuffled_copy_of_its_own_tokenizer_leaves_the_loss_unchanged(
    adapt, small_model, tmp_path, family, kind
):
    base, order = small_model(family, kind), random.Random(0).sample(range(900), 900)
    with_only(TokenizerSpec(spec(base)), order).backend().save(str(tmp_path / "new.json"))
    result = adapt("transplant", base=base, tokenizer=tmp_path / "new.json")
    (before, old_ids), (after, new_ids) = (loss(f, SMALL[0][:300]) for f in (base, result.path))
    assert new_ids != old_ids and after == pytest.approx(before, abs=1e-5)
    moved = json.loads(file_bytes(result, "id_map.json"))["old_to_new"]
    assert [moved[old] for old in order] == list(range(900))
    assert manifest(result)["new_ids"] == []


def test_rows_go_by_bytes_across_spellings(loaded):
    spellings = {"bytes": "Ġthe", "fallback": "▁the", "unigram": "▁the", "wordpiece": "the"}
    for old, new in permutations(loaded, 2):
        change = match_tokens(loaded[old], loaded[new])
        was, now = (loaded[kind].spec.model.vocabulary[spellings[kind]] for kind in (old, new))
        assert change.kept[now] == was
        assert sorted([*change.kept, *change.pieces]) == list(range(900))
        assert len(set(change.kept.values())) == len(change.kept)


@pytest.mark.parametrize("old", ["bytes", "fallback"])
def test_the_old_pieces_of_a_new_token_join_to_its_bytes(loaded, old):
    olds = loaded[old].spec.tokens
    for new in loaded.keys() - {old}:
        change, news = match_tokens(loaded[old], loaded[new]), loaded[new].spec.tokens
        ordinary = {i: its for i, its in change.pieces.items() if news[i].kind == "piece"}
        assert len(ordinary) > 20
        for index, its in ordinary.items():
            assert b"".join(olds[piece].data for piece in its) == news[index].data


def test_part_of_a_character_is_encoded_where_it_can_be(loaded):
    def encoded(kind, data):
        tokens = loaded[kind].spec.tokens
        return [tokens[index].spelling for index in BaseEncoder(loaded[kind].spec).encode(data)]

    assert encoded("fallback", b" the\xd0") == ["▁the", "<0xD0>"]
    assert encoded("wordpiece", b" The\xd0") == ["the"]
    assert encoded("wordpiece", b"s,") == ["##s", ","]
    assert encoded("wordpiece", "🦊".encode()) == []


def test_a_character_takes_the_row_and_its_fallback_twin_does_not(loaded):
    """Two equal output rows would each get half of the probability."""
    change = match_tokens(loaded["bytes"], loaded["fallback"])
    old, new = (loaded[kind].spec.model.vocabulary for kind in ("bytes", "fallback"))
    assert change.kept[new["e"]] == old["e"] and change.pieces[new["<0x65>"]] == ()
    assert change.kept[new["<0xF0>"]] == old["ð"]
    assert match_tokens(loaded["fallback"], loaded["bytes"]).kept[old["e"]] == new["e"]


def test_roles_keep_their_rows_and_a_lost_bos_is_named(adapt, train, small_model):
    base, new = small_model("llama", "fallback"), train(SMALL[-5:], vocab_size=300, chat="none")
    result = adapt("transplant", SMALL[-2:], base=base, tokenizer=new.tokenizer)
    old_rows, new_rows = (load_model(f).get_input_embeddings().weight for f in (base, result.path))
    for was, now in {"<s>": "<|startoftext|>", "</s>": "<|endoftext|>"}.items():
        assert new_rows[backend(new).token_to_id(now)].equal(
            old_rows[backend(base).token_to_id(was)]
        )
    assert logits(load_model(result.path), manifest(result)["new_ids"]).isfinite().all()
    assert "trained with <s> before each text" in "".join(manifest(result)["notes"])
    (group,) = manifest(result)["groups"].values()
    assert group["after"]["tokens"] == sum(len(backend(new).encode(text)) for text in SMALL[-2:])
    with pytest.raises(UserError, match="tokenizer was a Python object"):
        adapt("transplant", SMALL[-2:], config=result.path / "config.yaml")


def test_the_base_keeps_its_template_only_if_its_markers_are_there(adapt, train):
    base = train(SMALL[:3], vocab_size=300, chat="gemma", model_max_length=77)
    markers = ["<start_of_turn>", "<end_of_turn>"]
    for extra, template in ((markers, base.tokenizer.chat_template), ([], None)):
        new = train(SMALL[-3:], vocab_size=300, chat="none", specials={"extra": extra})
        result = adapt("transplant", base=base, tokenizer=new, weights=False)
        assert (result.tokenizer.chat_template, result.tokenizer.model_max_length) == (template, 77)
        assert ("template is left out" in "".join(manifest(result)["notes"])) == (not template)


def test_qwen2_takes_only_its_own_pipeline(adapt, train, small, tmp_path):
    """AutoTokenizer rebuilds the pipeline beside this model type."""
    own = train(SMALL[:3], vocab_size=300, normalizer="nfc", pre_tokenizer="qwen2")
    base = save_model(tmp_path / "base", "qwen2", own.tokenizer)
    with pytest.raises(UserError, match=r"Qwen2Tokenizer.*\n.*tokenloom train base="):
        adapt("transplant", base=base, tokenizer=small("bytes"))
    with pytest.raises(UserError, match=r"Qwen2Tokenizer.*\nLeave repair_split out"):
        adapt("extend", base=base, repair_split=True)
    with pytest.raises(UserError, match=r"Qwen2Tokenizer.*\n.*ASCII"):
        adapt("extend", base=base, specials={"extra": ["<|ñ|>"]})
    new = train(SMALL[-3:], base=base, vocab_size=320)
    tokenizer = adapt("transplant", base=base, tokenizer=new).tokenizer
    assert type(tokenizer).__name__ == "Qwen2Tokenizer" and len(tokenizer) == 320
    assert tokenizer(SMALL[-1]).input_ids == backend(new).encode(SMALL[-1]).ids
