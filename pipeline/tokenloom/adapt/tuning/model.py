"""Load a causal model frozen, and measure it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto as classes

from tokenloom.adapt.weights.skeleton import architectures
from tokenloom.errors import UserError
from tokenloom.tokenizer.files import Files


def causal_class(config: Mapping[str, Any]) -> Any:
    kind = config.get("model_type")
    causal = (
        classes.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind),
        classes.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(kind),
    )
    architecture = next(iter(architectures(dict(config))), None) if kind else None
    name = getattr(architecture, "__name__", kind)
    # BERT and its kin have a causal class too, which looks ahead unless it is told not to.
    looks_ahead = kind in classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
    if name not in causal or looks_ahead or config.get("is_encoder_decoder"):
        raise UserError(
            f"Tuning is for causal language models, and {name} is not one. "
            "Leave out the tune keys, and train the result on its own task."
        )
    return architecture


def load_frozen(name: str, device: torch.device) -> Any:
    files = Files(name)
    config = files.read_json("config.json") or {}
    # Only what is stored in bfloat16 is run in it: Pythia's logits, for one, drown in its rounding.
    stored = config.get("dtype") or config.get("torch_dtype")
    dtype = torch.bfloat16 if stored == "bfloat16" and _is_fast_in_bf16(device) else torch.float32
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        model = causal_class(config).from_pretrained(
            files.folder or name,
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            attn_implementation="eager",  # on a CPU and short texts, much the fastest backward pass
        )
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
    return model.eval().requires_grad_(False)


def _is_fast_in_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)  # older versions lack it
    return device.type != "cpu" or bool(capabilities().get("avx512_bf16"))


def context_length(model: Any) -> int:
    """The most tokens to give it at once."""
    return min(getattr(model.config.get_text_config(), "max_position_embeddings", 0) or 512, 512)


def token_losses(model: Any, ids: torch.Tensor) -> torch.Tensor:
    """In nats, for each token of each row but the first."""
    logits = model(input_ids=ids[:, :-1], use_cache=False).logits
    targets = ids[:, 1:]
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
    )
    return losses.view(targets.shape)


@torch.no_grad()
def total_bits(model: Any, passages: Iterable[list[int]], start: int) -> float:
    """Each passage is read afresh, after the token `start`."""
    length = context_length(model)
    nats = sum(
        token_losses(model, torch.tensor([[start, *ids[at : at + length]]], device=model.device))
        .sum()
        .item()
        for ids in passages
        for at in range(0, len(ids), length)
    )
    return nats / math.log(2)
