"""A tiktoken rank file, with the pattern and specials of a known encoding or of `FILE.json`."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError, suggest
from tokenloom.runtime.manifest import Json, file_sha256
from tokenloom.tokenizer.byte_level import IN_UTF8, to_chars
from tokenloom.tokenizer.formats.converted import (
    Converted,
    Damaged,
    byte_level_spec,
    special_tokens,
)
from tokenloom.tokenizer.formats.patterns import splits_for
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.post_processor import build_processors
from tokenloom.tokenizer.ranked import merges_of
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import Step

SETTINGS_FORMAT, SETTINGS_VERSION = "tokenloom-tiktoken", 1
_SETTINGS = {
    **dict.fromkeys(("pat_str", "encoding", "sha256", "format"), str),
    **dict.fromkeys(("ids_before", "ids_after"), list),
    "special_tokens": dict,
    "format_version": int,
}
_MAX_ID = 2**24
_END = "<|endoftext|>"
_FIM = ("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>")


@dataclass(frozen=True)
class _Encoding:
    split: str
    ranks: int
    sha256: str
    """The start of that of its rank file."""
    specials: Mapping[str, int]


def _from(first: int, *texts: str) -> dict[str, int]:
    return {text: index for index, text in enumerate(texts, first)}


def _harmony() -> dict[str, int]:
    named = {199998: "startoftext", 199999: "endoftext", 200002: "return", 200003: "constrain"}
    named |= {200005: "channel", 200006: "start", 200007: "end", 200008: "message"}
    named |= {200012: "call", 200018: "endofprompt"}
    return {f"<|{named.get(i, f'reserved_{i}')}|>": i for i in range(199998, 201088)}


_ENCODINGS = {
    "r50k_base": _Encoding("gpt2", 50256, "306cd27f03c1a714", {_END: 50256}),
    "gpt2": _Encoding("gpt2", 50256, "306cd27f03c1a714", {_END: 50256}),
    "p50k_base": _Encoding("gpt2", 50280, "94b5ca7dff4d0076", {_END: 50256}),
    "p50k_edit": _Encoding("gpt2", 50280, "94b5ca7dff4d0076", {_END: 50256} | _from(50281, *_FIM)),
    "cl100k_base": _Encoding(
        "llama3",
        100256,
        "223921b76ee99bde",
        _from(100257, _END, *_FIM) | {"<|endofprompt|>": 100276},
    ),
    "o200k_base": _Encoding(
        "o200k", 199998, "446a9538cb6c348e", {_END: 199999, "<|endofprompt|>": 200018}
    ),
    "o200k_harmony": _Encoding("o200k", 199998, "446a9538cb6c348e", _harmony()),
}


def read_tiktoken(path: Path) -> Converted:
    ranks, beside = read_ranks(path), path.with_name(f"{path.name}.json")
    settings = _read_settings(beside) if beside.is_file() else {}
    digest = file_sha256(path)
    if settings.get("sha256", digest) != digest:
        raise Damaged(f"it doesn't have the sha256 that {beside.name} states")
    specials = settings.get("special_tokens", {})
    if "encoding" in settings or "pat_str" not in settings:
        known = _known_encoding(path, settings.get("encoding"), digest, len(ranks))
        splits, specials = named_splits(known.split), {**known.specials, **specials}
    if "pat_str" in settings:
        splits = splits_for(settings["pat_str"])

    spec = ranked_spec(ranks, specials, splits)
    texts = {index: text for text, index in spec.model.entries}
    for key in ("ids_before", "ids_after"):
        if stray := [index for index in settings.get(key, ()) if index not in texts]:
            raise UserError(f"{beside} has {stray[0]} in {key}, and no token has that id.")
    before, after = ([texts[i] for i in settings.get(k, ())] for k in ("ids_before", "ids_after"))
    steps = build_processors(((*before,), (*after,)), spec.model.vocabulary, segments=False)
    ends = [text for text in (*after, _END, "<|end_of_text|>", "</s>") if text in specials]
    roles = dict(zip(["bos_token"], before, strict=False))
    roles |= dict(zip(["eos_token"], ends, strict=False))
    return Converted(spec.replace(post_processors=steps), roles)


def ranked_spec(
    ranks: Mapping[bytes, int], specials: Mapping[str, int], splits: Sequence[Step]
) -> TokenizerSpec:
    """The BPE on bytes whose ids are these ranks."""
    if missing := [byte for byte in IN_UTF8 if bytes([byte]) not in ranks]:
        raise Damaged(f"the byte 0x{missing[0]:02X} has no rank")
    ids = {to_chars(data): ranks[data] for data in sorted(ranks, key=ranks.__getitem__)}
    every = [*ids.values(), *specials.values()]
    if len(set(every)) < len(every):
        raise Damaged("two tokens have the same id")
    if not 0 <= min(every) <= max(every) <= _MAX_ID:
        raise Damaged(f"its ids are not between 0 and {_MAX_ID:,}")
    if shared := specials.keys() & ids.keys():
        raise ValueError(f"{min(shared)!r} is both a special token and an ordinary one")
    merges = merges_of(list(ids))
    # tiktoken looks a whole word up first, which matters only for tokens that no join reaches.
    unreached = len(merges) < sum(len(token) > 1 for token in ids)
    model = Model.of("BPE", ids, merges=merges, ignore_merges=unreached)
    spec = byte_level_spec(model, splits).replace(added_tokens=special_tokens(specials))
    return with_every_id(spec)


def read_ranks(path: Path) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            token, rank = line.split()
            data, index = base64.b64decode(token, validate=True), int(rank)
        except ValueError as error:
            raise Damaged(f"line {number:,} is not a token in base64 and its rank") from error
        if ranks.setdefault(data, index) != index:
            raise Damaged(f"line {number:,} gives a token a second rank")
    return ranks


def _read_settings(file: Path) -> Json:
    try:
        settings = json.loads(file.read_bytes())
        ids = settings.get("special_tokens", {}).values()
        typed = (type(settings[key]) is kind for key, kind in _SETTINGS.items() if key in settings)
        if any(type(i) is not int for i in ids) or not all(typed):
            raise ValueError("a value has the wrong type")
    except (ValueError, AttributeError) as error:
        raise UserError(
            f"Can't read {file}: {error}.\nIt must be a JSON object, with a pattern as pat_str and "
            "a mapping from texts to ids as special_tokens, or with a name as encoding."
        ) from error
    if settings.get("format_version", 1) > SETTINGS_VERSION:
        raise UserError(f"{file} has a later format version. Upgrade tokenloom to read it.")
    # A misspelt key would drop the special tokens. `name` is an argument of tiktoken's Encoding.
    if unknown := sorted(settings.keys() - _SETTINGS.keys() - {"name"}):
        raise UserError(
            f"{file} has the unknown key {unknown[0]}. {suggest(unknown[0], _SETTINGS)}"
        )
    return settings


def _known_encoding(path: Path, stated: str | None, digest: str, size: int) -> _Encoding:
    if stated and stated not in _ENCODINGS:
        raise UserError(f"{path}.json names the encoding {stated}. {suggest(stated, _ENCODINGS)}")
    alike = (name for name, known in _ENCODINGS.items() if digest.startswith(known.sha256))
    name = stated or (path.stem if path.stem in _ENCODINGS else next(alike, None))
    if not name:
        raise UserError(
            f"{path} is a tiktoken rank file, which holds no pattern and no special tokens.\n"
            f'Write {path.name}.json beside it, with {{"pat_str": "…", "special_tokens": '
            '{"<|end|>": 1000}}, or with {"encoding": "cl100k_base"}.'
        )
    if size != _ENCODINGS[name].ranks:
        raise Damaged(f"it has {size:,} ranks, and {name} has {_ENCODINGS[name].ranks:,}")
    return _ENCODINGS[name]
