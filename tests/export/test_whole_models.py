"""`weights=true`: llama.cpp computes what transformers does."""

import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers

import tokenloom
from support.runtimes import served
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.tokenizer.formats.gguf_file import read_keys

TEXT = "The assert statement is a convenient way to insert debugging assertions into a program."
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "initializer_range": 0.2,
}
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 16}
GROUPED = {"num_key_value_heads": 2}
MODELS = {
    "llama 3": (
        "LlamaForCausalLM",
        GROUPED | {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, **LLAMA3}},
    ),
    "llama, tied, with biases": (
        "LlamaForCausalLM",
        {
            "tie_word_embeddings": True,
            "attention_bias": True,
            "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0},
        },
    ),
    "mistral": ("MistralForCausalLM", GROUPED | {"head_dim": 16}),
    "qwen2": ("Qwen2ForCausalLM", GROUPED),
    "qwen3": ("Qwen3ForCausalLM", GROUPED | {"head_dim": 16}),
    "bert": ("BertForMaskedLM", {}),
}


@pytest.fixture(scope="module")
def save(train, tmp_path_factory):
    tokenizers = {
        recipe: train(SMALL[:5], recipe=recipe, vocab_size=400, normalizer=normalizer).path
        for recipe, normalizer in (("bert", "uncased"), ("qwen", "nfc"))
    }

    def run(name, options, dtype=torch.float32):
        folder, kind = tmp_path_factory.mktemp("model") / "model", getattr(transformers, name)
        shutil.copytree(tokenizers["bert" if "Bert" in name else "qwen"], folder)
        torch.manual_seed(0)
        model = kind(kind.config_class(vocab_size=408, **SIZES | options)).eval()
        for parameter in model.parameters():  # biases start at 0, and norms at 1
            parameter.data += 0.05 * torch.randn_like(parameter)
        model.to(dtype).save_pretrained(folder)
        return folder, model.float()

    return run


def llama_states(path, text, *options):
    with served(path, "--embeddings", "--parallel", "1", *options) as post:
        return np.array(post("/embedding", content=text)[0]["embedding"])


def cosines(one, other):
    return (one * other).sum(-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


@pytest.mark.parametrize("name", MODELS)
def test_every_state_is_that_of_transformers(name, save, export, llama_cpp):
    folder, model = save(*MODELS[name], torch.bfloat16 if name == "mistral" else torch.float32)
    path = export(folder, "gguf", weights=True).path
    ids = transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode(TEXT)
    with torch.no_grad():
        states = model.base_model(torch.tensor([ids])).last_hidden_state[0].numpy()
    assert cosines(llama_states(path, TEXT, "--pooling", "none"), states).min() > 0.999


def test_a_pruned_embedder_keeps_its_pooling(export, tmp_path, llama_cpp):
    base = "sentence-transformers/all-MiniLM-L6-v2"
    pruned = tokenloom.prune(SMALL[:20], base=base, vocab_size=3000, out=tmp_path / "pruned")
    path = export(pruned, "gguf", weights=True).path
    model = transformers.AutoModel.from_pretrained(pruned.path)
    with torch.no_grad():
        mean = model(**pruned.tokenizer(TEXT, return_tensors="pt")).last_hidden_state.mean(1)
    assert cosines(llama_states(path, TEXT), mean.numpy()).item() > 0.999


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("PhiForCausalLM", {}, "type phi"),
        ("LlamaForCausalLM", {"hidden_act": "gelu"}, "hidden_act=gelu"),
        ("LlamaForCausalLM", {"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, "yarn"),
        ("BertForTokenClassification", {}, "classifier"),
    ],
)
def test_what_would_run_wrongly_is_refused(name, options, reason, save, export):
    with pytest.raises(UserError, match=f"{reason}.*\n.*converter="):
        export(save(name, options)[0], "gguf", weights=True)


def test_keys_that_do_not_fit(train, export, tmp_path):
    folder = train(SMALL[:2], vocab_size=300)
    with pytest.raises(UserError, match="needs a model"):
        export(folder, "gguf", weights=True)
    with pytest.raises(UserError, match="holds no weights"):
        export(folder, "tiktoken", weights=True)
    with pytest.raises(UserError, match="Pass weights=true"):
        export(folder, "gguf", converter=tmp_path)


def test_a_whole_model_is_replaced_but_not_its_quantized_copy(save, export, llama_cpp):
    folder, _ = save(*MODELS["qwen2"])
    path = export(folder, "gguf", weights=True).path
    assert export(folder, "gguf", weights=True, overwrite=True).path == path
    smaller = path.with_name("smaller.gguf")
    subprocess.run(["llama-quantize", path, smaller, "Q8_0"], capture_output=True, check=True)
    with pytest.raises(UserError, match="never replaced"):
        export(folder, "gguf", out=smaller, overwrite=True)
    assert len(read_keys(smaller)["tokenizer.ggml.tokens"]) == 408


def test_a_converter_that_is_absent_or_fails(save, export, tmp_path):
    folder, _ = save("PhiForCausalLM", {})
    with pytest.raises(UserError, match=r"has no convert_hf_to_gguf\.py"):
        export(folder, "gguf", weights=True, converter=tmp_path)
    (tmp_path / "convert_hf_to_gguf.py").write_text("import absent_library")
    with pytest.raises(UserError, match=r"converter failed.*absent_library"):
        export(folder, "gguf", weights=True, converter=tmp_path)
