"""Where a model's configs state the size of the vocabulary, and where they name tokens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]
KeyPath = tuple[str, ...]

_TEXT_PARTS = {
    *("text_config", "language_config", "llm_config", "thinker_config", "vlm_config"),
    *("encoder", "decoder", "text_encoder", "generator"),
}
_SIZE = re.compile(r"_?(decoder_|src_|tgt_|text_|padded_)?vocab_size(_per_layer_input)?")
_IDS = re.compile(
    r"(?!t2u_|codec_|codebook_)"  # these count speech units
    r"(\w*token_(ids?|index)|\w*(start|end|patch|newline|low_res)_id|(bos|eos|pad|unk|mask)_index"
    r"|(begin_)?suppress_tokens|(bad|force)_words_ids|forced_decoder_ids|sequence_bias)"
)


@dataclass(frozen=True)
class Entry:
    path: KeyPath
    value: Any
    of_text: bool
    """It is at the top, or in a part that describes the language model."""
    foreign: bool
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
        return not self.foreign and bool(_IDS.fullmatch(self.key))

    def ids(self) -> Iterator[int]:
        """The ids in a value that names tokens."""
        if self.key == "forced_decoder_ids":  # pairs of a position and an id
            return _integers([pair[1] for pair in self.value or ()])
        if self.key == "sequence_bias":  # pairs of ids and a bias
            return _integers([pair[0] for pair in self.value or ()])
        return _integers(self.value)


def _integers(value: Any) -> Iterator[int]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _integers(each)
    elif type(value) is int and value >= 0:
        yield value


def entries(config: Config, path: KeyPath = (), foreign: bool = False) -> Iterator[Entry]:
    of_text = _TEXT_PARTS.issuperset(path)
    foreign = foreign or (not of_text and "vocab_size" in config)
    for key, value in config.items():
        yield Entry((*path, str(key)), value, of_text, foreign)
        if isinstance(value, dict) and key not in ("label2id", "id2label", "vocabulary_map"):
            yield from entries(value, (*path, key), foreign)


def with_values(config: Config, values: dict[KeyPath, Any]) -> Config:
    """A copy. A key whose part is absent goes above it, where an older, flat config has it."""
    edited = dict(config)
    for (first, *rest), value in values.items():
        if rest and isinstance(edited.get(first), dict):
            edited[first] = with_values(edited[first], {tuple(rest): value})
        else:
            edited[rest[-1] if rest else first] = value
    return edited
