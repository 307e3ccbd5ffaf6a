"""What is refused from the configs alone: the weights here are an empty file."""

import json

import pytest

from support.changes import model_in
from support.models import tiny_tokenizer
from tokenloom.errors import UserError

LLAMA = {"model_type": "llama", "num_hidden_layers": 1}
BERT = {"model_type": "bert", "num_hidden_layers": 1}
MARIAN = {"model_type": "marian", "encoder_layers": 1, "decoder_layers": 1}
MLLAMA = {"model_type": "mllama", "text_config": {"num_hidden_layers": 1}}


def opened(folder, config, files=("model.safetensors",)):
    (folder / "config.json").write_text(json.dumps(config))
    for name in files:
        (folder / name).touch()
    return model_in(folder, tiny_tokenizer())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "holds no model.*weights=false"),
        (LLAMA | {"auto_map": {"AutoModel": "mine.Model"}}, "remote code"),
        ({"model_type": "homemade"}, "no 'homemade' model"),
        (LLAMA | {"architectures": ["MyLlama"]}, "no architecture.*MyLlama"),
        (LLAMA | {"architectures": ["pipeline"]}, "no architecture"),
        (LLAMA | {"quantization_config": {"quant_method": "awq"}}, "quantized"),
        (LLAMA | {"hidden_size": "wide"}, "builds no text model.*hidden_size"),
        (LLAMA | {"vocab_size": 300}, "320 ids for 300 rows"),
        ({"model_type": "vit"}, "builds no text model"),
        ({"model_type": "gemma3n"}, "ranges of ids"),
        ({"model_type": "whisper"}, "highest ids"),
        ({"model_type": "clip"}, "highest ids"),
        (MLLAMA, "exactly one row for each id"),
        (
            {
                "model_type": "encoder-decoder",
                "architectures": ["EncoderDecoderModel"],
                "encoder": BERT | {"vocab_size": 100},
                "decoder": BERT | {"is_decoder": True, "add_cross_attention": True},
            },
            "two vocabularies",
        ),
        (MARIAN | {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": 60000}, "two"),
    ],
)
def test_a_model_that_cannot_be_adapted_right_is_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=message) as caught:
        opened(tmp_path, config)
    assert len(str(caught.value).splitlines()) <= 2


@pytest.mark.parametrize(
    ("file", "message"),
    [("flax_model.msgpack", "no model.safetensors"), ("adapter_config.json", "merge_and_unload")],
)
def test_other_kinds_of_folder_are_refused(tmp_path, file, message):
    with pytest.raises(UserError, match=message):
        opened(tmp_path, LLAMA, [file])


def test_a_config_needs_neither_an_architecture_nor_its_kernels(tmp_path):
    adaptable = opened(tmp_path, LLAMA | {"_attn_implementation": "flash_attention_2"})
    assert adaptable.axes == {"model.embed_tokens.weight": 0, "lm_head.weight": 0}


def test_a_config_may_hold_infinity(tmp_path):
    limit = {"time_step_limit": [0.0, {"__float__": "Infinity"}]}
    adaptable = opened(tmp_path, {"model_type": "mamba2", "num_hidden_layers": 1} | limit)
    assert "backbone.embeddings.weight" in adaptable.axes
