"""What a base model's configs tell before its weights are downloaded, and which are refused."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

from tokenloom.adapt.weights.skeleton import (
    TOKENIZER_ALONE,
    Skeleton,
    architectures,
    check_one_vocabulary,
    parse_config,
    resolve,
    token_axes,
    unsupported,
)
from tokenloom.errors import UserError, how_to_install
from tokenloom.pretrained.config import CONFIG, GENERATION_CONFIG, ConfigJson, entries
from tokenloom.pretrained.tensors import weight_files
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import Pretrained

# Keys of models that compute with ids: ranges for images or sounds, hashes of n-grams.
_ARITHMETIC = re.compile(r"\w*(vocab|token)_offset|vocabulary_map|(ngram|unpadded)_vocab_size\w*")
# Whisper takes the highest ids for timestamps; the others take the highest for the end of a text.
_ORDERED = re.compile(r"whisper|(x?clip|clipseg|groupvit|owlvit|owlv2)_text_model")


@dataclass(frozen=True)
class AdaptableModel:
    """A base model whose configs show that its vocabulary can be changed."""

    files: Files
    tokenizer: Pretrained
    config: ConfigJson
    """`config.json`, as it is written."""
    resolved: ConfigJson
    """The same with its class's defaults."""
    generation: ConfigJson | None
    skeleton: Skeleton
    axes: dict[str, int]
    """From each parameter that is indexed by token to the axis that the ids run along."""
    rows: int
    tokens: int
    """One more than the tokenizer's highest id. Rows from here on are padding."""


def open_model(files: Files, tokenizer: Pretrained) -> AdaptableModel:
    """Read and check a model's configs. `tokenizer` is its own."""
    config = _read_config(files)
    weight_files(files)
    try:
        resolved = resolve(config)
        _check_ids_are_labels(files.name, resolved)
        rows = vocabulary_rows(config)
        skeleton = Skeleton(architectures(config)[0], config)
        check_one_vocabulary(files.name, skeleton, resolved, rows)
        axes = token_axes(files.name, skeleton, resolved, rows)
    except UserError:
        raise
    except Exception as error:  # a model's own code may raise anything at a config
        cause = " ".join((str(error) or repr(error)).split())[:300].rstrip(".")
        raise unsupported(files.name, f"its config.json builds no text model ({cause})") from error
    if not axes:
        raise unsupported(files.name, "none of them is indexed by token")
    ids = token_ids(tokenizer)
    # Gemma 3 1B has no row for its image token, so an added token may lack one.
    added = tokenizer.spec.added_texts
    if (needed := max((ids[token] + 1 for token in ids.keys() - added), default=0)) > rows:
        raise unsupported(files.name, f"its tokenizer has {needed:,} ids for {rows:,} rows")
    generation = files.read_json(GENERATION_CONFIG)
    if not isinstance(generation, dict | None):
        raise UserError(f"generation_config.json of {files.name} is not a JSON object. Mend it.")
    tokens = max(ids.values()) + 1
    return AdaptableModel(
        files, tokenizer, config, resolved, generation, skeleton, axes, rows, tokens
    )


def vocabulary_rows(config: ConfigJson) -> int:
    """The `vocab_size` of the language model, be it stated or its class's default."""
    return parse_config(config).get_text_config(decoder=True).vocab_size


def token_ids(tokenizer: Pretrained) -> dict[str, int]:
    """From every token, added ones included, to its id."""
    return {**tokenizer.spec.model.vocabulary, **tokenizer.spec.added_ids}


def named_ids(model: AdaptableModel) -> set[int]:
    """The ids that the model's configs name, such as `eos_token_id`."""
    configs = (model.config, model.resolved, model.generation or {})
    naming = [entry for config in configs for entry in entries(config) if entry.names_tokens]
    return {index for entry in naming for index in entry.ids()}


def protected_ids(model: AdaptableModel) -> set[int]:
    """The tokens that the configs name, and those whose loss would move an id that must stay."""
    origin = model.skeleton.position_origin()
    below_origin = set() if origin is None else set(range(origin + 1))
    return (named_ids(model) | below_origin) & set(token_ids(model.tokenizer).values())


def _read_config(files: Files) -> ConfigJson:
    """The `config.json` of a whole, unquantized model that transformers itself implements."""
    if "adapter_config.json" in files.names():
        raise UserError(
            f"{files.name} is a PEFT adapter, not a whole model. "
            "Merge it into its base with merge_and_unload(), and save that."
        )
    config = files.read_json(CONFIG)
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


def _check_known(name: str, config: ConfigJson) -> None:
    from transformers import CONFIG_MAPPING, PreTrainedModel, __version__

    if config["model_type"] not in CONFIG_MAPPING:
        raise unsupported(name, f"transformers {__version__} has no {config['model_type']!r} model")
    first = next(iter(architectures(config)), None)
    if not (isinstance(first, type) and issubclass(first, PreTrainedModel)):
        named = config.get("architectures") or config["model_type"]
        raise unsupported(name, f"transformers {__version__} has no architecture {named}")


def _check_ids_are_labels(name: str, resolved: ConfigJson) -> None:
    for entry in entries(resolved):
        if entry.value and _ARITHMETIC.fullmatch(entry.key):
            raise unsupported(name, f"it gives ranges of ids a meaning ({entry.name})")
        if entry.key == "model_type" and _ORDERED.fullmatch(str(entry.value)):
            raise unsupported(name, f"a {entry.value} model gives its highest ids a meaning")
