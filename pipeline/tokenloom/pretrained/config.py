"""A model's `config.json` and `generation_config.json`: the sizes and token ids that they state.

A model of several parts, such as a vision tower and a language model, nests one config for each.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tokenloom.tokenizer.files import Files

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"

ConfigJson = dict[str, Any]
"""The JSON of either file. Each architecture has keys of its own."""
KeyPath = tuple[str, ...]

# The nested configs that describe the model that writes text, or hold one that does.
_LANGUAGE_PARTS = (
    *("text_config", "llm_config", "language_config", "decoder"),
    *("thinker_config", "vlm_config"),
)
_ID_TABLES = ("lang_to_id", "task_to_id")
_QUANTIZATION = ("quantization_config", "quantization")
_TEXT_PARTS = {*_LANGUAGE_PARTS, "encoder", "text_encoder", "generator"}
_SIZE = re.compile(r"_?(decoder_|src_|tgt_|text_|padded_)?vocab_size(_per_layer_input)?")
_IDS = re.compile(
    r"(?!t2u_|codec_|codebook_)"  # these count speech units
    r"(\w*token_(ids?|index)|\w*(start|end|patch|newline|low_res)_id|(bos|eos|pad|unk|mask)_index"
    r"|(begin_)?suppress_tokens|(bad|force)_words_ids|forced_decoder_ids|sequence_bias)"
)


def read_model_config(files: Files) -> ConfigJson:
    """The folder's `config.json`, or an empty one."""
    return files.read_json(CONFIG) or {}


def stated_rows(config: Mapping[str, object]) -> int | None:
    """The `vocab_size` of the language model. A nested config's counts before the top level's."""
    size = _first([*_language_parts(config), config], "vocab_size")
    return size if isinstance(size, int) else None


def stated_ids(config: Mapping[str, object], key: str) -> list[int]:
    """The id or ids under a key such as `eos_token_id`. The top level's count first."""
    value = _first([config, *_language_parts(config)], key)
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, int)]


def stated_dtype(config: Mapping[str, object]) -> object:
    """The name of the type that the weights were saved in, such as `bfloat16`, or None."""
    parts = [config, *_language_parts(config)]
    return _first(parts, "dtype") or _first(parts, "torch_dtype")


def is_quantized(config: ConfigJson) -> bool:
    return any(entry.value and entry.key in _QUANTIZATION for entry in entries(config))


def sentence_pooling(files: Files) -> tuple[str, ...]:
    """The pooling modes of a sentence-transformers folder, such as `mean`. Empty for any other."""
    modules: Any = files.read_json("modules.json") or ()
    for module in modules:
        if str(module.get("type")).endswith(".Pooling") and re.fullmatch(r"\w+", module["path"]):
            config = files.read_json(f"{module['path']}/config.json") or {}
            flags = [key for key, value in config.items() if value is True and "_mode_" in key]
            modes = config.get("pooling_mode") or flags or "mean"
            names = [modes] if isinstance(modes, str) else modes
            return tuple(re.sub(r"^pooling_mode_|_tokens?$", "", name) for name in names)
    return ()


def generation_stop_ids(files: Files) -> list[int]:
    """The ids at which the folder's `generation_config.json` ends generation."""
    return stated_ids(files.read_json(GENERATION_CONFIG) or {}, "eos_token_id")


@dataclass(frozen=True)
class ConfigEntry:
    """One key of a config, at any depth, with its value."""

    path: KeyPath
    value: Any
    of_text: bool = True
    """It is at the top, or in a part that reads or writes text."""
    foreign: bool = False
    """It is in a part with a vocabulary of its own, such as an audio codec."""

    @property
    def key(self) -> str:
        return self.path[-1]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_size(self) -> bool:
        return self.of_text and type(self.value) is int and bool(_SIZE.fullmatch(self.key))

    @property
    def names_tokens(self) -> bool:
        in_table = len(self.path) > 1 and self.path[-2] in _ID_TABLES
        return not self.foreign and (in_table or bool(_IDS.fullmatch(self.key)))

    def ids(self) -> Iterator[int]:
        """The ids in a value that names tokens."""
        if self.key == "forced_decoder_ids":  # pairs of a position and an id
            return _integers([pair[1] for pair in self.value or ()])
        if self.key == "sequence_bias":  # pairs of ids and a bias
            return _integers([pair[0] for pair in self.value or ()])
        return _integers(self.value)


def entries(config: ConfigJson, path: KeyPath = (), foreign: bool = False) -> Iterator[ConfigEntry]:
    """Every key of a config and of the configs nested in it."""
    of_text = _TEXT_PARTS.issuperset(path)
    foreign = foreign or (not of_text and "vocab_size" in config)
    for key, value in config.items():
        yield ConfigEntry((*path, str(key)), value, of_text, foreign)
        if isinstance(value, dict) and key not in ("label2id", "id2label", "vocabulary_map"):
            yield from entries(value, (*path, key), foreign)


def with_values(config: ConfigJson, values: Mapping[KeyPath, object]) -> ConfigJson:
    """A copy with these values. A key whose part is absent goes above it, as in older configs."""
    edited = dict(config)
    for (first, *rest), value in values.items():
        if rest and isinstance(edited.get(first), dict):
            edited[first] = with_values(edited[first], {tuple(rest): value})
        else:
            edited[rest[-1] if rest else first] = value
    return edited


def without_key(config: ConfigJson, key: str) -> ConfigJson:
    """A copy without that key, at any depth."""
    return {
        name: without_key(value, key) if isinstance(value, dict) else value
        for name, value in config.items()
        if name != key
    }


def _language_parts(config: Mapping[str, object]) -> Iterator[Mapping[str, object]]:
    for name in _LANGUAGE_PARTS:
        if isinstance(part := config.get(name), dict):
            yield part
            yield from _language_parts(part)


def _first(configs: list[Mapping[str, object]], key: str) -> object:
    return next((each[key] for each in configs if each.get(key) is not None), None)


def _integers(value: object) -> Iterator[int]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _integers(each)
    elif type(value) is int and value >= 0:
        yield value
