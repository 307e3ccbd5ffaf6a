"""A `tokenizer.json` with everything left out that can't change an id or a decoded text."""

import hashlib
import json
import math
from dataclasses import dataclass

from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.model import Merge, Model
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL, Step

_TEXT_IDS = {"A": 2**32 - 2, "B": 2**32 - 1}


@dataclass(frozen=True)
class Behaviour:
    normalizer: tuple[Step, ...]
    split: tuple[Step, ...]
    options: dict[str, object]
    """The model's type and switches."""
    entries: frozenset[tuple[int, str]]
    merges: list[Merge]
    scores: list[float]
    added: dict[int, AddedToken]
    wrapping: tuple[str, str]
    """What the post-processor makes of a text A, and of a pair, as `101 A 102 B:1 102:1`."""
    decoder: tuple[Step, ...] | None


def behaviour_of(spec: TokenizerSpec) -> Behaviour:
    # A byte-level decoder reads none of its settings. No decoder at all joins with spaces.
    decoder = tuple(BYTE_LEVEL if step.kind == "ByteLevel" else step for step in spec.decoders)
    return Behaviour(
        normalizer=spec.normalizers,
        split=_split(spec),
        options=_options(spec.model),
        entries=_entries(spec),
        merges=spec.model.merges,
        scores=spec.model.scores,
        added={token.id: token for token in spec.added_tokens},
        wrapping=_wrapping(spec),
        decoder=decoder if spec.to_json()["decoder"] else None,
    )


def behaviour_digest(spec: TokenizerSpec) -> str:
    """A SHA-256 that equivalent tokenizers share, however their files are written."""
    behaviour = behaviour_of(spec)
    # Loading and saving a file can change the last bit of a score.
    scores = [(round(part * 2**40), power) for part, power in map(math.frexp, behaviour.scores)]
    plain = vars(behaviour) | {"entries": sorted(behaviour.entries), "scores": scores}
    text = json.dumps(plain, sort_keys=True, default=lambda view: view.to_json())
    return hashlib.sha256(text.encode()).hexdigest()


def _split(spec: TokenizerSpec) -> tuple[Step, ...]:
    steps: list[Step] = []
    for step in spec.splits:
        if step.kind != "ByteLevel":
            steps.append(step)
        elif step.add_prefix_space:  # put before the text, not before what its pattern cuts
            steps.append(step.with_settings(trim_offsets=False))
        else:
            steps += [*(named_splits("gpt2") if step.use_regex else ()), BYTE_LEVEL]
    return tuple(steps)


def _options(model: Model) -> dict[str, object]:
    options = {k: v for k, v in model.to_json().items() if k not in ("vocab", "merges")}
    if model.kind != "BPE":
        return options
    if options.get("unk_token") is None:
        options.pop("fuse_unk", None)
    return {key: value for key, value in options.items() if value}


def _entries(spec: TokenizerSpec) -> frozenset[tuple[int, str]]:
    model = spec.model
    entries = {(index, spelling) for spelling, index in model.entries}
    if model.kind == "BPE" and not (model.ignore_merges or model.prefix or model.suffix):
        # Only a merge could lead to these, so it is all one whether the model lists them too.
        used = {*FALLBACK_TOKENS, model.to_json().get("unk_token")}
        entries -= {(t.id, t.text) for t in spec.added_tokens if t.text[1:] and t.text not in used}
    return frozenset(entries)


def _wrapping(spec: TokenizerSpec) -> tuple[str, str]:
    two_words = TokenizerSpec.of(Model.of("WordLevel", _TEXT_IDS, unk_token="A"))
    tokenizer = two_words.replace(post_processors=spec.post_processors).backend()
    names = {index: name for name, index in _TEXT_IDS.items()}

    def described(first: str, second: str | None = None) -> str:
        encoding = tokenizer.encode(first, second)
        parts = zip(encoding.ids, encoding.type_ids, strict=True)
        return " ".join(f"{names.get(i, i)}{f':{kind}' if kind else ''}" for i, kind in parts)

    return described("A"), described("A", "B")
