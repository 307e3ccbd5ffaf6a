"""What both runtimes ask of a BPE on bytes."""

from collections.abc import Mapping
from typing import Any

from tokenloom.export.verdict import TRAIN_THE_DEFAULT, Refusal, quoted
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, to_chars
from tokenloom.tokenizer.pipeline import named_splits, pipeline_of
from tokenloom.tokenizer.steps import Step

_IN_UTF8 = (*range(0xC0), *range(0xC2, 0xF5))
_DIGITS: Step = {"type": "Digits", "individual_digits": True}


def refuse_normalizer(step: Step, runtime: str) -> Refusal:
    return Refusal(
        f"{runtime} can't apply this tokenizer's {step['type']} normalizer.",
        "Train with normalizer=none.",
    )


def splits_of(spec: Mapping[str, Any], runtime: str) -> tuple[Step, ...]:
    """The steps that cut the text, which must be all that happens before bytes are mapped."""
    pipeline = pipeline_of(spec)
    if pipeline.normalizers:
        raise refuse_normalizer(pipeline.normalizers[0], runtime)
    if any(step.get("add_prefix_space") for step in pipeline.splits):
        raise Refusal(
            f"{runtime} can't put a space before the text, as add_prefix_space does.",
            "Train with a pre_tokenizer such as gpt2.",
        )
    if pipeline.unmapped_splits is None:
        raise Refusal(f"{runtime} can't split text after mapping its bytes.", TRAIN_THE_DEFAULT)
    _require_one_meaning(spec, runtime)
    return pipeline.unmapped_splits


def split_name(splits: tuple[Step, ...]) -> str | None:
    """The name of the split that has just these steps, whatever its tokenizer calls it."""
    names = ("gpt2", "llama3", "qwen2", "qwen35", "o200k", "deepseek")
    known = {name: named_splits(name) for name in names}
    known["smollm"] = (_DIGITS, *known["gpt2"])
    return next((name for name, steps in known.items() if steps == splits), None)


def missing_bytes(spec: Mapping[str, Any]) -> list[int]:
    return [byte for byte in _IN_UTF8 if CHAR_OF_BYTE[byte] not in spec["model"]["vocab"]]


def listed_bytes(values: list[int]) -> str:
    return ", ".join(f"0x{byte:02X}" for byte in values[:12]) + ", …" * (len(values) > 12)


def _require_one_meaning(spec: Mapping[str, Any], runtime: str) -> None:
    """An added Ġthe shares its id with the learned token for " the"."""
    built = {*CHAR_OF_BYTE.values(), *map("".join, spec["model"]["merges"])}
    for text in (token["content"] for token in spec["added_tokens"]):
        if text in built and to_chars(text.encode()) != text:
            raise Refusal(
                f"The added token {quoted(text)} is also how this vocabulary spells other bytes, "
                f"and in {runtime} an id has one meaning.",
                "Leave that token out, or spell it otherwise.",
            )
