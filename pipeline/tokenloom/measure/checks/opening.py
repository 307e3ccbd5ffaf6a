"""Load a tokenizer as far as it goes. What stops it is a finding, if it is a tokenizer at all."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from tokenloom.errors import UserError, first_line
from tokenloom.measure.checks.finding import Finding, Listed
from tokenloom.measure.checks.labels import Labels, listing, quote, so_many
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.legacy import spec_of, tokens_of
from tokenloom.tokenizer.loading import Pretrained, as_transformers, describe, open_by_name

_SIDE_FILES = ("tokenizer_config", "added_tokens", "config", "generation_config")
# The library keeps a place for every id below the highest.
_HIGHEST_ID = 2**24


@dataclass(frozen=True)
class Opened:
    written: Mapping[str, Any]
    """`tokenizer.json` as it stands, before the library renumbers and drops."""
    entries: list[tuple[str, int]]
    """The written vocabulary, with the keys that a JSON parser would drop as repeats."""
    side_files: Mapping[str, Mapping[str, Any]]
    own: Any
    """The `tokenizers.Tokenizer` of the file, without truncation, padding and dropout."""
    auto: Any
    """What `AutoTokenizer` gives; None if it fails."""
    pretrained: Pretrained

    @cached_property
    def spec(self) -> dict[str, Any]:
        """Of `own`, so without what loading adds."""
        return spec_of(self.own)

    @cached_property
    def labels(self) -> Labels:
        return Labels(tokens_of(self.pretrained.spec))

    def listed(self, ids: Iterable[int]) -> tuple[Listed, ...]:
        return tuple(Listed(index, self.labels.text(index)) for index in ids)

    def ids_of(self, text: str) -> list[int]:
        return self.own.encode(text, add_special_tokens=False).ids

    def role_id(self, role: str) -> int | None:
        token = self.pretrained.roles.get(role)
        return self.auto.convert_tokens_to_ids(token) if token else None


class _Object(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def open_tokenizer(source: Any, report: Callable[[Finding], None]) -> Opened | None:
    """`source` is a name or a loaded tokenizer. None if `tokenizers` can't load it."""
    side_files: dict[str, Any] = {}
    auto: Any = None
    written, refusal = None, None
    if not isinstance(source, str):
        auto = deepcopy(as_transformers(source))  # a call resets its truncation
    else:
        written = _read(Files(source))
        if written is None or max((i for _, i in _entries(written)), default=0) <= _HIGHEST_ID:
            try:
                auto, _ = open_by_name(source)
            except UserError as error:
                if written is None:
                    raise
                refusal = first_line(error.__cause__ or error)
        side_files = _side_files(Files(source), report)
    if written is None:
        written = json.loads(auto.backend_tokenizer.to_str(), object_pairs_hook=_Object)

    if (own := _load(written, report)) is None:
        return None
    try:
        pretrained = describe(auto if auto is not None else as_transformers(own), own)
    except (TypeError, ValueError) as error:  # transformers takes a setting of any type
        refusal = f"tokenizer_config.json has a value of the wrong type: {first_line(error)}"
        auto, pretrained = None, describe(as_transformers(own), own)
    if refusal:
        message = "AutoTokenizer can't load it, so roles and template were not checked."
        remedy = (
            "Mend what the message names, save JSON files as UTF-8 without a byte order mark, "
            'and set "tokenizer_class": "PreTrainedTokenizerFast".'
        )
        report(Finding("unloadable", "error", message, refusal, remedy, "AutoTokenizer"))
    own.no_truncation()
    own.no_padding()
    for each in (own, auto.backend_tokenizer) if auto is not None else (own,):
        if getattr(each.model, "dropout", None):
            each.model.dropout = None
    return Opened(written, _entries(written), side_files, own, auto, pretrained)


def _read(files: Files) -> Mapping[str, Any] | None:
    """None unless it is recognisably a `tokenizer.json`. Loading then says what is wrong."""
    with suppress(UserError, OSError, ValueError, LookupError, TypeError, RecursionError):
        if file := files.fetch("tokenizer.json"):
            written = json.loads(file.read_bytes(), object_pairs_hook=_Object)
            return written if isinstance(written["model"]["vocab"], dict | list) else None
    return None


def _entries(written: Mapping[str, Any]) -> list[tuple[str, int]]:
    vocabulary = written["model"]["vocab"]
    if isinstance(vocabulary, _Object):
        return [(text, index) for text, index in vocabulary.pairs if isinstance(index, int)]
    return [(row[0], index) for index, row in enumerate(vocabulary) if row and type(row) is list]


def _side_files(files: Files, report: Callable[[Finding], None]) -> dict[str, Any]:
    found = {}
    for name in (f"{stem}.json" for stem in _SIDE_FILES):
        if file := files.fetch(name):
            try:
                found[name] = {**json.loads(file.read_bytes())}
            except (ValueError, TypeError) as error:
                message, remedy = f"{name} is not a JSON object.", "Mend or replace the file."
                report(Finding("unloadable", "error", message, first_line(error), remedy, name))
    return found


def _load(written: Mapping[str, Any], report: Callable[[Finding], None]) -> Any:
    try:
        if (highest := max((i for _, i in _entries(written)), default=0)) > _HIGHEST_ID:
            raise ValueError(f"it has the id {highest:,}, and the limit is {_HIGHEST_ID:,}")
        model = _without_broken_merges(written["model"], report)
        return Tokenizer.from_str(json.dumps({**written, "model": model}))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the library is not an Exception
        message = "tokenizers can't load tokenizer.json, so nothing in it was checked."
        remedy = "Mend what the message names, or save the tokenizer again."
        cause = first_line(error).partition(" at line 1 ")[0]  # a place in our copy
        report(Finding("unloadable", "error", message, cause, remedy, "tokenizer.json"))
        return None


def _without_broken_merges(
    model: Mapping[str, Any], report: Callable[[Finding], None]
) -> Mapping[str, Any]:
    if "merges" not in model:
        return model
    vocabulary, prefix = model["vocab"], model.get("continuing_subword_prefix") or ""
    sound: list[Any] = []
    lacking: dict[str, None] = {}
    for merge in model["merges"]:
        left, right = merge.split(" ") if isinstance(merge, str) else merge
        absent = [t for t in (left, right, left + right[len(prefix) :]) if t not in vocabulary]
        lacking |= dict.fromkeys(absent)
        sound += [] if absent else [merge]
    if lacking:
        number = so_many(len(model["merges"]) - len(sound), "merge")
        report(
            Finding(
                "broken-merges",
                "error",
                f"The vocabulary lacks tokens of {number}, so the file doesn't load.",
                listing([quote(text[:12]) for text in lacking]),
                "Put those tokens back, or drop tokens with tokenloom prune, which mends merges.",
            )
        )
    return {**model, "merges": sound}
