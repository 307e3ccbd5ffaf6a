"""The steps of a text pipeline: normalizers, splits, post-processors and decoders."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Self

from tokenizers import Tokenizer

from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.json_view import JsonView

METASPACE = "▁"

_MARKED_WORDS = ("தமிழ்", "किताब", "น้ำดื่ม", "re\u0301sume\u0301")
# A run of letters, or else an escape or a class, inside which nothing is to change.
_LETTERS = re.compile(r"(\\p\{L\}\+)|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


class Step(JsonView):
    """One step, never a `Sequence` of them. A setting that it lacks reads as None or False."""

    @classmethod
    def of(cls, kind: str, **settings: object) -> Self:
        return cls({"type": kind, **settings})

    @property
    def kind(self) -> str:
        """The library's name for it, such as `NFC`, `Split` or `ByteLevel`."""
        return self._json["type"]

    @property
    def settings(self) -> Mapping[str, object]:
        """Every setting by name, for messages that show how two steps differ."""
        return {name: value for name, value in self._json.items() if name != "type"}

    @property
    def regex(self) -> str | None:
        """What a `Split` or `Replace` looks for, if that is a regular expression."""
        return self._json.get("pattern", {}).get("Regex")

    @property
    def literal(self) -> str | None:
        """What a `Split` or `Replace` looks for, if that is plain text."""
        return self._json.get("pattern", {}).get("String")

    @property
    def invert(self) -> bool:
        return bool(self._json.get("invert"))

    @property
    def add_prefix_space(self) -> bool:
        return bool(self._json.get("add_prefix_space"))

    @property
    def trim_offsets(self) -> bool:
        return bool(self._json.get("trim_offsets"))

    @property
    def use_regex(self) -> bool:
        """Whether a `ByteLevel` also splits, by GPT-2's pattern."""
        return bool(self._json.get("use_regex"))

    @property
    def mentions_metaspace(self) -> bool:
        return METASPACE in str(self._json)

    def with_settings(self, **settings: object) -> Self:
        return self._with(**settings)


BYTE_LEVEL = Step.of("ByteLevel", add_prefix_space=False, trim_offsets=False, use_regex=False)
# It writes a space as a space, so all that it does is put one before a text that has none.
PREFIX_SPACE = Step.of("Metaspace", replacement=" ", prepend_scheme="always", split=False)
SINGLE_DIGITS = Step.of("Digits", individual_digits=True)


def split_step(pattern: str) -> Step:
    """Make each match of a regular expression a pre-token."""
    return Step.of("Split", pattern={"Regex": pattern}, behavior="Isolated", invert=False)


def replace_text(text: str, content: str) -> Step:
    return Step.of("Replace", pattern={"String": text}, content=content)


def replace_regex(pattern: str, content: str) -> Step:
    return Step.of("Replace", pattern={"Regex": pattern}, content=content)


def metaspace_step(prepend: str, mark: str = METASPACE) -> Step:
    """Write spaces as `mark`. `prepend` says when one also goes before a pre-token."""
    return Step.of("Metaspace", replacement=mark, prepend_scheme=prepend, split=False)


def has_byte_level(steps: Sequence[Step]) -> bool:
    return any(step.kind == "ByteLevel" for step in steps)


def adds_prefix_space(splits: Sequence[Step]) -> bool:
    return any(step == PREFIX_SPACE or step.add_prefix_space for step in splits)


def chain(steps: Sequence[Step], field: str) -> Json | None:
    """The JSON for these steps in turn. `field` is where a `Sequence` of this kind lists them."""
    if len(steps) > 1:
        return {"type": "Sequence", field: [step.to_json() for step in steps]}
    return steps[0].to_json() if steps else None


def unchain(step: Json | None, field: str) -> tuple[Step, ...]:
    """The reverse of `chain`, for sequences nested to any depth."""
    if step is None:
        return ()
    if step["type"] == "Sequence":
        return tuple(leaf for inner in step[field] for leaf in unchain(inner, field))
    return (Step(step),)


def word_splitter(normalizers: Sequence[Step], splits: Sequence[Step]) -> Tokenizer:
    """A tokenizer with these steps and no vocabulary."""
    contents = {
        "normalizer": chain(normalizers, "normalizers"),
        "pre_tokenizer": chain(splits, "pretokenizers"),
        "model": {"type": "WordLevel", "vocab": {}, "unk_token": ""},
    }
    return Tokenizer.from_str(json.dumps(contents))


def pretokens(splitter: Tokenizer, text: str) -> list[str]:
    """Normalize and split `text`."""
    if splitter.normalizer is not None:
        text = splitter.normalizer.normalize_str(text)
    if splitter.pre_tokenizer is None:
        return [text]
    return [piece for piece, _ in splitter.pre_tokenizer.pre_tokenize_str(text)]


def cuts_at_marks(splits: Sequence[Step]) -> bool:
    """Whether the split parts combining marks, such as Tamil's vowel signs, from their letters."""
    splitter = word_splitter([], splits)
    return any(len(pretokens(splitter, word)) > 1 for word in _MARKED_WORDS)


def keeping_marks(pattern: str) -> str:
    """Let the pattern's runs of letters go on through marks. Marks in emoji are cut as before."""
    return _LETTERS.sub(lambda found: r"\p{L}[\p{L}\p{M}]*" if found[1] else found[0], pattern)


def step_keeping_marks(step: Step) -> Step:
    if step.kind != "Split" or step.regex is None:
        return step
    return step.with_settings(pattern={"Regex": keeping_marks(step.regex)})
