"""Load a tokenizer for the checks, as far as it goes. Whatever stops that is a finding."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from tokenloom.errors import UserError, first_line, listed, plural
from tokenloom.measure.checks.finding import Finding, TokenLabels, quote
from tokenloom.tokenizer.as_written import WrittenTokenizer
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer, as_transformers, describe, open_by_name
from tokenloom.tokenizer.spec import TokenizerSpec

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

_SIDE_FILES = ("tokenizer_config", "added_tokens", "config", "generation_config")


@dataclass(frozen=True)
class CheckedTokenizer:
    """One tokenizer in each of the forms that the checks compare."""

    written: WrittenTokenizer
    side_files: Mapping[str, Mapping[str, Any]]
    """The JSON of the configs beside `tokenizer.json`, by file name."""
    backend: Tokenizer
    """`tokenizer.json` as `tokenizers` loads it, without truncation, padding and dropout."""
    auto: "PreTrainedTokenizerFast"
    """What `AutoTokenizer` gives. Where that fails it is None, and its checks are not run."""
    pretrained: LoadedTokenizer

    @cached_property
    def spec(self) -> TokenizerSpec:
        """That of `backend`, so without the tokens that `AutoTokenizer` adds."""
        return TokenizerSpec.from_backend(self.backend)

    @cached_property
    def labels(self) -> TokenLabels:
        return TokenLabels(self.pretrained.spec.tokens)

    def ids_of(self, text: str) -> list[int]:
        return self.backend.encode(text, add_special_tokens=False).ids

    def role_id(self, role: str) -> int | None:
        token = self.pretrained.roles.get(role)
        return self.auto.convert_tokens_to_ids(token) if token else None


def load_for_checks(source: object, report: Callable[[Finding], None]) -> CheckedTokenizer | None:
    """Load a name or an object, reporting each obstacle. None if `tokenizers` refuses it."""
    side_files: dict[str, Any] = {}
    auto: PreTrainedTokenizerFast = None
    written, refusal = None, None
    if not isinstance(source, str):
        auto = deepcopy(as_transformers(source))  # a call resets its truncation
    else:
        written = WrittenTokenizer.read(Files(source))
        if written is None or not written.too_large:
            try:
                auto, _ = open_by_name(source)
            except UserError as error:
                if written is None:
                    raise
                refusal = first_line(error.__cause__ or error)
        side_files = _side_files(Files(source), report)
    if written is None:
        written = WrittenTokenizer(auto.backend_tokenizer.to_str())

    if (backend := _load(written, report)) is None:
        return None
    try:
        pretrained = describe(auto if auto is not None else as_transformers(backend), backend)
    except (TypeError, ValueError) as error:  # transformers takes a setting of any type
        refusal = f"tokenizer_config.json has a value of the wrong type: {first_line(error)}"
        auto, pretrained = None, describe(as_transformers(backend), backend)
    if refusal:
        message = "AutoTokenizer can't load it, so roles and template were not checked."
        remedy = (
            "Mend what the message names, save JSON files as UTF-8 without a byte order mark, "
            'and set "tokenizer_class": "PreTrainedTokenizerFast".'
        )
        report(Finding("unloadable", "error", message, refusal, remedy, "AutoTokenizer"))
    backend.no_truncation()
    backend.no_padding()
    for each in (backend, auto.backend_tokenizer) if auto is not None else (backend,):
        if getattr(each.model, "dropout", None):
            each.model.dropout = None
    return CheckedTokenizer(written, side_files, backend, auto, pretrained)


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


def _load(written: WrittenTokenizer, report: Callable[[Finding], None]) -> Tokenizer | None:
    try:
        if reason := written.too_large:
            raise ValueError(reason)
        if broken := written.broken_merges:
            report(_broken_merges(broken))
        return written.backend()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the library is not an Exception
        message = "tokenizers can't load tokenizer.json, so nothing in it was checked."
        remedy = "Mend what the message names, or save the tokenizer again."
        cause = first_line(error).partition(" at line 1 ")[0]  # a place in our copy
        report(Finding("unloadable", "error", message, cause, remedy, "tokenizer.json"))
        return None


def _broken_merges(broken: Mapping[int, list[str]]) -> Finding:
    lacking = dict.fromkeys(token for tokens in broken.values() for token in tokens)
    return Finding(
        "broken-merges",
        "error",
        f"The vocabulary lacks tokens of {plural(len(broken), 'merge')}, so the file doesn't load.",
        listed([quote(text[:12]) for text in lacking]),
        "Put those tokens back, or drop tokens with tokenloom prune, which mends merges.",
    )
