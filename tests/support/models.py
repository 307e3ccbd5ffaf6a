"""Tiny models with random weights, saved as a user's would be.

    folder = save_model(tmp_path / "base", "gemma4", padding=8)
    logits(load_model(folder), [5, 6, 7])

Each has a byte-level BPE tokenizer whose first ids are `SPECIALS`, unless it is given another.
"""

import functools
import json

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SPECIALS = ["<s>", "<pad>", "</s>", "<image>", "<boi>", "<eoi>"]
_TEXT = """The quick brown fox jumps over the lazy dog, and the dog sleeps in the international sun.
A tokenizer turns text into tokens; a model turns those tokens into other tokens, one at a time.
There is nothing that the weather, the mother or the other brother would rather do than this."""

_DECODER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 256,
}
_GROUPED = _DECODER | {"num_key_value_heads": 1, "head_dim": 8}
_BART = {"d_model": 16, "max_position_embeddings": 256} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
}
FAMILIES = {
    "llama": ("LlamaForCausalLM", _GROUPED | {"tie_word_embeddings": True}),
    "qwen2": ("Qwen2ForCausalLM", _GROUPED | {"tie_word_embeddings": False}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 256}),
    "gpt_neox": ("GPTNeoXForCausalLM", _DECODER),
    "phi": ("PhiForCausalLM", _DECODER),  # its head has a bias
    "gemma3": ("Gemma3ForCausalLM", _GROUPED),
    "gemma3_vision": ("Gemma3ForConditionalGeneration", _GROUPED),
    "gemma4": (
        "Gemma4ForCausalLM",
        _GROUPED | {"hidden_size_per_layer_input": 4, "global_head_dim": 8},
    ),
    "gemma4_multimodal": (
        "Gemma4ForConditionalGeneration",
        _GROUPED | {"hidden_size_per_layer_input": 4, "global_head_dim": 8},
    ),
    "qwen2_vl": (
        "Qwen2VLForConditionalGeneration",
        _GROUPED | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]}},
    ),
    "bert": ("BertForMaskedLM", _DECODER),
    "roberta": ("RobertaForMaskedLM", _DECODER),
    "t5": (
        "T5ForConditionalGeneration",
        {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "decoder_start_token_id": 1},
    ),
    "bart": ("BartForConditionalGeneration", _BART),
}


@functools.cache
def _tokenizer_json(size):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=SPECIALS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_TEXT], trainer)
    return tokenizer.to_str()


def tiny_tokenizer(size=320):
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_tokenizer_json(size)),
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
    )


def tiny_model(family, tokenizer, padding=0, head=None, **overrides):
    """`padding` rows have no token. `head` names another class of the family.

    `overrides` go to the config of the language model.
    """
    import torch
    import transformers

    name, options = FAMILIES[family]
    architecture, rows = getattr(transformers, head or name), len(tokenizer) + padding
    ids = {
        f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")
    }
    options = options | ids | {"vocab_size": rows}
    if family.startswith("gemma4"):
        options["vocab_size_per_layer_input"] = rows
    options |= overrides
    image = tokenizer.convert_tokens_to_ids("<image>")
    if family == "gemma3_vision":
        vision = {key: _DECODER[key] for key in list(_DECODER)[:4]}
        options = {
            "text_config": options,
            "vision_config": vision | {"image_size": 8, "patch_size": 4},
            "mm_tokens_per_image": 4,
        } | {
            f"{role}_token_index": tokenizer.convert_tokens_to_ids(f"<{role}>")
            for role in ("image", "boi", "eoi")
        }
    elif family == "gemma4_multimodal":
        options = {"text_config": options, "image_token_id": image}
    elif family == "qwen2_vl":
        vision = {"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2, "patch_size": 2}
        options = {"text_config": options, "vision_config": vision, "image_token_id": image}
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = architecture(architecture.config_class(**options))
        for key, tensor in model.state_dict().items():
            if key.endswith("bias"):  # they start as zeros, which would hide a misplaced one
                tensor.normal_(std=0.1)
    return model.eval()


def save_model(folder, family, tokenizer=None, *, dtype="float32", shard_size="1GB", **options):
    import torch

    tokenizer = tokenizer or tiny_tokenizer()
    model = tiny_model(family, tokenizer, **options).to(getattr(torch, dtype))
    model.save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)
    return folder


def load_model(folder):
    """As the class that its config names. A weight that is missing or misshapen is a failure."""
    import transformers

    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    model, report = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    return model


def logits(model, ids):
    """For one sequence, which an encoder-decoder gets on both sides."""
    import torch

    inputs = {"input_ids": torch.tensor([ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([[model.config.decoder_start_token_id, *ids]])
    with torch.no_grad():
        return model(**inputs).logits[0].float()
