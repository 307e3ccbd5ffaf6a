"""What every reader gives back, and the parts that several of them build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.post_processor import build_processors
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL, Step


class Damaged(ValueError):
    """The file is of its format, but incomplete or inconsistent."""


@dataclass(frozen=True)
class Converted:
    spec: TokenizerSpec
    roles: Mapping[str, str]
    """From `eos_token` and the like to an added token."""
    templates: Mapping[str, str] = field(default_factory=dict)
    stop_ids: tuple[int, ...] = ()


def special_tokens(ids: Mapping[str, int]) -> list[AddedToken]:
    in_order = sorted(ids, key=ids.__getitem__)
    return [AddedToken.of(text, special=True).with_id(ids[text]) for text in in_order]


def byte_level_spec(model: Model, splits: Sequence[Step]) -> TokenizerSpec:
    steps = [*splits, BYTE_LEVEL]
    if tuple(splits) == named_splits("gpt2"):  # as GPT-2's own file has it
        steps = [BYTE_LEVEL.with_settings(use_regex=True)]
    return TokenizerSpec.of(model).replace(splits=steps, decoders=[BYTE_LEVEL])


def bert_normalizer(*, lowercase: bool, strip_accents: bool) -> Step:
    return Step.of(
        "BertNormalizer",
        clean_text=True,
        handle_chinese_chars=True,
        strip_accents=None if strip_accents == lowercase else strip_accents,
        lowercase=lowercase,
    )


def bert_spec(ids: Mapping[str, int], unknown: str, normalizer: Step) -> TokenizerSpec:
    model = Model.of(
        "WordPiece",
        ids,
        unk_token=unknown,
        continuing_subword_prefix="##",
        max_input_chars_per_word=100,
    )
    return TokenizerSpec.of(model).replace(
        normalizers=[normalizer],
        splits=named_splits("bert"),
        decoders=[Step.of("WordPiece", prefix="##", cleanup=True)],
    )


def wrapped(spec: TokenizerSpec, before: str | None, after: str | None) -> TokenizerSpec:
    """Have `encode` put these around a text."""
    wrapping = (before,) if before else (), (after,) if after else ()
    segments = spec.model.kind == "WordPiece"
    steps = build_processors(wrapping, spec.model.vocabulary, segments=segments)
    return spec.replace(post_processors=steps)


def numbered(tokens: Sequence[str]) -> dict[str, int]:
    ids = {token: index for index, token in enumerate(tokens)}
    if len(ids) < len(tokens):
        twice = next(token for index, token in enumerate(tokens) if ids[token] != index)
        raise Damaged(f"it has the token {twice!r} twice")
    return ids
