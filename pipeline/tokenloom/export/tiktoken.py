"""A rank file, and beside it the pattern and the special tokens that tiktoken also needs."""

import base64
import json
import re
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

from tokenloom.export import bpe
from tokenloom.export.format import TRAIN_THE_DEFAULT, Export, ExportFormat, Refusal, quoted
from tokenloom.runtime.manifest import file_sha256, write_json
from tokenloom.tokenizer.byte_level import is_mapped, to_bytes
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.steps import Step, split_step

RUNTIME = "tiktoken"
_FORMAT, _VERSION = "tokenloom-tiktoken", 1
_TRY_GGUF = "Try format=gguf, which keeps the merges, or train a new vocabulary."


_REMEDY = "Train with a named pre_tokenizer such as qwen35, or with one plainer pattern."

# In the patterns that stand for several splits, each part keeps to what the earlier splits left.
_CJK = "一-龥぀-ゟ゠-ヿ"
_JOINED = {
    "smollm": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+",
    "deepseek": "|".join(
        [
            r"\p{N}{1,3}",
            r"[CJK&&[^\p{L}\p{P}\p{S}]]?[CJK&&[\p{L}\p{M}]]+",
            r"[CJK&&[\p{P}\p{S}]]+",
            r"(?:[CJK&&[^\p{L}\p{M}\p{P}\p{S}]](?![CJK&&[\p{L}\p{M}]]))+",
            r"[!-/:-@\[-`{-~][A-Za-z]+",
            r"[^\r\n\p{L}\p{P}\p{S}\p{N}CJK]?[\p{L}\p{M}&&[^CJK]]+",
            r" ?[\p{P}\p{S}&&[^CJK]]+[\r\n]*",
            r"\s*[\r\n]+|\s+(?![^\s\p{N}CJK])|\s+",
            r"(?:[^\s\p{L}\p{M}\p{P}\p{S}\p{N}CJK](?![\p{L}\p{M}&&[^CJK]]))+",
        ]
    ).replace("CJK", _CJK),
}

# The syntax that Oniguruma and tiktoken's fancy-regex read alike. They differ on ^, $, \w, \b, \h,
# flags, POSIX classes and {1,3}+, among others.
_ESCAPE = r"\\[pP]\{[LMNPSZC][a-z]?\}|\\[sSdDrntf]|\\[-!-,./:;=?@\[-^{-~]"
_CHARACTER = rf"{_ESCAPE}|\[\^?(?:{_ESCAPE}|(?!--|~~|&&)[^\[\]\\])+\]|[^\\\[\](){{}}|*+?^$]"
_CONTRACTIONS = "|".join(map(re.escape, ["(?i:'s|'t|'re|'ve|'m|'ll|'d)", "(?i:[sdmt]|ll|ve|re)"]))
_PART = re.compile(
    rf"(?P<behind>\(\?<[=!](?:{_CHARACTER})\))|(?P<ahead>\(\?[=!])"
    rf"|(?P<text>{_CONTRACTIONS}|{_CHARACTER})"
    r"|\(\?:|\((?!\?)|[)|]|(?<!\()(?:[*+?][+?]?|\{\d{1,3}(?:,\d{0,3})?\})(?![*+?{])"
)


def is_ours(target: Path) -> bool:
    """Ask the JSON file beside it, since a rank file has no room for a mark."""
    try:
        settings = json.loads(TIKTOKEN.files_of(target)[0].read_bytes())
        return settings["format"] == _FORMAT and (
            not target.exists() or settings["sha256"] == file_sha256(target)
        )
    except (OSError, ValueError, LookupError, TypeError):
        return False


def plan_tiktoken(source: LoadedTokenizer, files: Files | None) -> Export:
    spec = source.spec
    bpe.require_plain_bpe(spec.model, RUNTIME)
    if not spec.maps_bytes:
        raise Refusal("tiktoken merges bytes, and this BPE merges characters.", TRAIN_THE_DEFAULT)
    splits = bpe.splits_of(spec, RUNTIME)
    pattern = _one_pattern(splits)
    if missing := bpe.missing_bytes(spec):
        raise Refusal(
            f"The bytes {bpe.listed_bytes(missing)} have no token, and tiktoken crashes on them.",
            _TRY_GGUF,
        )
    exceptions = bpe.added_exceptions(source, RUNTIME, longest_first=False)
    if bpe.split_name(splits) == "smollm":  # Digits asks Rust, whose tables are newer
        exceptions.append("digits newer than Unicode 16")
    tokens = spec.tokens
    pieces = {token.spelling: index for index, token in tokens.items() if token.kind == "piece"}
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
    return Export(partial(_write, ranks, settings), len(tokens), facts, exceptions, notes)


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
        "format": _FORMAT,
        "format_version": _VERSION,
        "sha256": file_sha256(target),
        **settings,
    }
    write_json(beside, stored)

    rows = map(bytes.split, target.read_bytes().splitlines())
    read = {base64.b64decode(data): int(rank) for data, rank in rows}
    if read != ranks or json.loads(beside.read_bytes()) != stored:
        raise RuntimeError(f"{target.name} doesn't read back as it was written.")


def _one_pattern(splits: tuple[Step, ...]) -> str:
    """The split as the one pattern that tiktoken takes. It drops what that doesn't match."""
    name = bpe.split_name(splits)
    if name in _JOINED:
        return _JOINED[name]
    if not splits:
        return r"[\s\S]+"
    pattern = splits[0].regex
    if pattern is None or splits != (split_step(pattern),):
        steps = ", ".join(step.kind for step in splits)
        raise Refusal(f"tiktoken splits by one pattern, which can't stand for {steps}.", _REMEDY)
    if name:
        return pattern
    _require_portable(pattern)
    return rf"{pattern}|(?:(?!{pattern})[\s\S])+"  # what lies between matches is a piece too


def _require_portable(pattern: str) -> None:
    at, skeleton = 0, ""
    while at < len(pattern):
        if not (part := _PART.match(pattern, at)):
            raise Refusal(
                f"tiktoken may read the split's pattern otherwise from {quoted(pattern[at:])} on.",
                _REMEDY,
            )
        skeleton += {"behind": "(?:)", "ahead": "(?:|", "text": "a"}.get(
            part.lastgroup or "", part[0]
        )
        at = part.end()
    if re.match(skeleton, ""):
        raise Refusal("The split's pattern can match nothing, which tiktoken can't take.", _REMEDY)


TIKTOKEN = ExportFormat("tiktoken", RUNTIME, plan_tiktoken, is_ours, beside=(".json",))
