"""Load a causal language model with its weights frozen, and measure its loss."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel, logging
from transformers.models.auto import modeling_auto as classes

from tokenloom.adapt.weights.skeleton import architectures
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigJson, read_model_config, stated_dtype
from tokenloom.tokenizer.files import Files


def causal_class(config: ConfigJson) -> type[PreTrainedModel]:
    """The class that loads this `config.json`. Any but a causal model is refused."""
    kind = config.get("model_type")
    causal = (
        classes.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind),
        classes.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(kind),
    )
    architecture = next(iter(architectures(config)), None) if kind else None
    name = getattr(architecture, "__name__", kind)
    # BERT and its kin have a causal class too, which looks ahead unless it is told not to.
    looks_ahead = kind in classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
    if not architecture or name not in causal or looks_ahead or config.get("is_encoder_decoder"):
        raise UserError(
            f"Tuning is for causal language models, and {name} is not one. "
            "Leave out the tune keys, and train the result on its own task."
        )
    return architecture


def load_frozen(name: str, device: torch.device) -> PreTrainedModel:
    files = Files(name)
    config = read_model_config(files)
    # Only what is stored in bfloat16 is run in it: Pythia's logits, for one, drown in its rounding.
    stored = stated_dtype(config)
    dtype = torch.bfloat16 if stored == "bfloat16" and _is_fast_in_bf16(device) else torch.float32
    with no_progress_bars():
        model = causal_class(config).from_pretrained(
            files.folder or name,
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            attn_implementation="eager",  # on a CPU and short texts, much the fastest backward pass
        )
    return model.eval().requires_grad_(False)


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """Hide the bars of transformers, which would be written to a CI log too."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def context_length(model: PreTrainedModel) -> int:
    """The most tokens to give it at once."""
    return min(getattr(model.config.get_text_config(), "max_position_embeddings", 0) or 512, 512)


def token_losses(model: PreTrainedModel, ids: torch.Tensor) -> torch.Tensor:
    """The loss in nats for each token of each row but the first."""
    logits = model(input_ids=ids[:, :-1], use_cache=False).logits
    targets = ids[:, 1:]
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
    )
    return losses.view(targets.shape)


@torch.no_grad()
def total_bits(model: PreTrainedModel, passages: Iterable[list[int]], start: int) -> float:
    """The bits that the passages take. Each is read afresh, after the token `start`."""
    length = context_length(model)
    nats = sum(
        token_losses(model, torch.tensor([[start, *ids[at : at + length]]], device=model.device))
        .sum()
        .item()
        for ids in passages
        for at in range(0, len(ids), length)
    )
    return nats / math.log(2)


def _is_fast_in_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: Callable[[], Mapping[str, bool]]
    capabilities = getattr(torch.cpu, "get_capabilities", dict)  # older versions lack it
    return device.type != "cpu" or bool(capabilities().get("avx512_bf16"))
