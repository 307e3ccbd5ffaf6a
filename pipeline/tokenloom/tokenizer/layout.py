"""How a model writes pre-tokens: the steps that follow the split, and the decoder that undoes them.

Counts know nothing of this, which is why one count serves every model.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tokenloom.errors import UserError
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, is_mapped, to_bytes, to_chars
from tokenloom.tokenizer.model import ModelKind
from tokenloom.tokenizer.pipeline import TextPipeline, named_splits
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import (
    BYTE_LEVEL,
    METASPACE,
    PREFIX_SPACE,
    Step,
    has_byte_level,
    metaspace_step,
    pretokens,
    replace_regex,
    replace_text,
    split_step,
    word_splitter,
)

# A word that began with ## would be read as the continuation of the one before it.
HASH_GUARD = split_step("#(?=#)")
# WordPiece makes one unknown token of a long word, so on bytes the split cuts those first.
LONGEST_BYTE_WORD = 128
_LENGTH_GUARD = split_step(rf"[\s\S]{{1,{LONGEST_BYTE_WORD}}}")


@dataclass(frozen=True)
class Layout:
    splits: tuple[Step, ...]
    decoders: tuple[Step, ...]
    on_bytes: bool
    byte_fallback: bool
    # What the added steps do to a counted word: write its spaces as ▁, or put ▁ before it.
    spaces: Literal["kept", "replaced", "prefixed"] = "kept"
    continuation_prefix: str = ""
    end_of_word_suffix: str = ""

    @property
    def covers_all_text(self) -> bool:
        return self.on_bytes or self.byte_fallback

    @property
    def fallback_tokens(self) -> tuple[str, ...]:
        return FALLBACK_TOKENS if self.byte_fallback else ()

    @cached_property
    def space_mark(self) -> str:
        """▁ where the decoder turns that into a space, else nothing."""
        return METASPACE if any(step.mentions_metaspace for step in self.decoders) else ""

    def bytes_of(self, token: str) -> bytes:
        """The text that a learned token spells, without the marks of its place in a word."""
        text = token.removeprefix(self.continuation_prefix) or token
        text = text.removesuffix(self.end_of_word_suffix) or text
        data = to_bytes(text) if self.on_bytes and is_mapped(text) else text.encode()
        return data.replace(METASPACE.encode(), b" ") if self.space_mark else data


AS_COUNTED = Layout((), (), on_bytes=False, byte_fallback=False)
"""The layout that leaves words as they are."""


def require_subwords(base: TokenizerSpec) -> None:
    """Refuse a base whose model can't be retrained or adapted."""
    if base.model.kind == "WordLevel":
        raise UserError("The base is a WordLevel model. Use a BPE, Unigram or WordPiece.")


def layout_of(spec: TokenizerSpec) -> Layout:
    model, on_bytes = spec.model, has_byte_level(spec.splits)
    fallback = model.byte_fallback and not on_bytes
    return Layout(
        spec.splits, spec.decoders, on_bytes, fallback, "kept", model.prefix, model.suffix
    )


def plan_layout(
    pipeline: TextPipeline,
    kind: ModelKind,
    *,
    on_bytes: bool,
    byte_fallback: bool,
    suffix: str = "",
) -> Layout:
    """The layout for a new model of this kind, which loses as little as the pipeline allows."""
    # Falling back, tokenizers would spell out a word's suffix in bytes too.
    fallback = byte_fallback and not on_bytes and kind in ("BPE", "Unigram") and not suffix
    marks_continuations = kind == "WordPiece" and not on_bytes
    splits = pipeline.splits if on_bytes else pipeline.unmapped_splits
    if splits is None:
        raise UserError(
            "The base's split works on bytes only. "
            "Use model.alphabet=bytes, or choose a pre_tokenizer too."
        )

    spaces: Literal["kept", "replaced", "prefixed"] = "kept"
    drops_spaces = not {" ", METASPACE} & set(_two_words(pipeline.normalizers, splits))
    if pipeline.split_name == "metaspace":
        spaces, splits = "replaced", (*splits, metaspace_step("never"))
    elif drops_spaces and not (marks_continuations or suffix or pipeline.maps_bytes):
        spaces, splits = "prefixed", (*splits, metaspace_step("always"))  # else words would fuse
    if marks_continuations and "##" in " ".join(pretokens(word_splitter([], splits), "##")):
        splits = (*splits, HASH_GUARD)
    two_words = _two_words(pipeline.normalizers, splits)
    if on_bytes and splits == (PREFIX_SPACE, *named_splits("gpt2")):  # as RoBERTa writes it
        splits = (BYTE_LEVEL.with_settings(add_prefix_space=True, use_regex=True),)
    elif on_bytes and not pipeline.maps_bytes:
        splits = (*splits, BYTE_LEVEL)
    if on_bytes and kind == "WordPiece":
        splits = (*splits, _LENGTH_GUARD)

    if marks_continuations and drops_spaces:
        decoders = [Step.of("WordPiece", prefix="##", cleanup=False)]
    else:
        decoders = _joining_decoders(two_words, on_bytes=on_bytes, fallback=fallback)
        if marks_continuations:  # the stock decoder would add spaces to those that the split keeps
            decoders.insert(0, replace_regex(r"\A##", ""))
    if suffix:  # the stock decoder would add spaces to those that the split keeps
        space = (to_chars(b" ") if on_bytes else " ") if drops_spaces else ""
        decoders.insert(0, replace_regex(rf"{re.escape(suffix)}\z", space))
        decoders += [replace_regex(r" \z", "")] if drops_spaces else []
    prefix = "##" if marks_continuations else ""
    return Layout(splits, tuple(decoders), on_bytes, fallback, spaces, prefix, suffix)


def _two_words(normalizers: tuple[Step, ...], splits: tuple[Step, ...]) -> str:
    """What these steps make of the text "a b", which shows how they treat spaces."""
    text = "".join(pretokens(word_splitter(normalizers, splits), "a b"))
    return to_bytes(text).decode() if has_byte_level(splits) else text


def _joining_decoders(two_words: str, *, on_bytes: bool, fallback: bool) -> list[Step]:
    """The decoder that gives "a b" back."""
    spaces = [replace_text(METASPACE, " ")] if METASPACE in two_words else []
    if on_bytes:
        decoders = [BYTE_LEVEL, *spaces]
    else:
        decoders = [*spaces, *([Step.of("ByteFallback")] if fallback else []), Step.of("Fuse")]
    if two_words.startswith((" ", METASPACE)):
        decoders.append(Step.of("Strip", content=" ", start=1, stop=0))
    return decoders
