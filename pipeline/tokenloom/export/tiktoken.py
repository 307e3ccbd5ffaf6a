"""A rank file, and beside it the pattern and the special tokens that tiktoken also needs."""

import base64
import json
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from tokenloom.export import bpe
from tokenloom.export.differences import Difference
from tokenloom.export.format import TRAIN_THE_DEFAULT, Export, ExportFormat, Refusal, quoted
from tokenloom.runtime.manifest import file_sha256, write_json
from tokenloom.tokenizer.byte_level import is_mapped, to_bytes
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.formats.patterns import pattern_of
from tokenloom.tokenizer.formats.tiktoken import SETTINGS_FORMAT, SETTINGS_VERSION, read_ranks
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pipeline import split_name
from tokenloom.tokenizer.renumbering import unused_name
from tokenloom.tokenizer.steps import Step

RUNTIME = "tiktoken"
_TRY_GGUF = "Try format=gguf, which keeps the merges, or train a new vocabulary."
_REMEDY = "Train with a named pre_tokenizer such as qwen35, or with one plainer pattern."


def is_ours(target: Path) -> bool:
    """Ask the JSON file beside it, since a rank file has no room for a mark."""
    try:
        settings = json.loads(TIKTOKEN.files_of(target)[0].read_bytes())
        return settings["format"] == SETTINGS_FORMAT and (
            not target.exists() or settings["sha256"] == file_sha256(target)
        )
    except (OSError, ValueError, LookupError, TypeError):
        return False


def plan_tiktoken(source: LoadedTokenizer, files: Files | None) -> Export:
    spec = source.spec
    bpe.require_plain_bpe(spec.model, RUNTIME)
    if not spec.maps_bytes:
        raise Refusal("tiktoken merges bytes, and this BPE merges characters.", TRAIN_THE_DEFAULT)
    splits, differences = bpe.splits_of(spec, RUNTIME)
    pattern = _one_pattern(splits)
    if missing := bpe.missing_bytes(spec):
        raise Refusal(
            f"The bytes {bpe.listed_bytes(missing)} have no token, and tiktoken crashes on them.",
            _TRY_GGUF,
        )
    differences += bpe.added_differences(source, RUNTIME, spec.added_tokens, longest_first=False)
    if split_name(splits) == "smollm":  # Digits asks Rust, whose tables are newer
        differences.append(Difference("digits newer than Unicode 16"))
    tokens = spec.tokens
    pieces = {token.spelling: index for index, token in tokens.items() if token.kind == "piece"}
    pieces = {text: index for text, index in pieces.items() if text != unused_name(index)}
    _require_same_merges(pieces, spec.model)

    added = spec.added_ids
    ids = {**spec.model.vocabulary, **added}
    before, after = spec.wrapping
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
    return Export(partial(_write, ranks, settings), len(tokens), facts, differences, notes)


def _require_same_merges(pieces: Mapping[str, int], model: Model) -> None:
    for spelling in pieces:
        if not spelling or not is_mapped(spelling):
            raise Refusal(f"The token {quoted(spelling)} doesn't stand for bytes.", _TRY_GGUF)
    derived = bpe.derive(pieces, model)
    # tiktoken looks a whole piece up first, which is what ignore_merges does.
    if stray := derived.unmerged if model.ignore_merges else derived.unreachable:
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


def _write(ranks: Mapping[bytes, int], settings: Mapping[str, object], target: Path) -> None:
    beside, _ = TIKTOKEN.files_of(target)
    lines = (b"%s %d\n" % (base64.b64encode(data), rank) for data, rank in ranks.items())
    target.write_bytes(b"".join(lines))
    stored = {
        "format": SETTINGS_FORMAT,
        "format_version": SETTINGS_VERSION,
        "sha256": file_sha256(target),
        **settings,
    }
    write_json(beside, stored)

    if read_ranks(target) != ranks or json.loads(beside.read_bytes()) != stored:
        raise RuntimeError(f"{target.name} doesn't read back as it was written.")


def _one_pattern(splits: tuple[Step, ...]) -> str:
    try:
        pattern = pattern_of(splits)
    except ValueError as error:
        raise Refusal(f"{error}.", _REMEDY) from error
    if pattern is None:
        steps = ", ".join(step.kind for step in splits)
        raise Refusal(f"tiktoken splits by one pattern, which can't stand for {steps}.", _REMEDY)
    return pattern


def _encode(path: Path, text: str) -> list[int] | None:
    if not find_spec("tiktoken"):
        return None
    from tiktoken import Encoding

    settings = json.loads(TIKTOKEN.files_of(path)[0].read_bytes())
    encoding = Encoding(
        path.name,
        pat_str=settings["pat_str"],
        special_tokens=settings["special_tokens"],
        mergeable_ranks=read_ranks(path),
    )
    return encoding.encode(text, allowed_special="all")


TIKTOKEN = ExportFormat(
    "tiktoken", RUNTIME, plan_tiktoken, is_ours, beside=(".json",), encode=_encode
)
