"""A base model without its weights: its shapes, which follow the vocabulary, and refusals."""

import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tokenloom.errors import UserError, how_to_install
from tokenloom.pretrained.config import (
    CONFIG,
    GENERATION_CONFIG,
    ConfigEntry,
    ConfigJson,
    entries,
    is_quantized,
    with_values,
    without_key,
)
from tokenloom.pretrained.tensors import pickled_files, weight_files
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel

# Those with a head over the vocabulary first.
_KINDS = (
    *("FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_IMAGE_TEXT_TO_TEXT_", "FOR_MASKED_LM_", "FOR_CAUSAL_LM_"),
    *("FOR_PRETRAINING_", ""),
)
_REMOTE_CODE_LEFT_OUT = (
    "The base's auto_map is left out, as transformers has this model itself. The folder runs with "
    "that code, as the base does without trust_remote_code."
)
TOKENIZER_ALONE = "Pass weights=false to adapt the tokenizer alone."
# Keys of models that compute with ids: ranges for images or sounds, hashes of n-grams.
_ARITHMETIC = re.compile(r"\w*(vocab|token)_offset|vocabulary_map|(ngram|unpadded)_vocab_size\w*")
# These take the highest id for the end of a text.
_ORDERED = re.compile(r"(x?clip|clipseg|groupvit|owlvit|owlv2)_text_model")
# These leave the embeddings and the head as they were, and every other tensor's shape.
_PLAIN_EMBEDDINGS = ("mxfp4", "fp8")


class Skeleton:
    """The model that a config builds on the meta device: names and shapes, but no weights."""

    def __init__(self, architecture: Any, config: ConfigJson) -> None:
        import torch
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightConverter, WeightRenaming

        # A config may ask for kernels that are not installed, or that would be downloaded.
        plain = {"attn_implementation": "eager", "experts_implementation": "eager"}
        with quietly(), torch.device("meta"):
            self.model = architecture._from_config(parse_config(config), **plain)
        self.state: dict[str, torch.Tensor] = self.model.state_dict(keep_vars=True)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self.state.items()}
        steps = get_model_conversion_mapping(self.model)
        self._renamings = [step for step in steps if isinstance(step, WeightRenaming)]
        self._converters = [step for step in steps if isinstance(step, WeightConverter)]

    def loads(self, stored_name: str) -> tuple[str | None, bool]:
        """The parameter that `from_pretrained` fills from a tensor, and whether unconverted."""
        from transformers.core_model_loading import rename_source_key

        prefix = self.model.base_model_prefix
        name, converter = rename_source_key(
            stored_name, self._renamings, self._converters, prefix, self.state
        )
        if name not in self.state and stored_name in self.state:
            return stored_name, True
        return name if name in self.state else None, converter is None

    def tied_to(self, name: str) -> list[str]:
        return [other for other, tensor in self.state.items() if tensor is self.state[name]]

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def position_origin(self) -> int | None:
        """The pad id, in a model that counts positions on from it, as RoBERTa does."""
        for name, module in self.model.named_modules():
            if "position" in name and getattr(module, "padding_idx", None) is not None:
                return module.padding_idx
        return None


def parse_config(config: ConfigJson) -> "PreTrainedConfig":
    from transformers import CONFIG_MAPPING

    kind = CONFIG_MAPPING[config["model_type"]]
    with quietly():  # a file writes infinity, which Mamba's configs hold, as an object
        return kind.from_dict(kind._decode_special_floats(copy.deepcopy(config)))


def resolve(config: ConfigJson) -> ConfigJson:
    """The config with the defaults of its class, since a file need not state its sizes and ids."""
    return parse_config(config).to_dict()


def architectures(config: ConfigJson) -> "list[type[PreTrainedModel] | None]":
    """The class that the config names, then the others that `Auto` classes would load it as.

    A name that transformers lacks gives None.
    """
    import transformers
    from transformers.models.auto import modeling_auto

    names = list(config.get("architectures") or ())[:1]
    for kind in _KINDS:
        found = getattr(modeling_auto, f"MODEL_{kind}MAPPING_NAMES").get(config["model_type"], ())
        names += [found] if isinstance(found, str) else found
    with quietly():
        return [getattr(transformers, str(name), None) for name in dict.fromkeys(names)]


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the logging and the warnings of transformers."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)


def size_entries(config: ConfigJson, rows: int) -> list[ConfigEntry]:
    """The keys that change with the vocabulary. Gemma 4's second table may be the longer one."""
    return [
        entry
        for entry in entries(config)
        if entry.is_size
        and (entry.value == rows or (entry.value > rows and entry.key.endswith("layer_input")))
    ]


def token_axes(name: str, skeleton: Skeleton, resolved: ConfigJson, rows: int) -> dict[str, int]:
    """From each parameter that is indexed by token to the axis that the ids run along.

    Neither names nor sizes would tell: a hidden size may equal that of the vocabulary.
    """
    sizes = size_entries(resolved, rows)
    lengths = {(entry.value, _other_size(entry)) for entry in sizes}
    axes = {}
    for parameter, grown in _changed_shapes(skeleton, resolved, sizes).items():
        pairs = list(zip(skeleton.shapes[parameter], grown, strict=False))
        changed = [axis for axis, (before, after) in enumerate(pairs) if before != after]
        if len(changed) != 1 or pairs[changed[0]] not in lengths:
            raise unsupported(name, f"{parameter} doesn't have exactly one row for each id")
        if not skeleton.state[parameter].is_floating_point():
            raise unsupported(name, f"{parameter} holds whole numbers by token, which have no mean")
        axes[parameter] = changed[0]
    return axes


def check_one_vocabulary(name: str, skeleton: Skeleton, resolved: ConfigJson, rows: int) -> None:
    """Refuse a second table that may well be indexed by text tokens, but has a size of its own."""
    known = size_entries(resolved, rows)
    for entry in entries(resolved):
        if entry in known or "vocab" not in entry.key or type(entry.value) is not int:
            continue
        suspect = entry.is_size or entry.value >= rows / 2
        if suspect and _changed_shapes(skeleton, resolved, [entry]):
            raise unsupported(
                name, f"it has two vocabularies, of {rows:,} and {entry.value:,} ({entry.name})"
            )


def unsupported(name: str, cause: str) -> UserError:
    return UserError(f"The weights of {name} can't be adapted: {cause}.\n{TOKENIZER_ALONE}")


def _changed_shapes(
    skeleton: Skeleton, resolved: ConfigJson, sizes: Sequence[ConfigEntry]
) -> dict[str, tuple[int, ...]]:
    config = with_values(resolved, {entry.path: _other_size(entry) for entry in sizes})
    grown = Skeleton(type(skeleton.model), config).shapes
    return {
        parameter: grown.get(parameter, ())
        for parameter, shape in skeleton.shapes.items()
        if grown.get(parameter) != shape
    }


def _other_size(entry: ConfigEntry) -> int:
    return 2 * entry.value + 1  # far off and odd, so that a model which rounds it shows itself


@dataclass(frozen=True)
class AdaptableModel:
    """A base model whose configs show that its vocabulary can be changed."""

    files: Files
    tokenizer: LoadedTokenizer
    config: ConfigJson
    """`config.json`, as it is written, but for any `auto_map`."""
    resolved: ConfigJson
    """The same with its class's defaults."""
    generation: ConfigJson | None
    skeleton: Skeleton
    axes: dict[str, int]
    """From each parameter that is indexed by token to the axis that the ids run along."""
    rows: int
    tokens: int
    """One more than the tokenizer's highest id. Rows from here on are padding."""
    notes: tuple[str, ...] = ()

    @property
    def first_control_id(self) -> int | None:
        """For Whisper, which takes every id from its end token on for a control token."""
        return self.resolved["eos_token_id"] if self.config["model_type"] == "whisper" else None


def open_model(files: Files, tokenizer: LoadedTokenizer) -> AdaptableModel:
    """Read and check a model's configs. `tokenizer` is its own."""
    stated = _read_config(files)
    config = _without_remote_code(files.name, stated)
    _check_known(files.name, config)
    if not pickled_files(files):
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
    notes = () if config == stated else (_REMOTE_CODE_LEFT_OUT,)
    model = AdaptableModel(
        files, tokenizer, config, resolved, generation, skeleton, axes, rows, tokens, notes
    )
    if (first := model.first_control_id) is not None and not first < tokens == rows:
        cause = "it gives its highest ids a meaning, and its tokenizer has no tokens for them"
        raise unsupported(files.name, cause)
    return model


def vocabulary_rows(config: ConfigJson) -> int:
    """The `vocab_size` of the language model, be it stated or its class's default."""
    return parse_config(config).get_text_config(decoder=True).vocab_size


def token_ids(tokenizer: LoadedTokenizer) -> dict[str, int]:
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
    """The `config.json` of a whole model whose embeddings aren't quantized."""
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
    methods = [entry.value for entry in entries(config) if entry.key == "quant_method"]
    if is_quantized(config) and not (methods and all(m in _PLAIN_EMBEDDINGS for m in methods)):
        raise UserError(
            f"{files.name} is quantized. Adapt the unquantized model, then quantize the result."
        )
    if not find_spec("torch"):
        raise UserError(
            f"Adapting weights needs torch: {how_to_install('adapt')}. {TOKENIZER_ALONE}"
        )
    return config


def _without_remote_code(name: str, config: ConfigJson) -> ConfigJson:
    """The config without its `auto_map`, if transformers has each class that this names."""
    import transformers

    maps = [entry for entry in entries(config) if entry.key == "auto_map" and entry.value]
    for entry in maps:
        named = entry.value.values() if isinstance(entry.value, dict) else [entry.value]
        with quietly():
            known = all(hasattr(transformers, str(each).rpartition(".")[2]) for each in named)
        if not known:
            raise UserError(
                f"{name} asks for remote code (auto_map in config.json), which is never run.\n"
                "If transformers has this model itself, delete that key in a local copy."
            )
    return without_key(config, "auto_map") if maps else config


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
