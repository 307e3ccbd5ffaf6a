"""Repair a split that cuts words at combining marks, and say what that gains and changes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer

from tokenloom.errors import UserError
from tokenloom.tokenizer.pipeline import named_splits, pipeline_of
from tokenloom.tokenizer.steps import (
    Step,
    chain,
    cuts_at_marks,
    pretokens,
    step_keeping_marks,
    unchain,
)

Texts = Mapping[str, Sequence[str]]

# A repair is worth its changed ids where it lowers the floor by a fifth.
_WORTHWHILE = 0.8
_SAMPLE_CHARACTERS = 50_000
_GROUPS_NAMED = 3
_SPACE_FIRST: Step = {
    "type": "Metaspace",
    "replacement": " ",
    "prepend_scheme": "always",
    "split": False,
}


def repaired(spec: dict[str, Any]) -> dict[str, Any]:
    """With a split that lets marks stay with their letters. Text without marks keeps its ids."""
    splits = unchain(spec["pre_tokenizer"], "pretokenizers")
    if not cuts_at_marks(splits):
        return spec
    mended = [step_keeping_marks(part) for step in splits for part in _spelt_out(step)]
    if cuts_at_marks(mended):
        raise UserError(
            r"The base's split cuts at combining marks, but not by a pattern with \p{L}+, so it "
            "can't be repaired. Leave repair_split out, or use transplant."
        )
    return spec | {"pre_tokenizer": chain(mended, "pretokenizers")}


def _spelt_out(step: Step) -> list[Step]:
    """`ByteLevel` has GPT-2's pattern built in, and puts its space before each piece it gets."""
    if step["type"] != "ByteLevel" or not step["use_regex"]:
        return [step]
    mapping = step | {"use_regex": False, "add_prefix_space": False}
    return [*[_SPACE_FIRST] * step["add_prefix_space"], *named_splits("gpt2"), mapping]


def ids_changed(
    old_spec: dict[str, Any], new_spec: dict[str, Any], texts_by_group: Texts
) -> dict[str, float]:
    """For each group, the share of its texts that the two encode differently."""
    plain = {"truncation": None, "padding": None, "post_processor": None}
    both = [Tokenizer.from_str(json.dumps(spec | plain)) for spec in (old_spec, new_spec)]
    shares = {}
    for group, texts in texts_by_group.items():
        old, new = (tokenizer.encode_batch_fast(list(texts)) for tokenizer in both)
        changed = sum(before.ids != after.ids for before, after in zip(old, new, strict=True))
        shares[group] = changed / max(len(texts), 1)
    return shares


def split_warning(spec: dict[str, Any], texts_by_group: Texts) -> str | None:
    """No vocabulary needs fewer tokens than there are pre-tokens: that is a split's floor."""
    try:
        mended = repaired(spec)
    except UserError:
        return None
    if mended is spec:
        return None
    splitters = [pipeline_of(each).splitter() for each in (spec, mended)]
    capped = []
    for group, texts in texts_by_group.items():
        sample = "\n".join(texts)[:_SAMPLE_CHARACTERS]
        now, then = (len(pretokens(splitter, sample)) for splitter in splitters)
        if then < _WORTHWHILE * now:
            name = group or "the corpus"
            capped.append((then / now, f"{now:,} tokens in {name} ({then:,} repaired)"))
    if not capped:
        return None
    floors = "; ".join(floor for _, floor in sorted(capped)[:_GROUPS_NAMED])
    return (
        "The base's split cuts words at combining marks, which caps the gain. Whatever is added, "
        f"a sample needs at least {floors}. Pass repair_split=true to lower that floor."
    )
