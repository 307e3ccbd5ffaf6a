"""The splits that the native counter knows, as automata."""

from typing import NamedTuple

import tokenizers

from tokenloom.runtime.kernels import stored
from tokenloom.scan.automata import Automata, build_automata
from tokenloom.scan.characters import bert_classes, digits
from tokenloom.tokenizer.steps import keeping_marks

# As in conf/pre_tokenizer. These are the patterns that tests hold to `tokenizers`.
PATTERNS = {
    "gpt2": [r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"],
    "llama3": [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ],
    "qwen2": [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ],
    "qwen35": [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
        r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ],
    "o200k": [
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
        r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        r"[一-龥぀-ゟ゠-ヿ]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ],
    "metaspace": [
        r"[ ▁]?[\p{L}\p{M}]+|\p{N}|[ ▁]?[^\s▁\p{L}\p{M}\p{N}]+|[ ▁]+(?![^\s▁])|[\r\n]+|\t+"
        r"|[\s▁]"
    ],
}


class Split(NamedTuple):
    stages: list[Automata]  # each cuts the pieces of the one before
    dropped: str  # characters that come out as pieces of their own, and aren't words


def load_split(name: str) -> Split:
    """`name` is as `TextPipeline.known_names` gives it."""
    rest = name.removeprefix("digits+")
    split = _build_split(rest, tokenizers.__version__)
    if rest == name:
        return split
    return Split([_build_digits(tokenizers.__version__), *split.stages], split.dropped)


@stored
def _build_split(name: str, _tokenizers_version: str) -> Split:
    if name == "bert":
        dropped, apart = bert_classes()
        return Split([_setting_apart(dropped + apart)], dropped)
    plain = name.removesuffix("+marks")
    patterns = PATTERNS[name] if plain == name else map(keeping_marks, PATTERNS[plain])
    return Split([build_automata(pattern) for pattern in patterns], dropped="")


@stored
def _build_digits(_tokenizers_version: str) -> Automata:
    return _setting_apart(digits())


def _setting_apart(characters: str) -> Automata:
    listed = "".join(rf"\x{{{ord(character):x}}}" for character in characters)
    return build_automata(f"[{listed}]")
