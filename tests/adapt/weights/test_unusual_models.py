"""Models that keep their weights or their ids in a way of their own."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tokenloom
from support.models import load_model, save_model, tiny_tokenizer
from support.runs import file_bytes, manifest, summary
from tokenloom import UserError
from tokenloom.pretrained.config import stated_dtype

WHISPER = "openai/whisper-tiny"


def extend(base, **keys):
    return tokenloom.extend(base=base, words=["zq"], out=base.with_name(f"{base.name}-new"), **keys)


def edit_config(folder, **values):
    config = json.loads(file_bytes(folder, "config.json"))
    (folder / "config.json").write_text(json.dumps(config | values))


def weights(folder):
    return load_file(f"{folder}/model.safetensors")


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.mark.parametrize(("family", "shards"), [("llama", 1), ("bert", 1), ("qwen2", 2)])
def test_bin_weights_give_the_model_that_safetensors_give(tmp_path, family, shards):
    safe = save_model(tmp_path / "safe", family)
    pickled = shutil.copytree(
        safe, tmp_path / "bin", ignore=shutil.ignore_patterns("*.safetensors")
    )
    state = list(load_model(safe).state_dict().items())
    names = [f"part{n}.bin" for n in range(shards)] if shards > 1 else ["pytorch_model.bin"]
    for number, name in enumerate(names):
        torch.save(dict(state[number::shards]), pickled / name)
    if shards > 1:
        places = {key: names[at % shards] for at, (key, _) in enumerate(state)}
        index = {"metadata": {}, "weight_map": places}
        (pickled / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    ours, theirs = extend(pickled), extend(safe)
    assert manifest(ours)["effect"] == manifest(theirs)["effect"] is not None
    assert len(manifest(ours)["weights"]["tensors"]) == len(manifest(theirs)["weights"]["tensors"])
    torch.testing.assert_close(*(load_model(f.path).state_dict() for f in (ours, theirs)))


def test_code_in_a_bin_file_is_never_run(tmp_path):
    base = save_model(tmp_path / "base", "llama")
    (base / "model.safetensors").unlink()
    torch.save({"weight": Payload(tmp_path / "ran")}, base / "pytorch_model.bin")
    with pytest.raises(UserError, match="holds more than tensors"):
        extend(base)
    assert not (tmp_path / "ran").exists()


def test_a_needless_auto_map_is_left_out(tmp_path):
    base = save_model(tmp_path / "base", "phi")
    edit_config(base, auto_map={"AutoModelForCausalLM": "modeling_phi.PhiForCausalLM"})
    (base / "modeling_phi.py").write_text("raise SystemExit('remote code ran')")
    result = extend(base)
    assert b"auto_map" not in file_bytes(result, "config.json") and "auto_map" in summary(result)
    assert manifest(result)["effect"] and not (result.path / "modeling_phi.py").exists()


def test_the_tables_of_an_mtp_layer_follow_the_ids(tmp_path):
    base = save_model(tmp_path / "base", "qwen2")
    twins = {
        "model.layers.2.embed_tokens.weight": "model.embed_tokens.weight",
        "model.layers.2.shared_head.head.weight": "lm_head.weight",
    }
    tensors = weights(base)
    tensors |= {name: tensors[main].clone() for name, main in twins.items()}
    save_file(tensors, base / "model.safetensors", {"format": "pt"})
    pruned = tokenloom.prune(["the dog"], base=base, vocab_size=280, out=tmp_path / "pruned")
    for after in map(weights, (extend(base), pruned)):
        for name, main in twins.items():
            assert len(after[name]) != 320 and torch.equal(after[name], after[main])


def test_gpt_oss_keeps_its_quantized_experts_byte_for_byte(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 8, "num_local_experts": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "num_experts_per_tok": 1}
    config = transformers.GptOssConfig(vocab_size=320, num_hidden_layers=1, **sizes, **heads)
    transformers.GptOssForCausalLM(config).save_pretrained(base := tmp_path / "base")
    tiny_tokenizer().save_pretrained(base)
    tensors = weights(base)
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        shape = 2, tensors.pop(name).shape[2], 1
        tensors[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.full(shape, 120, dtype=torch.uint8)
    save_file(tensors, base / "model.safetensors", {"format": "pt"})
    edit_config(base, quantization_config={"quant_method": "mxfp4"})

    result = extend(base)
    after, by_token = weights(result), ["lm_head.weight", "model.embed_tokens.weight"]
    assert (
        sorted(name for name in tensors if not torch.equal(tensors[name], after[name])) == by_token
    )
    assert sum("_blocks" in name for name in after) == 2
    assert "not measured, because it is quantized" in summary(result)
    with pytest.raises(UserError, match="can't be tuned"):
        extend(base, corpus=__file__, tune={"steps": 1}, overwrite=True)


def test_a_dtype_may_stand_in_the_text_config():
    assert stated_dtype({"text_config": {"dtype": "bfloat16"}}) == "bfloat16"


def test_whisper_s_control_ids_move_behind_the_new_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenloom.modelling.effect.MOST_TOKENS", 50)
    result = tokenloom.extend(base=WHISPER, words=["tokenloom"], out=tmp_path / "new")
    moved, new_ids = (
        json.loads(file_bytes(result, "id_map.json"))["old_to_new"],
        manifest(result)["new_ids"],
    )
    assert new_ids == list(range(50257, moved[50257])) and moved[-1] == len(result.tokenizer) - 1
    assert manifest(result)["effect"]["task"] == "transcriber"

    sound, said = torch.sin(torch.arange(32_000) ** 1.5 / 500).numpy(), []
    for name in (WHISPER, result.path):
        processor = transformers.AutoProcessor.from_pretrained(name)
        model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
        heard = processor(sound, sampling_rate=16_000, return_tensors="pt")
        ids = model.generate(**heard, language="de", return_timestamps=True, max_new_tokens=6)[0]
        said.append((ids.tolist(), processor.tokenizer.decode(ids, decode_with_timestamps=True)))
    assert said[1] == ([moved[index] for index in said[0][0]], said[0][1]) and "<|0." in said[0][1]

    keys = {"base": result, "out": tmp_path / "refused"}
    with pytest.raises(UserError, match="reads no text"):
        tokenloom.tune(["text"], **keys)
    with pytest.raises(UserError, match="pad_to_multiple_of"):
        tokenloom.extend(pad_to_multiple_of=64, **keys)
