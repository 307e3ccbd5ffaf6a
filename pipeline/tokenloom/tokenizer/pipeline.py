"""The normalizer and the split that decide what is counted."""

import json
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Self

from tokenizers import Tokenizer

from tokenloom.config.convert import convert
from tokenloom.config.files import read_config
from tokenloom.config.groups import choice_file, choices
from tokenloom.config.schema import Digits, NormalizerConfig, PreTokenizerConfig
from tokenloom.errors import UserError, suggest
from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import (
    PREFIX_SPACE,
    SINGLE_DIGITS,
    Step,
    has_byte_level,
    pretokens,
    split_step,
    unchain,
    word_splitter,
)

_NAMED_STEPS = {
    **{form.lower(): Step.of(form) for form in ("NFC", "NFD", "NFKC", "NFKD", "Nmt")},
    "lowercase": Step.of("Lowercase"),
    "strip_accents": Step.of("StripAccents"),
    "strip": Step.of("Strip", strip_left=True, strip_right=True),
}
_STOCK_SPLITS = {"bert": "BertPreTokenizer", "whitespace": "WhitespaceSplit"}
BYTE_SPLITS = ("gpt2", "llama3", "qwen2", "qwen35", "o200k", "tekken", "deepseek", "smollm")
"""The splits that other runtimes know too."""

DIGIT_PATTERNS: dict[Digits, str] = {
    "single": r"\p{N}",
    "threes_left": r"\p{N}{1,3}",
    # Exact for up to 42 digits. Without a limit, a long number would take quadratic time.
    "threes_right": r"(?:\p{N}{1,2}(?=(?:\p{N}{3}){0,13}(?!\p{N}))|\p{N}{1,3})",
}
_DIGITS_OF_A_NAMED_PATTERN = re.compile(r"(?<![^|?])\\p\{N\}(?:\+|\{1,3\})?(?![^|])")


@dataclass(frozen=True)
class TextPipeline:
    """The steps that turn text into pre-tokens, and the names that the config gave them."""

    normalizer_name: str
    normalizers: tuple[Step, ...]
    split_name: str
    splits: tuple[Step, ...]

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        normalizers, splits = (tuple(map(Step, stored[key])) for key in ("normalizers", "splits"))
        return cls(stored["normalizer_name"], normalizers, stored["split_name"], splits)

    def to_stored(self) -> Json:
        """The form that a counts folder keeps, and that names its parts for a resume."""
        return {
            "normalizer_name": self.normalizer_name,
            "normalizers": [step.to_json() for step in self.normalizers],
            "split_name": self.split_name,
            "splits": [step.to_json() for step in self.splits],
        }

    @property
    def maps_bytes(self) -> bool:
        """Whether the split also maps bytes to characters. Only a base's does; see `Layout`."""
        return has_byte_level(self.splits)

    @cached_property
    def counting_splits(self) -> tuple[Step, ...]:
        """The split to count by. A base that has none is counted by words, as it was trained."""
        if self.split_name != "base":
            return self.splits
        unsplit = len(pretokens(word_splitter(self.normalizers, self.splits), "one two three")) == 1
        if unsplit and not self.maps_bytes:
            return self.splits + named_splits("metaspace")
        return self.splits

    @property
    def unmapped_splits(self) -> tuple[Step, ...] | None:
        """The same split without a byte mapping, where there is one."""
        if not self.maps_bytes:
            return self.splits
        *earlier, last = self.splits
        if last.kind != "ByteLevel" or last.add_prefix_space:
            return None
        return (*earlier, *(named_splits("gpt2") if last.use_regex else ()))

    def counts_like(self, other: "TextPipeline") -> bool:
        """Whether the two make the same table of any text."""
        ours, theirs = (
            (each.normalizers, (each.maps_bytes and each.unmapped_splits) or each.counting_splits)
            for each in (self, other)
        )
        return ours == theirs

    def with_prefix_space(self) -> Self:
        """Give the first word a space like the others, unless it is spelt like them already."""
        splitter = word_splitter(self.normalizers, self.splits)
        one, two = ("".join(pretokens(splitter, text)) for text in ("a", "a a"))
        if two == one * 2:
            return self
        if [step.kind for step in self.splits] == ["ByteLevel"]:
            return replace(self, splits=(self.splits[0].with_settings(add_prefix_space=True),))
        return replace(self, splits=(PREFIX_SPACE, *self.splits))

    @property
    def untried_patterns(self) -> list[str]:
        """Its regular expressions, but for those of the named splits."""
        named = product(map(named_splits, choices("pre_tokenizer")), (None, *DIGIT_PATTERNS))
        known = {step.regex for splits, digits in named for step in with_digits(splits, digits)}
        steps = self.normalizers + self.splits
        return [step.regex for step in steps if step.regex and step.regex not in known]

    def splitter(self) -> Tokenizer:
        return word_splitter(self.normalizers, self.counting_splits)

    def splits_cleanly(self, left: str, right: str) -> bool:
        """Whether a cut between these two texts leaves their pre-tokens as they are."""
        splitter = self.splitter()
        return pretokens(splitter, left) + pretokens(splitter, right) == pretokens(
            splitter, left + right
        )


def build_pipeline(
    normalizer: NormalizerConfig, pre_tokenizer: PreTokenizerConfig, base: TextPipeline | None
) -> TextPipeline:
    """The pipeline that the keys describe. `base` supplies the parts that are named `base`."""
    if base is None and "base" in (normalizer.name, pre_tokenizer.name):
        raise UserError("The normalizer or pre_tokenizer is to be the base's. Name it with base=.")
    if pre_tokenizer.digits:
        _check_digits(pre_tokenizer)
    pipeline = TextPipeline(
        normalizer.name,
        base.normalizers if base and normalizer.name == "base" else _normalizers(normalizer),
        pre_tokenizer.name,
        base.splits if base and pre_tokenizer.name == "base" else _splits(pre_tokenizer),
    )
    pipeline = replace(pipeline, splits=with_digits(pipeline.splits, pre_tokenizer.digits))
    return pipeline.with_prefix_space() if pre_tokenizer.add_prefix_space else pipeline


def with_digits(splits: tuple[Step, ...], digits: Digits | None) -> tuple[Step, ...]:
    """A named split that cuts numbers so. One pattern stays one, which tiktoken needs."""
    if digits is None:
        return splits
    first, pattern = splits[0].regex or "", DIGIT_PATTERNS[digits]
    if found := _DIGITS_OF_A_NAMED_PATTERN.search(first):
        return split_step(first[: found.start()] + pattern + first[found.end() :]), *splits[1:]
    return *splits, split_step(pattern)


def _check_digits(config: PreTokenizerConfig) -> None:
    if config.name in ("base", "custom") or _splits(config) != named_splits(config.name):
        raise UserError(
            "pre_tokenizer.digits changes a named split, not a base's or your own. Choose a "
            "pre_tokenizer such as qwen35, or put the digits in pre_tokenizer.pattern."
        )
    if config.training_only and config.digits != "single":
        raise UserError(
            f"pre_tokenizer.digits={config.digits} needs a split when encoding, and this one is "
            "for training only. Use pre_tokenizer.digits=single, or another pre_tokenizer."
        )


def pipeline_of(spec: TokenizerSpec) -> TextPipeline:
    return TextPipeline("base", spec.normalizers, "base", spec.splits)


@cache
def named_normalizers(name: str) -> tuple[Step, ...]:
    return _normalizers(convert(read_config(choice_file("normalizer", name)), NormalizerConfig))


@cache
def named_splits(name: str) -> tuple[Step, ...]:
    return _splits(convert(read_config(choice_file("pre_tokenizer", name)), PreTokenizerConfig))


def byte_splits(name: str) -> tuple[Step, ...]:
    return (SINGLE_DIGITS, *named_splits("gpt2")) if name == "smollm" else named_splits(name)


def split_name(splits: tuple[Step, ...]) -> str | None:
    """Which of `BYTE_SPLITS` has just these steps, whatever its tokenizer calls it."""
    return next((name for name in BYTE_SPLITS if byte_splits(name) == splits), None)


def _normalizers(config: NormalizerConfig) -> tuple[Step, ...]:
    return tuple(step for given in config.steps for step in _normalizer_steps(given))


def _normalizer_steps(given: str | Json) -> tuple[Step, ...]:
    if isinstance(given, str):
        if given.lower() not in _NAMED_STEPS:
            raise UserError(f"normalizer.steps has no step {given}. {suggest(given, _NAMED_STEPS)}")
        return (_NAMED_STEPS[given.lower()],)
    try:
        parsed = json.loads(word_splitter([Step(given)], []).to_str())["normalizer"]
    except Exception:  # all that tokenizers raises
        parsed = None
    steps = unchain(parsed, "normalizers")
    if not steps or has_byte_level(steps):
        raise UserError(
            f"normalizer.steps can't use {given}. Write a step as tokenizer.json does, such as "
            "{type: Replace, pattern: {String: a}, content: b}."
        )
    return steps


def _splits(config: PreTokenizerConfig) -> tuple[Step, ...]:
    if config.pattern is None:
        if config.name not in _STOCK_SPLITS:
            raise UserError("pre_tokenizer.pattern is missing. Give one, or name a pre_tokenizer.")
        return (Step.of(_STOCK_SPLITS[config.name]),)
    patterns = (config.pattern,) if isinstance(config.pattern, str) else config.pattern
    for pattern in patterns:
        try:
            word_splitter([], [split_step(pattern)])
        except Exception as error:  # all that tokenizers raises
            cause = str(error).partition(" at line")[0]
            raise UserError(
                f"pre_tokenizer.pattern {pattern} is not a regular expression: {cause}."
            ) from error
    return tuple(split_step(pattern) for pattern in patterns)
