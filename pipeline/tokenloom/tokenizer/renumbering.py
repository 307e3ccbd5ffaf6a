"""Change the ids or the names of tokens in every part of a `tokenizer.json` at once."""

from collections.abc import Mapping, Sequence

from tokenloom.tokenizer.model import Model, never_chosen_score
from tokenloom.tokenizer.post_processor import rewritten, written_tokens
from tokenloom.tokenizer.spec import TokenizerSpec


def with_every_id(spec: TokenizerSpec) -> TokenizerSpec:
    """List every id in the model's vocabulary, since loading renumbers those that aren't.

    Added tokens become entries at their ids, and each unused id gets one that no text produces.
    """
    model, added = spec.model, {token.id: token.text for token in spec.added_tokens}
    taken = {index for _, index in model.entries}
    missing = {
        added.get(index, unused_name(index)): index
        for index in range(max([*taken, *added], default=-1) + 1)
        if index not in taken
    }
    worst = min([-1.0, *model.scores])
    scores = {text: never_chosen_score(text, worst) for text in missing}
    return spec.replace(model=model.with_tokens(missing, scores))


def unused_name(index: int) -> str:
    return f"<unused id {index}>"


def with_only(spec: TokenizerSpec, survivors: Sequence[int]) -> TokenizerSpec:
    """Keep these old ids, numbered in this order. Added tokens must be in the vocabulary."""
    new_id = {old: new for new, old in enumerate(survivors)}
    model = dict(spec.model.to_json())
    if spec.model.kind == "Unigram":
        model["vocab"] = [model["vocab"][old] for old in survivors]
        model["unk_id"] = new_id.get(model["unk_id"])
    else:
        model["vocab"] = kept = {t: new_id[old] for t, old in spec.model.entries if old in new_id}
    if spec.model.kind == "BPE":
        model["merges"] = [
            [left, right]
            for left, right in spec.model.merges
            if left in kept and right in kept and spec.model.merged(left, right) in kept
        ]
    added = [token.with_id(new_id[token.id]) for token in spec.added_tokens]
    return _with_references(spec.replace(model=Model(model), added_tokens=added), new_id, {})


def with_names(spec: TokenizerSpec, names: Mapping[str, str]) -> TokenizerSpec:
    """Rename tokens, from old name to new. No merge may mention them."""
    model = dict(spec.model.to_json())
    if spec.model.kind == "Unigram":
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {names.get(token, token): index for token, index in spec.model.entries}
        model["unk_token"] = names.get(model["unk_token"], model["unk_token"])
    added = [token.with_text(names.get(token.text, token.text)) for token in spec.added_tokens]
    return _with_references(spec.replace(model=Model(model), added_tokens=added), {}, names)


def referenced_ids(spec: TokenizerSpec) -> set[int]:
    """The ids that the post-processor and padding write."""
    found = {index for _, index in written_tokens(spec.post_processors)}
    return found | {spec.padding.id} if spec.padding else found


def _with_references(
    spec: TokenizerSpec, ids: Mapping[int, int], names: Mapping[str, str]
) -> TokenizerSpec:
    if saved := spec.to_json().get("padding"):
        token, index = saved["pad_token"], saved["pad_id"]
        spec = spec.with_pad_token(names.get(token, token), ids.get(index, index))
    processors = rewritten(spec.post_processors, names, lambda _, old: ids.get(old, old))
    return spec.replace(post_processors=processors)
