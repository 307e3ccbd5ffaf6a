"""TRANSITION: each of these is a property of `TokenizerSpec`. This file goes with its last user."""

from typing import Any

from tokenloom.tokenizer import post_processor, steps
from tokenloom.tokenizer.spec import TokenizerSpec


def vocabulary_of(spec: Any) -> Any:
    return dict(TokenizerSpec(spec).model.vocabulary)


def maps_bytes(spec: Any) -> Any:
    return TokenizerSpec(spec).maps_bytes


def tokens_of(spec: Any) -> Any:
    return TokenizerSpec(spec).tokens


def ordinary_tokens(spec: Any) -> Any:
    return TokenizerSpec(spec).ordinary_tokens


def unknown_id(spec: Any) -> Any:
    return TokenizerSpec(spec).model.unknown_id


def spec_of(backend: Any) -> Any:
    return TokenizerSpec.from_backend(backend)


def wrapping_of(processor: Any) -> Any:
    return post_processor.wrapping_of(steps.unchain(processor, "processors"))


def merged(model: Any, left: str, right: str) -> str:
    return left + right[len(model.get("continuing_subword_prefix") or "") :]
