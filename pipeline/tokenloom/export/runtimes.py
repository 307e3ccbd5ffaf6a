"""The key `runtimes`: refuse a tokenizer that one of them can't run."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokenloom.errors import UserError, printable, require_extra, suggest
from tokenloom.export.format import Export, Refusal
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.export.trial import tried
from tokenloom.tokenizer.loading import LoadedTokenizer

_FORMATS = {"llama.cpp": "gguf", "sentencepiece": "sentencepiece", "tiktoken": "tiktoken"}
RUNTIMES = (*_FORMATS, "transformers.js", "transformers")


class CantRun(UserError):
    def __init__(self, runtime: str, reason: str, remedy: str) -> None:
        super().__init__(
            f"runtimes has {runtime}, which can't run this: {printable(reason)}\n{remedy}"
        )
        self.runtime, self.reason, self.remedy = runtime, reason, remedy


def require_runtimes(
    names: Sequence[str], tokenizer: LoadedTokenizer, *, run: bool = False, remedy: str = ""
) -> list[str]:
    """Raise `UserError` unless each runtime gives the tokenizer's ids. Returns notes on exceptions.

    This is quick. With `run`, each export is also written, and tried in the runtime if that is
    installed. `remedy` takes the place of the advice on what to train.
    """
    notes = []
    for name in names:
        if name not in RUNTIMES:
            raise UserError(f"runtimes has {name}, which is no choice. {suggest(name, RUNTIMES)}")
        try:
            exceptions = _exceptions(name, tokenizer, run=run)
        except Refusal as refusal:
            raise CantRun(name, refusal.reason, remedy or refusal.remedy) from refusal
        if exceptions:
            notes.append(f"{name} gives the same ids, except on text with {'; '.join(exceptions)}.")
    return notes


def _exceptions(name: str, tokenizer: LoadedTokenizer, *, run: bool) -> list[str]:
    if name not in _FORMATS:
        return _in_transformers_js(tokenizer) if name == "transformers.js" else []
    form = EXPORT_FORMATS[_FORMATS[name]]
    if form.extra:
        require_extra(form.extra, f"An export for {name}")
    # Templates change no id, and to look into one takes a while.
    planned: Export = form.plan(replace(tokenizer, templates={}), None)
    if run:
        with tempfile.TemporaryDirectory() as scratch:
            planned.write(file := Path(scratch, f"vocabulary{form.ending}"))
            tried(form, planned, tokenizer.spec, file)
    return planned.exceptions


def _in_transformers_js(tokenizer: LoadedTokenizer) -> list[str]:
    """It reads `tokenizer.json` itself. `scripts/compatibility` shows where it goes its own way."""
    spec = tokenizer.spec
    if spec.model.kind == "Unigram" and spec.model.byte_fallback:
        raise Refusal(
            "its Unigram has no byte fallback, so unseen characters would be unknown.",
            "Train with model.byte_fallback=false.",
        )
    if any(step.kind == "Precompiled" for step in spec.normalizers):
        return ["characters that the model's own table rewrites unlike NFKC"]
    return []
