"""Tell what kind of model a folder holds, and load it with its weights frozen."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import psutil
import torch
from transformers import PreTrainedConfig, PreTrainedModel, logging
from transformers.models.auto import modeling_auto as classes

from tokenloom.adapt.weights.model import Skeleton, architectures, parse_config, quietly
from tokenloom.errors import UserError
from tokenloom.modelling.processes import current_processes
from tokenloom.pretrained.config import (
    ConfigJson,
    is_quantized,
    read_model_config,
    sentence_pooling,
    stated_dtype,
)
from tokenloom.pretrained.tensors import pickled_files
from tokenloom.runtime.budget import format_size, machine_memory
from tokenloom.tokenizer.files import Files

Task = Literal["causal", "seq2seq", "transcriber", "embedder", "classifier", "tagger"]
"""A transcriber writes text about sounds or images. A bare encoder counts as an embedder."""
_HEADROOM = 1.25
_TOO_SMALL_TO_HALVE = 1_000_000  # parameters; such products take no time in either type


@dataclass(frozen=True)
class ModelKind:
    """What a model is for, which says how to measure it and how to tune it."""

    architecture: type[PreTrainedModel]
    task: Task
    pooling: tuple[str, ...] = ("mean",)
    """How an embedder makes one vector of a text's states."""
    reads_pairs: bool = False
    outputs: int = 0
    """The number of its labels, or the width of its vectors."""


def kind_of(files: Files) -> ModelKind:
    """The kind of model in a folder. One that can't be run on text alone is refused."""
    config = read_model_config(files)
    known = config.get("model_type") in classes.CONFIG_MAPPING_NAMES
    if not (architecture := next(iter(architectures(config)), None) if known else None):
        raise UserError(f"{files.name} holds no model that transformers implements.")
    name, parsed = architecture.__name__, parse_config(config)
    two_parts = parsed.is_encoder_decoder and architecture.can_generate()
    reads_ids = architecture.main_input_name == "input_ids"
    if two_parts and (not reads_ids or parsed.model_type == "whisper"):
        return ModelKind(architecture, "transcriber")
    if name.endswith("ForTokenClassification"):
        return ModelKind(architecture, "tagger", outputs=parsed.num_labels)
    if name.endswith("ForSequenceClassification"):
        labels = [str(label).lower() for label in parsed.id2label.values()]
        pairs = len(labels) == 1 or "entailment" in labels
        return ModelKind(architecture, "classifier", reads_pairs=pairs, outputs=len(labels))
    width = getattr(parsed.get_text_config(), "hidden_size", 0)
    if pooling := sentence_pooling(files):
        return ModelKind(architecture, "embedder", pooling, outputs=width * len(pooling))
    if two_parts:
        return ModelKind(architecture, "seq2seq")
    if _is_causal(name, config):
        return ModelKind(architecture, "causal")
    if not reads_ids or "vision_config" in config:
        raise UserError(f"{name} can't be run on text alone.")
    return ModelKind(architecture, "embedder", outputs=width)


def require_tunable(files: Files) -> None:
    """Refuse, from its configs, a model whose rows text alone can't train."""
    remedy = "Adapt it without the tune keys, and train the result on its own task."
    try:
        kind = kind_of(files)
    except UserError as error:
        raise UserError(f"{error} {remedy}") from error
    if kind.task == "transcriber":
        name = kind.architecture.__name__
        raise UserError(f"{name} reads no text, so text can't tune it. {remedy}")
    if obstacle := why_not_runnable(files.name, current_processes().device):
        raise UserError(
            f"{files.name} can't be tuned here, because {obstacle}.\n"
            "Adapt it without the tune keys; tokenloom tune can train the new rows elsewhere."
        )


def load_frozen(name: str, device: torch.device, *, halved: bool = False) -> PreTrainedModel:
    """With `halved`, it runs in bfloat16 wherever that is faster, whatever it is stored in."""
    files = Files(name)
    config, halved = read_model_config(files), halved and size_of(name)[1] > _TOO_SMALL_TO_HALVE
    with no_progress_bars(), quietly():
        model = architectures(config)[0].from_pretrained(  # type: ignore[union-attr]
            files.folder or name,
            dtype=_running_dtype(config, device, halved=halved),
            use_safetensors=not pickled_files(files),
            trust_remote_code=False,
            attn_implementation="eager",  # on a CPU and short texts, much the fastest backward pass
            **({} if device.type == "cpu" else {"device_map": device}),
        )
    return model.eval().requires_grad_(False)


def size_of(name: str) -> tuple[int, int]:
    """A model's parameters, and those of them that each token is multiplied by."""
    return _size_of(json.dumps(read_model_config(Files(name))))


@lru_cache(maxsize=4)
def _size_of(stated: str) -> tuple[int, int]:
    config = json.loads(stated)
    model = Skeleton(architectures(config)[0], config).model
    layers = (each for each in model.modules() if not isinstance(each, torch.nn.Embedding))
    used = sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
    return sum(weight.numel() for weight in model.parameters()), used


def why_not_runnable(name: str, device: torch.device) -> str | None:
    """What keeps a model from being loaded on the device, if anything does."""
    config = read_model_config(Files(name))
    if is_quantized(config):  # loading it may fetch kernels, which are remote code
        return "it is quantized"
    needed = size_of(name)[0] * _running_dtype(config, device).itemsize * _HEADROOM
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
    else:
        held = psutil.Process().memory_info().rss
        free = min(psutil.virtual_memory().available, machine_memory() - held)
    return f"it needs {format_size(needed)} of memory, more than is free" if needed > free else None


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


def parsed_config_of(name: str) -> PreTrainedConfig:
    return parse_config(read_model_config(Files(name)))


def context_length(whole: PreTrainedConfig) -> int:
    """The most tokens to give it at once."""
    config = whole.get_text_config()
    keys = ("max_position_embeddings", "max_target_positions")
    return min(next(filter(None, (getattr(config, key, 0) for key in keys)), 512), 512)


def text_encoder(model: PreTrainedModel) -> torch.nn.Module:
    """The part that turns ids into hidden states."""
    two_parts = model.config.is_encoder_decoder and model.can_generate()
    return model.get_encoder() if two_parts or hasattr(model, "decoder") else model.base_model


def _is_causal(name: str, config: ConfigJson) -> bool:
    kind = config["model_type"]
    causal = (
        classes.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind),
        classes.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(kind),
    )
    # BERT and its kin have a causal class too, which looks ahead unless it is told not to.
    looks_ahead = kind in classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
    return name in causal and not looks_ahead


def _running_dtype(config: ConfigJson, device: torch.device, halved: bool = False) -> torch.dtype:
    # Only what is stored in bfloat16 is run in it: Pythia's logits, for one, drown in its rounding.
    halved = halved or stated_dtype(config) == "bfloat16"
    return torch.bfloat16 if halved and is_fast_in_bf16(device) else torch.float32


def is_fast_in_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = getattr(torch.cpu, "get_capabilities", dict[str, bool])  # older versions lack it
    return device.type != "cpu" or bool(capabilities().get("avx512_bf16"))
