"""The models that are refused, as far as their configs tell."""

import re
from importlib.util import find_spec

from tokenloom.adapt.weights.skeleton import architectures
from tokenloom.errors import UserError, how_to_install
from tokenloom.pretrained.config import ModelConfig, entries
from tokenloom.tokenizer.files import Files

TOKENIZER_ALONE = "Pass weights=false to adapt the tokenizer alone."
# Keys of models that compute with ids: ranges for images or sounds, hashes of n-grams.
_ARITHMETIC = re.compile(r"\w*(vocab|token)_offset|vocabulary_map|(ngram|unpadded)_vocab_size\w*")
# Whisper takes the highest ids for timestamps; the others take the highest for the end of a text.
_ORDERED = re.compile(r"whisper|(x?clip|clipseg|groupvit|owlvit|owlv2)_text_model")


def unsupported(name: str, cause: str) -> UserError:
    return UserError(f"The weights of {name} can't be adapted: {cause}.\n{TOKENIZER_ALONE}")


def read_config(files: Files) -> ModelConfig:
    """The `config.json` of a whole, unquantized model that transformers itself implements."""
    if "adapter_config.json" in files.names():
        raise UserError(
            f"{files.name} is a PEFT adapter, not a whole model. "
            "Merge it into its base with merge_and_unload(), and save that."
        )
    config = files.read_json("config.json")
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise UserError(
            f"{files.name} holds no model: it has no config.json with a model_type. "
            + TOKENIZER_ALONE
        )
    stated = {entry.key for entry in entries(config) if entry.value}
    if "auto_map" in stated:
        raise UserError(
            f"{files.name} asks for remote code (auto_map in config.json), which is never run.\n"
            "If transformers has this model itself, delete that key in a local copy."
        )
    if stated & {"quantization_config", "quantization"}:
        raise UserError(
            f"{files.name} is quantized. Adapt the unquantized model, then quantize the result."
        )
    if not find_spec("torch"):
        raise UserError(
            f"Adapting weights needs torch: {how_to_install('adapt')}. {TOKENIZER_ALONE}"
        )
    _check_known(files.name, config)
    return config


def _check_known(name: str, config: ModelConfig) -> None:
    from transformers import CONFIG_MAPPING, PreTrainedModel, __version__

    if config["model_type"] not in CONFIG_MAPPING:
        raise unsupported(name, f"transformers {__version__} has no {config['model_type']!r} model")
    first = next(iter(architectures(config)), None)
    if not (isinstance(first, type) and issubclass(first, PreTrainedModel)):
        named = config.get("architectures") or config["model_type"]
        raise unsupported(name, f"transformers {__version__} has no architecture {named}")


def check_ids_are_labels(name: str, resolved: ModelConfig) -> None:
    for entry in entries(resolved):
        if entry.value and _ARITHMETIC.fullmatch(entry.key):
            raise unsupported(name, f"it gives ranges of ids a meaning ({entry.name})")
        if entry.key == "model_type" and _ORDERED.fullmatch(str(entry.value)):
            raise unsupported(name, f"a {entry.value} model gives its highest ids a meaning")
