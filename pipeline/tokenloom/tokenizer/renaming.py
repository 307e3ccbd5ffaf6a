"""Give added tokens other texts, so that their own texts are encoded like any other."""

from collections.abc import Mapping

from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.spec import TokenizerSpec


def with_new_names(spec: TokenizerSpec, names: Mapping[str, str]) -> TokenizerSpec:
    """Every id stays. The model's own entries are renamed too, as it could reach them by itself."""
    added = [token.with_text(names.get(token.text, token.text)) for token in spec.added_tokens]
    # One character may be part of the alphabet, without which its text would be lost.
    inner = {old: new for old, new in names.items() if old[1:] and old in spec.model.vocabulary}
    model = _renamed(spec.model, inner) if inner else spec.model
    return spec.replace(model=model, added_tokens=added, post_processors=())


def _renamed(model: Model, names: Mapping[str, str]) -> Model:
    contents = model.to_json()
    if model.kind == "Unigram":
        contents["vocab"] = [[names.get(piece, piece), score] for piece, score in contents["vocab"]]
        return Model(contents)
    contents["vocab"] = {names.get(token, token): index for token, index in model.entries}
    if contents.get("unk_token") in names:
        contents["unk_token"] = names[contents["unk_token"]]
    if model.kind == "BPE":
        skipped = len(model.prefix)
        contents["merges"] = [
            [left, right]
            for left, right in contents["merges"]
            if not (left in names or right in names or left + right[skipped:] in names)
        ]
    return Model(contents)
