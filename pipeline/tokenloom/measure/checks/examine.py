"""Run every check that needs neither a corpus nor a model's rows. This is a child's whole job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from tokenloom.errors import UserError, first_line
from tokenloom.measure.checks import chat, coverage, ids, loader, model, settings, vocabulary
from tokenloom.measure.checks.finding import Finding, in_order
from tokenloom.measure.checks.opening import Opened, open_tokenizer
from tokenloom.pretrained.tensors import INDEX, SINGLE, embeddings_of
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import Pretrained, load_by_name, load_pretrained

Check = Callable[[Opened], Iterator[Finding]]

_OF_THE_FILE: tuple[Check, ...] = (
    *(ids.colliding_ids, ids.moved_ids, ids.duplicate_tokens, ids.id_gaps, ids.post_processor_ids),
    *(settings.saved_settings, coverage.missing_bytes, coverage.round_trips),
    *(coverage.added_round_trips, vocabulary.unreachable_tokens, vocabulary.suspicious_tokens),
)
_OF_AUTO_TOKENIZER: tuple[Check, ...] = (
    *(coverage.tidied_spaces, loader.other_ids, loader.added_on_loading),
    *(chat.pad_is_eos, chat.double_bos),
    *(chat.assistant_mask, chat.template_markers, model.stop_ids, model.other_special_ids),
)


@dataclass(frozen=True)
class Examined:
    findings: list[Finding]
    pretrained: Pretrained | None
    """None if it doesn't load."""
    other: Pretrained | None


def examine(source: Any, against: Any = None, weights: bool = False) -> Examined:
    """Each is a name or a loaded tokenizer. Only `weights` downloads those of a Hub model."""
    load = load_by_name if isinstance(against, str) else load_pretrained
    other = None if against is None else load(against)
    findings: list[Finding] = []
    if (opened := open_tokenizer(source, findings.append)) is None:
        return Examined(in_order(findings), None, other)
    rows = _stored_rows(Files(source), weights, findings.append) if isinstance(source, str) else {}
    checks: list[Check] = [*_OF_THE_FILE, partial(model.embedding_size, stored=rows)]
    for check in (*checks, *(_OF_AUTO_TOKENIZER if opened.auto is not None else ())):
        try:
            findings += check(opened)
        except Exception:
            # Some faults, such as a missing unk, make the library raise in later checks too.
            if not {"encoding-fails", "colliding-ids"} & {finding.name for finding in findings}:
                raise
    return Examined(in_order(findings), opened.pretrained, other)


def _stored_rows(files: Files, weights: bool, report: Callable[[Finding], None]) -> dict[str, int]:
    local = files.folder is not None and {SINGLE, INDEX} & files.names()
    try:
        stored = embeddings_of(files) if local or weights else {}
    except UserError as error:
        if weights:
            raise
        message, remedy = "The weights can't be read.", "Download or save the model again."
        report(Finding("unloadable", "error", message, first_line(error), remedy, "weights"))
        return {}
    return {name: tensor.shape[0] for name, tensor in stored.items()}
