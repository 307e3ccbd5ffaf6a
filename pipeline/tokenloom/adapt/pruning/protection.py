"""The tokens that pruning must keep, whatever the corpus."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tokenloom.adapt.pruning.leaves import parts_of, with_ancestors
from tokenloom.errors import UserError
from tokenloom.protocol.chat_check import written_texts
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.legacy import unknown_id, vocabulary_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.renumbering import referenced_ids
from tokenloom.tokenizer.spec import TokenizerSpec


def protection(
    base: Pretrained, keep: Sequence[str], named_by_model: Collection[int]
) -> dict[str, set[int]]:
    """The ids by their reason, each under its first."""
    spec, tokenizer, unknown = base.spec, base.spec.backend(), unknown_id(base.spec)
    added = {token["id"] for token in spec["added_tokens"]}

    def ids_of(texts: Iterable[str]) -> set[int]:
        encodings = tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return {index for encoding in encodings for index in encoding.ids}

    written = [text for t in base.templates.values() for text in written_texts(t, base.roles)]
    reasons = {
        "special and added tokens": added
        | referenced_ids(spec)
        | ({unknown} if unknown is not None else set()),
        "the alphabet": _alphabet(spec),
        "the chat template": ids_of(written),
        "the model's configs": set(named_by_model),
        # Most words stand after a space, where they have other tokens.
        "keep": ids_of([*keep, *(f" {text}" for text in keep)]),
    }
    parts = parts_of(spec) if spec["model"]["type"] == "BPE" else {}
    unclaimed, protected = set(range(base.size)), {}
    for reason, ids in reasons.items():
        protected[reason] = unclaimed & with_ancestors(ids, parts)
        unclaimed -= protected[reason]
    return protected


def check_size(size: int, before: int, protected: Mapping[str, Collection[int]]) -> None:
    if size >= before:
        raise UserError(
            f"vocab_size={size} drops nothing: the base has {before:,} tokens. Choose fewer."
        )
    if size < (least := sum(map(len, protected.values()))):
        needs = ", ".join(f"{len(ids):,} for {why}" for why, ids in protected.items() if ids)
        raise UserError(
            f"vocab_size={size} can't hold the tokens that must stay: {needs}.\n"
            f"Set vocab_size to at least {least}."
        )


def _alphabet(spec: TokenizerSpec) -> set[int]:
    """Single characters and bytes, and any piece without which some text would be unknown."""
    model, vocabulary = spec["model"], vocabulary_of(spec)
    prefix = model.get("continuing_subword_prefix") or ""
    suffix = model.get("end_of_word_suffix") or ""

    def letters(spelling: str) -> Sequence[str]:
        text = spelling.removesuffix(suffix) or spelling
        if not prefix:
            return text
        body = text.removeprefix(prefix) or text
        return [text.removesuffix(body) + body[:1], *(prefix + char for char in body[1:])]

    needed = {spelling for spelling in vocabulary if len(letters(spelling)) == 1}
    if model.get("byte_fallback"):
        needed |= vocabulary.keys() & FALLBACK_TOKENS
    elif model["type"] != "BPE":  # whose merges never meet a character that it lacks
        needed |= {piece for piece in vocabulary if not needed.issuperset(letters(piece))}
    return {vocabulary[spelling] for spelling in needed}
