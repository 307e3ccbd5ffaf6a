import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from support.changes import apply, extended, model_in, shuffled
from support.models import load_model, logits, tiny_model, tiny_tokenizer
from tokenloom.adapt.weights import rows
from tokenloom.adapt.weights.rows import write_rows
from tokenloom.adapt.weights.writer import verify_model
from tokenloom.errors import UserError

ONE = {"ab": (70, 71)}


def tensors(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def store(folder, **more):
    save_file(tensors(folder) | more, folder / "model.safetensors", {"format": "pt"})


def test_a_padded_matrix_does_not_shrink_and_both_untied_rows_are_set(base, tmp_path):
    adaptable = base("gpt_neox", padding=8, dtype="float16")()
    written = apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    old, new = tensors(tmp_path / "base"), tensors(tmp_path / "out")
    assert len(written.tensors) == 2
    for tensor in written.tensors:
        expected = old[tensor.name].clone()
        expected[320] = expected[[70, 71]].float().mean(0)
        assert new[tensor.name].dtype == torch.float16
        assert torch.equal(new[tensor.name], expected)


def test_a_second_table_by_token_may_be_longer_than_the_first(base, tmp_path):
    adaptable = base("gemma4", vocab_size_per_layer_input=400)()
    apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    table = load_model(tmp_path / "out").model.embed_tokens_per_layer.weight
    assert len(table) == 400
    torch.testing.assert_close(table[320], table[[70, 71]].mean(0))


def test_sizes_that_happen_to_equal_the_vocabulary_stay(base, tmp_path):
    adaptable = base("gpt2", n_embd=320, n_positions=320, n_layer=1)()
    store(tmp_path / "base", **{"transformer.h.0.attn.bias": torch.ones(1, 1, 320, 320)})
    written = apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    assert [tensor.name for tensor in written.tensors] == ["transformer.wte.weight"]
    model = load_model(tmp_path / "out")
    assert model.lm_head.weight is model.transformer.wte.weight
    assert model.transformer.wpe.weight.shape == (320, 320)


def test_a_head_that_the_named_class_ignores_changes_too(base, tmp_path):
    adaptable = base("bert", {"architectures": ["BertModel"]})()
    change = shuffled(adaptable.tokenizer, 200)
    apply(adaptable, change, tmp_path / "out")
    old, new = (tensors(tmp_path / name)["cls.predictions.bias"] for name in ("base", "out"))
    assert torch.equal(new, old[list(change.kept.values())])


def test_tied_weights_that_are_stored_twice_stay_tied(base, tmp_path):
    adaptable = base("llama")()
    copy = tensors(tmp_path / "base")["model.embed_tokens.weight"].clone()
    store(tmp_path / "base", **{"lm_head.weight": copy})
    apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    new = tensors(tmp_path / "out")
    assert torch.equal(new["lm_head.weight"], new["model.embed_tokens.weight"])


def test_a_tensor_that_may_be_by_token_and_that_no_class_loads_is_refused(base, tmp_path):
    adaptable = base("llama")()
    store(tmp_path / "base", **{"draft.head.weight": torch.ones(320, 16)})
    with pytest.raises(UserError, match=r"draft\.head\.weight \[320, 16\] may be indexed"):
        apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")


def test_weights_that_do_not_fit_their_config_are_refused(base, tmp_path):
    adaptable = base("llama", {"vocab_size": 330})()
    with pytest.raises(UserError, match=r"is \[320, 16\], not \[330, 16\]"):
        apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")


def test_an_added_token_without_a_row_gets_one(tmp_path):
    tokenizer = tiny_tokenizer()
    tiny_model("gemma3", tokenizer).save_pretrained(tmp_path / "base")
    tokenizer.add_tokens(["<soft>"], special_tokens=True)
    adaptable = model_in(tmp_path / "base", tokenizer)
    apply(adaptable, extended(adaptable.tokenizer, {"a<soft>": (70, 320)}), tmp_path / "out")
    table = tensors(tmp_path / "out")["model.embed_tokens.weight"]
    torch.testing.assert_close(table[320:], torch.stack([table[:320].mean(0), table[70]]))


def test_new_padding_loses_even_where_every_logit_is_negative(base, tmp_path):
    adaptable = base("phi")()
    store(tmp_path / "base", **{"lm_head.bias": torch.randn(320) - 100})
    written = apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out", multiple=64)
    scores = logits(load_model(tmp_path / "out"), [40, 320, 77])
    assert written.record["rows_after"] == scores.shape[1] == 384
    assert (scores[:, 321:].amax(1) < scores[:, :320].quantile(0.1, dim=1)).all()


def test_shards_without_a_table_are_copies_and_blocks_do_not_matter(base, tmp_path, monkeypatch):
    adaptable = base("qwen2", dtype="bfloat16", shard_size="12KB")()
    change = extended(
        adaptable.tokenizer, {f"new{n}": (n, n + 7, 300) for n in range(20)} | {"<x>": ()}
    )
    written = apply(adaptable, change, tmp_path / "out", multiple=8)
    old, new = contents(tmp_path / "base"), contents(tmp_path / "out")
    untouched = {name for name in old if name.endswith(".safetensors")}
    untouched -= {tensor.file for tensor in written.tensors}
    assert untouched and all(old[name] == new[name] for name in untouched)
    model = load_model(tmp_path / "out")
    assert model.dtype == torch.bfloat16
    assert json.loads(new["model.safetensors.index.json"])["metadata"] == {
        "total_parameters": model.num_parameters(),
        "total_size": 2 * model.num_parameters(),
    }
    monkeypatch.setattr(rows, "BLOCK_VALUES", 7 * 16)
    apply(adaptable, change, tmp_path / "again", multiple=8)
    assert contents(tmp_path / "again") == new


def test_only_the_files_that_still_hold_come_along(base, tmp_path):
    adaptable = base("gemma3_vision")
    stale = ["tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json", "README.md"]
    stale += ["pytorch_model.bin", "chat_template.jinja", "special_tokens_map.json"]
    needed = ["LICENSE", "preprocessor_config.json", "1_Pooling/config.json"]
    (tmp_path / "base/1_Pooling").mkdir()
    for name in stale + needed:
        (tmp_path / "base" / name).write_text("{}")
    (tmp_path / "base/modules.json").write_text('[{"path": ""}, {"path": "1_Pooling"}]')
    adaptable = adaptable()
    apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    own = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
    assert contents(tmp_path / "out").keys() == {*needed, *own, "modules.json"}


def test_write_rows_patches_the_output_and_never_the_base(base, tmp_path):
    adaptable = base("bart", dtype="bfloat16")()
    before = contents(tmp_path / "base")
    written = apply(adaptable, extended(adaptable.tokenizer, ONE), out := tmp_path / "out")
    expected = tensors(out)
    expected = {name: tensor.clone() for name, tensor in expected.items()}
    for tensor in written.tensors:
        by_token = expected[tensor.name].movedim(tensor.axis, 0)
        values = torch.randn(2, by_token.shape[1])
        by_token[[320, 9]] = values.bfloat16()
        write_rows(out, tensor, [320, 9], values.numpy())
        with pytest.raises(ValueError, match="not all finite"):
            write_rows(out, tensor, [5, 6], values.numpy() * np.nan)
    assert {tensor.axis for tensor in written.tensors} == {0, 1}
    torch.testing.assert_close(tensors(out), expected, rtol=0, atol=0)
    assert contents(tmp_path / "base") == before


def test_verification_notices_a_stale_table(base, tmp_path):
    adaptable = base("qwen2")()
    apply(adaptable, extended(adaptable.tokenizer, ONE), tmp_path / "out")
    store(tmp_path / "out", **{"lm_head.weight": torch.ones(320, 16)})
    with pytest.raises(RuntimeError, match=r"lm_head\.weight is \[320, 16\]"):
        verify_model(tmp_path / "out")
