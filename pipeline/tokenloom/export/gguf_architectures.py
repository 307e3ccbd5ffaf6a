"""The architectures whose weights are written without llama.cpp's converter.

Tensors are named by the `gguf` package's tables. A config that asks for more than is stated here
is refused, since llama.cpp would run the model wrongly without a word.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tokenloom.export.format import Refusal
from tokenloom.pretrained.config import ConfigJson
from tokenloom.tokenizer.files import Files

USE_THE_CONVERTER = "Pass converter=DIR, a checkout of llama.cpp, to have its converter do it."
_POOLING = {"mean": 1, "cls": 2, "lasttoken": 3}
_ROOTED_MEAN = "pooling_mode_mean_sqrt_len_tokens"


@dataclass(frozen=True)
class Architecture:
    name: str
    """As llama.cpp calls it."""
    keys: dict[str, object]
    """Those under that name."""
    interleaved_heads: dict[str, int] = field(default_factory=dict)
    """The tensors whose rotary halves llama.cpp wants in pairs, each with its number of heads."""
    made_tensors: dict[str, np.ndarray] = field(default_factory=dict)
    embeds: bool = False


def plan_architecture(config: ConfigJson, files: Files) -> Architecture:
    kind = config.get("model_type", "")
    if kind not in _PLANS or "quantization_config" in config:
        what = "a quantized model" if kind in _PLANS else f"a model of the type {kind}"
        raise Refusal(
            f"By itself tokenloom writes the weights of {', '.join(_PLANS)}, and this is {what}.",
            USE_THE_CONVERTER,
        )
    try:
        return _PLANS[kind](config, files)
    except KeyError as error:
        raise Refusal(f"config.json lacks {error}.", "Save the model again.") from error


def _require(config: ConfigJson, **expected: object) -> None:
    for key, value in expected.items():
        if config.get(key) not in (None, value):
            raise Refusal(f"config.json has {key}={config[key]}.", USE_THE_CONVERTER)


def _sizes(config: ConfigJson) -> dict[str, object]:
    return {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
    }


def _decoder(config: ConfigJson, files: Files) -> Architecture:
    name = "llama" if config["model_type"] == "mistral" else config["model_type"]
    _require(config, hidden_act="silu", use_sliding_window=False)
    if name != "llama":
        _require(config, attention_bias=False)
    rope = {**config, **(config.get("rope_scaling") or {}), **(config.get("rope_parameters") or {})}
    _require(rope, partial_rotary_factor=1.0)
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads") or heads
    width = config.get("head_dim") or config["hidden_size"] // heads
    base = float(rope.get("rope_theta", 10000))
    keys = _sizes(config) | {
        "attention.head_count_kv": shared_heads,
        "attention.key_length": width,
        "attention.value_length": width,
        "attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "rope.dimension_count": width,
        "rope.freq_base": base,
    }
    if config["model_type"] == "mistral" and (window := config.get("sliding_window")):
        keys["context_length"] = min(window, config["max_position_embeddings"])  # it has no window

    made, scaling = {}, rope.get("rope_type") or rope.get("type") or "default"
    if scaling == "linear":
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": float(rope["factor"])}
    elif scaling == "llama3" and name == "llama":
        made["rope_freqs.weight"] = _llama3_slowdown(rope, base, width)
    elif scaling != "default":
        raise Refusal(f"config.json scales its positions by {scaling}.", USE_THE_CONVERTER)
    pooling = _pooling(files)
    interleaved = {"attn_q": heads, "attn_k": shared_heads} if name == "llama" else {}
    return Architecture(name, keys | pooling, interleaved, made, embeds=bool(pooling))


def _llama3_slowdown(rope: ConfigJson, base: float, width: int) -> np.ndarray:
    """What divides each frequency: the factor for long waves, and 1 for short ones."""
    wavelengths = 2 * math.pi * base ** (np.arange(0, width, 2) / width)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)


def _bert(config: ConfigJson, files: Files) -> Architecture:
    _require(config, hidden_act="gelu", position_embedding_type="absolute", is_decoder=False)
    keys = _sizes(config) | {
        "attention.layer_norm_epsilon": float(config.get("layer_norm_eps", 1e-12)),
        "attention.causal": False,
    }
    return Architecture("bert", keys | _pooling(files), embeds=True)


def _pooling(files: Files) -> dict[str, object]:
    """How a sentence-transformers model makes one vector of a text's."""
    keys: dict[str, object] = {}
    modules: list[ConfigJson] = files.read_json("modules.json") or []  # type: ignore[assignment]
    for module in modules:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            settings = files.read_json(f"{module['path']}/config.json") or {}
            modes = [k.split("_")[2] for k, on in settings.items() if "_mode_" in k and on]
            modes = modes or [settings.get("pooling_mode", "")]
            if modes not in [[mode] for mode in _POOLING] or settings.get(_ROOTED_MEAN):
                raise Refusal("llama.cpp can't pool as this model does.", "Export its base model.")
            keys["pooling_type"] = _POOLING[modes[0]]
        elif kind not in ("Transformer", "Normalize"):
            raise Refusal(
                f"llama.cpp would leave out the model's {kind} module.", USE_THE_CONVERTER
            )
    return keys


_PLANS: dict[str, Callable[[ConfigJson, Files], Architecture]] = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _decoder),
    "bert": _bert,
}
