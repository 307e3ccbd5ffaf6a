import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from support.runs import backend, file_bytes, manifest, spec
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.adapt.pruning import protected_tokens, prune_vocabulary
from tokenloom.adapt.word_ids import token_counts
from tokenloom.counts.words import Words
from tokenloom.encode import encoder
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens

TEXTS = SMALL[:3]
CHAT = [{"role": "system", "content": "A"}, {"role": "user", "content": "A"}]


def old_to_new(folder):
    return json.loads(file_bytes(folder, "id_map.json"))["old_to_new"]


def bare(model):
    described = TokenizerSpec.from_backend(Tokenizer(model))
    return LoadedTokenizer(described, described.model.size, {}, {}, None, (), "right")


def dropped_from(model, counts, number):
    base = bare(model)
    ids = base.spec.backend().get_vocab()
    protected = set().union(*protected_tokens(base, (), ()).values())
    change = prune_vocabulary(
        base, {ids[t]: n for t, n in counts.items()}, protected, base.size - number
    )
    return ids.keys() - change.tokenizer.spec.backend().get_vocab().keys()


def test_survivors_keep_their_order_their_texts_and_their_reach(adapt, each_small):
    result = adapt(
        "prune", TEXTS, base=each_small, vocab_size=600, keep=[SMALL[-1][:60]], weights=False
    )
    old, new, moved = backend(each_small), backend(result), old_to_new(result)
    assert [index for index in moved if index is not None] == list(range(len(result.tokenizer)))
    assert new.get_vocab() == {
        t: moved[i] for t, i in old.get_vocab().items() if moved[i] is not None
    }
    assert new.get_vocab_size() == 600
    assert new.encode(SMALL[-1][:60]).tokens == old.encode(SMALL[-1][:60]).tokens
    unknown, unchanged = TokenizerSpec(spec(each_small)).model.unknown_id, 0
    for word in " ".join([*SMALL[::4], "🦊"]).split():
        before, after = old.encode(word).ids, new.encode(word).ids
        if None not in (expected := [moved[index] for index in before]):
            unchanged += 1
            assert after == expected
        if unknown is not None:
            assert (moved[unknown] in after) == (unknown in before)
    assert unchanged > 500
    lost = {moved[index] for index in unreachable_ids(TokenizerSpec(spec(each_small)))}
    assert set(unreachable_ids(TokenizerSpec(spec(result)))) <= lost


def test_the_least_size_is_named_and_can_be_had(adapt, each_small):
    with pytest.raises(UserError, match=r"for the alphabet") as refused:
        adapt("prune", TEXTS, base=each_small, vocab_size=5, weights=False)
    least = int(str(refused.value).split()[-1].rstrip("."))
    result = adapt("prune", TEXTS, base=each_small, vocab_size=least, weights=False)
    old, new = backend(each_small), backend(result)
    assert new.get_vocab_size() == least
    assert new.decode(new.encode(SMALL[5]).ids) == old.decode(old.encode(SMALL[5]).ids)


def test_a_corpus_loses_nothing_while_unused_tokens_are_left(adapt, each_small):
    result = adapt("prune", TEXTS[:1], base=each_small, vocab_size=800, weights=False)
    assert backend(result).encode(TEXTS[0]).tokens == backend(each_small).encode(TEXTS[0]).tokens


def test_the_template_renders_to_the_same_tokens(adapt, train):
    base = train(["system\nuser\nassistant\n"] * 30 + SMALL[:3], vocab_size=500, chat="chatml")
    result = adapt("prune", SMALL[-3:], base=base, vocab_size=345, weights=False)
    before, after = (
        each.convert_ids_to_tokens(
            each.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True)[
                "input_ids"
            ]
        )
        for each in (base.tokenizer, result.tokenizer)
    )
    assert before == after and "system" in after


def test_padding_follows_and_so_do_ids_that_the_model_names(adapt, tmp_path):
    from support.models import load_model, logits, save_model, tiny_tokenizer

    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<late pad>"})
    tokenizer.backend_tokenizer.enable_padding(pad_id=320, pad_token="<late pad>")
    base = save_model(tmp_path / "base", "gpt2", tokenizer, eos_token_id=319)
    result = adapt("prune", SMALL[-3:], base=base, vocab_size=280)
    moved = old_to_new(result)
    assert spec(result)["padding"]["pad_id"] == moved[320] == 279
    assert json.loads(file_bytes(result, "config.json"))["eos_token_id"] == moved[319] == 278
    survivors = [old for old, new in enumerate(moved) if new is not None]
    before = logits(load_model(base), survivors[-20:])[:, survivors]
    assert logits(load_model(result.path), list(range(260, 280))).allclose(before, atol=1e-6)


def test_gpt2_loads_without_the_tokens_that_were_made_of_a_dropped_one(adapt):
    result = adapt("prune", SMALL[-3:], base="openai-community/gpt2", vocab_size=280, weights=False)
    tokenizer = result.tokenizer
    assert "Ġthe" not in tokenizer.get_vocab() and tokenizer.eos_token_id == 279
    assert tokenizer.decode(tokenizer("on the theory").input_ids) == "on the theory"


def test_bert_loses_its_unused_entries_first_and_still_wraps_a_text(adapt):
    name = "google-bert/bert-base-uncased"
    tokenizer = adapt("prune", TEXTS, base=name, vocab_size=29_500, weights=False).tokenizer
    assert not [token for token in tokenizer.get_vocab() if token.startswith("[unused")]
    encoded = tokenizer("hello", "world")
    assert tokenizer.convert_ids_to_tokens(encoded.input_ids) == [
        "[CLS]",
        "hello",
        "[SEP]",
        "world",
        "[SEP]",
    ]
    assert (tokenizer.cls_token_id, encoded.token_type_ids) == (2, [0, 0, 0, 1, 1])


def test_a_leaf_passes_its_uses_to_its_parts():
    """Once abc is gone, ab has four uses and outlasts cd."""
    vocab = {token: index for index, token in enumerate([*"abcd", "ab", "cd", "abc"])}
    model = models.BPE(vocab, [("a", "b"), ("c", "d"), ("ab", "c")])
    counts = {"abc": 2, "cd": 3, "ab": 2}
    assert [dropped_from(model, counts, n) for n in (1, 2)] == [{"abc"}, {"abc", "cd"}]


def test_a_piece_goes_by_the_tokens_that_its_loss_adds():
    """Losing abcd adds 2 × 3 tokens, and losing ba 4 × 1."""
    unigram = models.Unigram([(piece, -2.0) for piece in ["?", *"abcd", "abcd", "ba"]], 0)
    pieces = ["?", *"abcd", "##a", "##b", "##c", "##d", "abcd", "ba"]
    wordpiece = models.WordPiece({p: index for index, p in enumerate(pieces)}, unk_token="?")
    for model in (unigram, wordpiece):
        assert dropped_from(model, {"abcd": 2, "ba": 4}, 1) == {"ba"}


def test_a_piece_stays_if_one_of_its_characters_has_no_other():
    model = models.Unigram([(piece, -2.0) for piece in ["?", "a", "aé", "aa"]], 0)
    assert dropped_from(model, {"aa": 9}, 1) == {"aa"}


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_with_several_merges_for_a_token_the_one_that_is_taken_survives(seed):
    """As in vocabularies converted from tiktoken, every cut of a token into two is a merge."""
    rng, tokens = random.Random(seed), ["a", "b"]
    while len(tokens) < 20:
        if len(token := "".join(rng.choices(tokens, k=2))) < 9 and token not in tokens:
            tokens.append(token)
    merges = [
        (t[:at], t[at:]) for t in tokens for at in range(1, len(t)) if {t[:at], t[at:]} <= {*tokens}
    ]
    base = bare(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    change = prune_vocabulary(
        base, {index: rng.randint(1, 9) for index in range(20)}, {0, 1}, rng.randint(3, 18)
    )
    old, new = base.spec.backend(), change.tokenizer.spec.backend()
    for word in [*tokens, *("".join(rng.choices("ab", k=9)) for _ in range(20))]:
        if set(before := old.encode(word).tokens) <= new.get_vocab().keys():
            assert new.encode(word).tokens == before


def test_counts_stand_in_for_the_corpus_and_a_mix_steers_the_choice(adapt, count, small):
    rows = pa.table({"text": SMALL[:5] + SMALL[-5:], "language": ["en"] * 5 + ["ru"] * 5})
    keys = {"base": small("bytes"), "vocab_size": 350, "weights": False}
    counts = count(rows, base=small("bytes"), corpus={"group_by": "language"})
    direct = adapt("prune", rows, corpus={"group_by": "language"}, **keys)
    assert file_bytes(adapt("prune", counts=counts, **keys)) == file_bytes(direct)
    russian = adapt("prune", counts=counts, mix={"weights": {"en": 0, "ru": 1}}, **keys)
    tokens = [manifest(each)["groups"]["ru"]["after"]["tokens"] for each in (russian, direct)]
    assert tokens[0] < tokens[1]
    with pytest.raises(UserError, match="tokenloom count base="):
        adapt("prune", counts=counts, **keys | {"base": small("wordpiece")})


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_tokens_are_counted_as_encoding_gives_them(each_small, engine, monkeypatch):
    if engine == "native":
        monkeypatch.setattr(encoder, "SMALL_TEXT_BYTES", 0)
    described, own = TokenizerSpec(spec(each_small)), backend(each_small)
    as_bytes = to_bytes if described.maps_bytes else str.encode
    table = Counter(as_bytes(piece) for piece in pretokens(own, SMALL[20]))
    words = Words(pa.array(table, pa.large_binary()), np.array(list(table.values())))
    assert token_counts(described, words) == Counter(
        own.encode(SMALL[20], add_special_tokens=False).ids
    )
