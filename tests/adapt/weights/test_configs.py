import json

import pytest
import torch
from transformers import AutoConfig

from support.changes import apply, change_to, extended, shuffled, texts
from support.models import load_model
from tokenloom.adapt.weights.model import protected_ids
from tokenloom.errors import UserError

ONE = {"ab": (70, 71)}
CHAT = {
    "roles": {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "<turn>"},
    "stop_tokens": ("<turn>", "<tool>"),
}
LISTS = {
    "eos_token_id": [2, 30],
    "suppress_tokens": [40, 50],
    "bad_words_ids": [[40, 41], [40, 50]],
    "sequence_bias": [[[41], -3], [[50], 2.0]],
    "forced_decoder_ids": [[1, None], [2, 41]],
    "max_new_tokens": 50,
}


def read(folder, name="config.json"):
    return json.loads((folder / name).read_text())


def test_extension_changes_the_size_and_nothing_else(base, tmp_path):
    adaptable = base(
        "llama", {"torch_dtype": "float32", "rope_theta": 1e5, "rope_parameters": ...}
    )()
    apply(adaptable, extended(adaptable.tokenizer, ONE), out := tmp_path / "out")
    assert list(read(out).items()) == list((adaptable.config | {"vocab_size": 321}).items())
    assert read(out, "generation_config.json") == adaptable.generation


def test_lists_of_ids_move_and_lose_what_is_gone(base, tmp_path):
    adaptable = base("bart", generation=LISTS)()
    assert protected_ids(adaptable) == {0, 1, 2, 30, 40, 41, 50}
    tokens = texts(adaptable.tokenizer)
    change = change_to(adaptable.tokenizer, [tokens[old] for old in (41, 40, 30, 2, 1, 0)])
    written = apply(adaptable, change, out := tmp_path / "out")
    moved = {"bos_token_id": 5, "pad_token_id": 4, "decoder_start_token_id": 3}
    moved["forced_eos_token_id"] = 3
    assert read(out) == adaptable.config | moved | {"eos_token_id": 3, "vocab_size": 6}
    assert read(out, "generation_config.json") == adaptable.generation | moved | {
        "eos_token_id": [3, 2],
        "suppress_tokens": [1],
        "bad_words_ids": [[1, 0]],
        "sequence_bias": [[[0], -3]],
        "forced_decoder_ids": [[1, None], [2, 0]],
    }
    assert any("bad_words_ids" in note for note in written.notes)


def test_nested_ids_move_so_that_an_image_still_finds_its_place(base, tmp_path):
    adaptable = base("gemma3_vision")()
    change = shuffled(adaptable.tokenizer, fixed=0)
    apply(adaptable, change, tmp_path / "out")
    new = {old: index for index, old in change.kept.items()}
    ids, image = [0, 4, 3, 3, 3, 3, 5, 77], torch.randn(1, 3, 8, 8)
    before, after = load_model(tmp_path / "base"), load_model(tmp_path / "out")
    expected = before(torch.tensor([ids]), image).logits[..., list(change.kept.values())]
    torch.testing.assert_close(after(torch.tensor([[new[i] for i in ids]]), image).logits, expected)
    assert (after.config.boi_token_id, after.config.text_config.eos_token_id) == (new[4], new[2])


def test_ids_that_the_file_leaves_to_defaults_move_too(base, tmp_path):
    adaptable = base("gemma3", {"eos_token_id": ..., "bos_token_id": ...})()  # 1 and 2 by default
    change = shuffled(adaptable.tokenizer, fixed=0)
    apply(adaptable, change, tmp_path / "out")
    config = AutoConfig.from_pretrained(tmp_path / "out")
    assert (change.kept[config.eos_token_id], change.kept[config.bos_token_id]) == (1, 2)


def test_an_older_flat_config_stays_flat(base, tmp_path):
    adaptable = base("qwen2_vl")
    config = read(tmp_path / "base")
    flat = config.pop("text_config") | config
    (tmp_path / "base/config.json").write_text(json.dumps(flat))
    adaptable = adaptable()
    change = shuffled(adaptable.tokenizer, fixed=0)
    apply(adaptable, change, out := tmp_path / "out")
    loaded = load_model(out).config
    assert read(out).keys() == flat.keys()
    assert (change.kept[loaded.text_config.eos_token_id], change.kept[loaded.image_token_id]) == (
        2,
        3,
    )


@pytest.mark.parametrize("placeholder", [320, 322])
def test_a_new_token_does_not_take_the_id_of_a_placeholder(base, tmp_path, placeholder):
    adaptable = base("gemma3_vision", {"image_token_index": placeholder}, padding=1)()
    apply(
        adaptable, extended(adaptable.tokenizer, {"ab": (), "cd": (), "ef": ()}), tmp_path / "out"
    )
    assert read(tmp_path / "out")["image_token_index"] == 323


@pytest.mark.parametrize("has_file", [True, False])
def test_a_new_end_of_turn_stops_generation_beside_the_old_end(base, tmp_path, has_file):
    adaptable = base("llama", {"no_repeat_ngram_size": 3})
    if not has_file:
        (tmp_path / "base/generation_config.json").unlink()
    adaptable = adaptable()
    apply(
        adaptable,
        extended(adaptable.tokenizer, {"<turn>": (), "<tool>": ()}, **CHAT),
        tmp_path / "out",
    )
    model = load_model(tmp_path / "out")
    assert (model.config.eos_token_id, model.generation_config.eos_token_id) == (320, [320, 2, 321])
    assert model.generation_config.bos_token_id == 0
    assert has_file or model.generation_config.no_repeat_ngram_size == 3


def test_of_two_heirs_to_a_row_the_one_with_its_role_gets_the_id(base, tmp_path):
    adaptable = base("t5")()
    roles = {"pad_token": "[PAD]", "eos_token": "[END]"}
    change = change_to(adaptable.tokenizer, ["a", "[END]", "[other]", "[PAD]"], roles=roles)
    change.kept.update({1: 2, 2: 1, 3: 1})
    change.pieces.clear()
    apply(adaptable, change, out := tmp_path / "out")
    for config in read(out), read(out, "generation_config.json"):
        assert (config["decoder_start_token_id"], config["pad_token_id"]) == (3, 3)
        assert config["eos_token_id"] == 1
        assert config.get("bos_token_id") is None


def test_a_token_that_the_model_needs_cannot_go(base, tmp_path):
    adaptable = base("gemma3_vision")()
    change = change_to(
        adaptable.tokenizer, [t for t in texts(adaptable.tokenizer) if t != "<image>"]
    )
    with pytest.raises(UserError, match="image_token_index is '<image>'"):
        apply(adaptable, change, tmp_path / "out")


def test_a_pad_id_that_positions_are_counted_from_cannot_move(base, tmp_path):
    adaptable = base("roberta", {"bos_token_id": None})()
    assert protected_ids(adaptable) == {0, 1, 2}
    with pytest.raises(UserError, match="must stay 1"):
        apply(adaptable, shuffled(adaptable.tokenizer, fixed=0), tmp_path / "out")
