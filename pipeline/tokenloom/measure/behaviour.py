"""A `tokenizer.json` with everything left out that can't change an id or a decoded text."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from tokenloom.text.byte_level import FALLBACK_TOKENS
from tokenloom.text.parts import BYTE_LEVEL, Step, unchain
from tokenloom.text.pipeline import named_splits

_TEXT_IDS = {"A": 2**32 - 2, "B": 2**32 - 1}


@dataclass(frozen=True)
class Behaviour:
    normalizer: tuple[Step, ...]
    split: tuple[Step, ...]
    options: dict[str, Any]
    """The model's type and switches."""
    entries: frozenset[tuple[int, str]]
    merges: list[tuple[str, ...]]
    scores: list[float]
    added: dict[int, dict[str, Any]]
    wrapping: tuple[str, str]
    """What the post-processor makes of a text A, and of a pair, as `101 A 102 B:1 102:1`."""
    decoder: tuple[Step, ...] | None


def behaviour_of(spec: Mapping[str, Any]) -> Behaviour:
    """`spec` is in the library's own spelling, as `Pretrained` has it."""
    model, decoder = spec["model"], spec["decoder"]
    unigram = model["type"] == "Unigram"
    return Behaviour(
        normalizer=unchain(spec["normalizer"], "normalizers"),
        split=_split(spec["pre_tokenizer"]),
        options=_options(model),
        entries=_entries(spec),
        merges=[tuple(m.split(" ") if isinstance(m, str) else m) for m in model.get("merges", ())],
        scores=[score for _, score in model["vocab"]] if unigram else [],
        added={token["id"]: token for token in spec["added_tokens"]},
        wrapping=_wrapping(spec["post_processor"]),
        # A byte-level decoder reads none of its settings. No decoder at all joins with spaces.
        decoder=decoder
        and tuple(
            BYTE_LEVEL if step["type"] == "ByteLevel" else step
            for step in unchain(decoder, "decoders")
        ),
    )


def behaviour_digest(spec: Mapping[str, Any]) -> str:
    """A SHA-256 that equivalent tokenizers share, however their files are written."""
    behaviour = behaviour_of(spec)
    # Loading and saving a file can change the last bit of a score.
    scores = [(round(part * 2**40), power) for part, power in map(math.frexp, behaviour.scores)]
    plain = vars(behaviour) | {"entries": sorted(behaviour.entries), "scores": scores}
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _split(pre_tokenizer: Step | None) -> tuple[Step, ...]:
    steps: list[Step] = []
    for step in unchain(pre_tokenizer, "pretokenizers"):
        if step["type"] != "ByteLevel":
            steps.append(step)
        elif step["add_prefix_space"]:  # put before the text, not before what its pattern cuts
            steps.append(step | {"trim_offsets": False})
        else:
            steps += [*(named_splits("gpt2") if step["use_regex"] else ()), BYTE_LEVEL]
    return tuple(steps)


def _options(model: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in model.items() if key not in ("vocab", "merges")}
    if model["type"] != "BPE":
        return options
    if model.get("unk_token") is None:
        options.pop("fuse_unk", None)
    return {key: value for key, value in options.items() if value}


def _entries(spec: Mapping[str, Any]) -> frozenset[tuple[int, str]]:
    model = spec["model"]
    if model["type"] == "Unigram":
        return frozenset(enumerate(piece for piece, _ in model["vocab"]))
    entries = {(index, spelling) for spelling, index in model["vocab"].items()}
    looks_up_words = ("ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")
    if model["type"] == "BPE" and not any(map(model.get, looks_up_words)):
        # Only a merge could lead to these, so it is all one whether the model lists them too.
        used = {*FALLBACK_TOKENS, model.get("unk_token")}
        added = ((token["id"], token["content"]) for token in spec["added_tokens"])
        entries -= {(index, text) for index, text in added if len(text) > 1 and text not in used}
    return frozenset(entries)


def _wrapping(processor: Step | None) -> tuple[str, str]:
    model = {"type": "WordLevel", "vocab": _TEXT_IDS, "unk_token": "A"}
    tokenizer = Tokenizer.from_str(json.dumps({"model": model, "post_processor": processor}))
    names = {index: name for name, index in _TEXT_IDS.items()}

    def described(first: str, second: str | None = None) -> str:
        encoding = tokenizer.encode(first, second)
        parts = zip(encoding.ids, encoding.type_ids, strict=True)
        return " ".join(f"{names.get(i, i)}{f':{kind}' if kind else ''}" for i, kind in parts)

    return described("A"), described("A", "B")
