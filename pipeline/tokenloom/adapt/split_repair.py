"""Repair a split that cuts words at combining marks, and say what that gains and changes."""

from dataclasses import replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.corpus import Texts
from tokenloom.errors import UserError, listed
from tokenloom.tokenizer import steps
from tokenloom.tokenizer.pipeline import named_splits, pipeline_of
from tokenloom.tokenizer.spec import TokenizerSpec

# A repair is worth its changed ids where it lowers the floor by a fifth.
_WORTHWHILE = 0.8
_SAMPLE_CHARACTERS = 50_000
_GROUPS_IN_WARNING = 3
_GROUPS_IN_NOTE = 8
_WHAT_CHANGES = (
    "repair_split can change the ids of text with combining marks, as in Indic scripts, Thai, "
    "pointed Arabic and Hebrew, and decomposed accents. It changes no other text."
)


def with_repaired_split(change: Change) -> Change:
    """The change with its split repaired, or with a note that it needs no repair."""
    if (spec := repaired(change.tokenizer.spec)) is not change.tokenizer.spec:
        return replace(change, tokenizer=replace(change.tokenizer, spec=spec))
    note = "The base's split keeps marks with their letters, so it needs no repair."
    return replace(change, notes=(*change.notes, note))


def with_repair_note(change: Change, base: TokenizerSpec, texts: Texts | None) -> Change:
    """If the split was repaired, note which text gets other ids, and how much of `texts` does."""
    spec, note = change.tokenizer.spec, _WHAT_CHANGES
    if spec.has_pipeline_of(base):
        return change
    if texts is not None:
        shares = ids_changed(spec.replace(splits=base.splits), spec, texts)
        most = sorted(filter(shares.__getitem__, shares), key=shares.__getitem__, reverse=True)
        each = [f"{shares[g]:.1%} of {g}" if len(shares) > 1 else f"{shares[g]:.1%}" for g in most]
        named = listed(each, _GROUPS_IN_NOTE, rest=", and others") or "none"
        note += f" Documents measured whose ids the repair alone changes: {named}."
    return replace(change, notes=(*change.notes, note))


def repaired(spec: TokenizerSpec) -> TokenizerSpec:
    """`spec` with a split that keeps marks with their letters. Text without marks keeps its ids."""
    if not steps.cuts_at_marks(spec.splits):
        return spec
    mended = [
        steps.step_keeping_marks(part) for step in spec.splits for part in _as_plain_steps(step)
    ]
    if steps.cuts_at_marks(mended):
        raise UserError(
            r"The base's split cuts at combining marks, but not by a pattern with \p{L}+, so it "
            "can't be repaired. Leave repair_split out, or use transplant."
        )
    return spec.replace(splits=mended)


def ids_changed(
    old_spec: TokenizerSpec, new_spec: TokenizerSpec, texts_by_group: Texts
) -> dict[str, float]:
    """For each group, the share of its texts that the two encode differently."""
    both = [spec.replace(post_processors=()).backend() for spec in (old_spec, new_spec)]
    shares = {}
    for group, texts in texts_by_group.items():
        old, new = (tokenizer.encode_batch_fast(list(texts)) for tokenizer in both)
        changed = sum(before.ids != after.ids for before, after in zip(old, new, strict=True))
        shares[group] = changed / max(len(texts), 1)
    return shares


def split_warning(spec: TokenizerSpec, texts_by_group: Texts) -> str | None:
    """A warning if a repair would lower the split's floor by much, else None.

    The floor is the number of pre-tokens, since no vocabulary needs fewer tokens than that.
    """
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
        now, then = (len(steps.pretokens(splitter, sample)) for splitter in splitters)
        if then < _WORTHWHILE * now:
            name = group or "the corpus"
            capped.append((then / now, f"{now:,} tokens in {name} ({then:,} repaired)"))
    if not capped:
        return None
    floors = "; ".join(floor for _, floor in sorted(capped)[:_GROUPS_IN_WARNING])
    return (
        "The base's split cuts words at combining marks, which caps the gain. Whatever is added, "
        f"a sample needs at least {floors}. Pass repair_split=true to lower that floor."
    )


def _as_plain_steps(step: steps.Step) -> list[steps.Step]:
    """Give a `ByteLevel`'s built-in GPT-2 pattern and prefix space steps of their own."""
    if step.kind != "ByteLevel" or not step.use_regex:
        return [step]
    space = [steps.metaspace_step("always", " ")] if step.add_prefix_space else []
    mapping = step.with_settings(use_regex=False, add_prefix_space=False)
    return [*space, *named_splits("gpt2"), mapping]
