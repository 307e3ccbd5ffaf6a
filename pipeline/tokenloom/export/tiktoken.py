"""A rank file, and beside it the pattern and the special tokens that tiktoken also needs."""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenloom.export.added import added_exceptions
from tokenloom.export.byte_level import listed_bytes, missing_bytes, split_name, splits_of
from tokenloom.export.merges import derive, merge_ranks, require_plain_bpe
from tokenloom.export.pattern import one_pattern
from tokenloom.export.verdict import TRAIN_THE_DEFAULT, Export, Refusal, quoted
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, to_bytes
from tokenloom.tokenizer.legacy import maps_bytes, tokens_of, wrapping_of
from tokenloom.tokenizer.loading import Pretrained

RUNTIME = "tiktoken"
_FORMAT, _VERSION = "tokenloom-tiktoken", 1
_TRY_GGUF = "Try format=gguf, which keeps the merges, or train a new vocabulary."


def files_of(target: Path) -> list[Path]:
    return [target.with_name(f"{target.name}.json"), target]


def is_ours(target: Path) -> bool:
    """A rank file has no room for a mark, so the file beside it vouches for it."""
    try:
        settings = json.loads(files_of(target)[0].read_bytes())
        return settings["format"] == _FORMAT and (
            not target.exists() or settings["sha256"] == _digest(target)
        )
    except (OSError, ValueError, LookupError, TypeError):
        return False


def plan(source: Pretrained) -> Export:
    spec = source.spec
    require_plain_bpe(spec["model"], RUNTIME)
    if not maps_bytes(spec):
        raise Refusal("tiktoken merges bytes, and this BPE merges characters.", TRAIN_THE_DEFAULT)
    splits = splits_of(spec, RUNTIME)
    pattern = one_pattern(splits)
    if missing := missing_bytes(spec):
        raise Refusal(
            f"The bytes {listed_bytes(missing)} have no token, and tiktoken crashes on them.",
            _TRY_GGUF,
        )
    exceptions = added_exceptions(source, RUNTIME, longest_first=False)
    if split_name(splits) == "smollm":  # Digits asks Rust, whose tables are newer
        exceptions.append("digits newer than Unicode 16")
    tokens = tokens_of(spec)
    pieces = {token.spelling: index for index, token in tokens.items() if token.kind == "piece"}
    _require_same_merges(pieces, spec["model"])

    added = {token["content"]: token["id"] for token in spec["added_tokens"]}
    ids = spec["model"]["vocab"] | added
    before, after = wrapping_of(spec["post_processor"])
    settings = {
        "pat_str": pattern,
        "special_tokens": added,
        "ids_before": [ids[token] for token in before],
        "ids_after": [ids[token] for token in after],
    }
    notes = []
    if before or after:
        notes.append(
            f"tiktoken doesn't add {' or '.join(before + after)} to a text. "
            "The JSON file has ids_before and ids_after for that."
        )
    if plain := [token.spelling for token in tokens.values() if token.kind == "added"]:
        notes.append(
            f"To tiktoken every added token is special, {quoted(plain[0])} too. "
            "Name those in allowed_special."
        )
    ranks = {to_bytes(spelling): index for spelling, index in pieces.items()}
    facts = [f"{len(ranks):,} ranks and {len(added):,} special tokens."]
    return Export(partial(_write, ranks, settings), len(tokens), facts, exceptions, notes)


def _require_same_merges(pieces: Mapping[str, int], model: Mapping[str, Any]) -> None:
    alphabet = set(CHAR_OF_BYTE.values())
    for spelling in pieces:
        if not spelling or not alphabet.issuperset(spelling):
            raise Refusal(f"The token {quoted(spelling)} doesn't stand for bytes.", _TRY_GGUF)
    derived = derive(pieces, merge_ranks(model))
    # tiktoken looks a whole piece up first, which is what ignore_merges does.
    if stray := derived.unmerged if model["ignore_merges"] else derived.unreachable:
        raise Refusal(
            f"tiktoken would make the token {quoted(stray[0])} where the merges don't.", _TRY_GGUF
        )
    for (first, rank), (second, next_rank) in pairwise(derived.ranks.items()):
        if next_rank < rank:
            raise Refusal(
                f"tiktoken merges in the order of the ids, but {quoted(second)} is merged before "
                f"{quoted(first)} and has a higher id.",
                _TRY_GGUF,
            )


def _write(ranks: Mapping[bytes, int], settings: Mapping[str, Any], target: Path) -> None:
    beside, _ = files_of(target)
    lines = (b"%s %d\n" % (base64.b64encode(data), rank) for data, rank in ranks.items())
    target.write_bytes(b"".join(lines))
    stored = {"format": _FORMAT, "format_version": _VERSION, "sha256": _digest(target), **settings}
    write_json(beside, stored)

    rows = map(bytes.split, target.read_bytes().splitlines())
    read = {base64.b64decode(data): int(rank) for data, rank in rows}
    if read != ranks or json.loads(beside.read_bytes()) != stored:
        raise RuntimeError(f"{target.name} doesn't read back as it was written.")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
