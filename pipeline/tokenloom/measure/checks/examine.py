"""Run every check that needs neither a corpus nor the values of a model's weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tokenloom.errors import UserError, first_line
from tokenloom.measure.checks import chat, files, vocabulary
from tokenloom.measure.checks.finding import Finding, in_order
from tokenloom.measure.checks.tokenizer import CheckedTokenizer, load_for_checks
from tokenloom.pretrained.tensors import INDEX, SINGLE, embeddings_of
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer, load_by_name, load_pretrained

Check = Callable[[CheckedTokenizer], Iterator[Finding]]

_OF_THE_FILE: tuple[Check, ...] = (
    *(files.colliding_ids, files.moved_ids, files.duplicate_tokens, files.id_gaps),
    *(files.post_processor_ids, files.saved_settings),
    *(vocabulary.missing_bytes, vocabulary.round_trips, vocabulary.added_round_trips),
    *(vocabulary.unreachable_tokens, vocabulary.suspicious_tokens),
)
_OF_AUTO_TOKENIZER: tuple[Check, ...] = (
    *(vocabulary.tidied_spaces, files.loader_mismatch, files.added_on_loading),
    *(chat.pad_is_eos, chat.double_bos, chat.assistant_mask, chat.template_markers),
    *(files.stop_ids, files.other_special_ids, chat.eos_after_prompts),
)


@dataclass(frozen=True)
class Examined:
    findings: list[Finding]
    pretrained: LoadedTokenizer | None
    """None if it doesn't load."""
    other: LoadedTokenizer | None
    """The one to compare it with."""


def examine_in_child(source: object, against: object = None, weights: bool = False) -> Examined:
    """Call `examine` in a child process, so that this one needn't import `AutoTokenizer`."""
    if not isinstance(source, str) or not isinstance(against, str | None):
        return examine(source, against, weights)  # whoever loaded a tokenizer has the imports
    with Child() as child:
        return child.call(examine, source, against, weights)


def examine(source: object, against: object = None, weights: bool = False) -> Examined:
    """Check `source`, and load `against`. Each is a name or a loaded tokenizer.

    A Hub model's weights are downloaded only with `weights`.
    """
    other = None
    if against is not None:
        other = load_by_name(against) if isinstance(against, str) else load_pretrained(against)
    findings: list[Finding] = []
    if (checked := load_for_checks(source, findings.append)) is None:
        return Examined(in_order(findings), None, other)
    rows = _stored_rows(Files(source), weights, findings.append) if isinstance(source, str) else {}
    pretrained = checked.pretrained
    if checked.auto is not None and (endless := list(chat.endless_template(checked))):
        findings += endless
        checked.auto.chat_template = None
        checked = replace(checked, pretrained=replace(pretrained, templates={}))
    checks: list[Check] = [*_OF_THE_FILE, partial(files.embedding_size, stored=rows)]
    for check in (*checks, *(_OF_AUTO_TOKENIZER if checked.auto is not None else ())):
        try:
            findings += check(checked)
        except Exception:
            # Some faults, such as a missing unk, make the library raise in later checks too.
            if can_encode(findings):
                raise
    return Examined(in_order(findings), pretrained, other)


def can_encode(findings: Sequence[Finding]) -> bool:
    """False if, with these faults, there is no telling which ids a text gets."""
    return not any(finding.name in ("encoding-fails", "colliding-ids") for finding in findings)


def _stored_rows(source: Files, weights: bool, report: Callable[[Finding], None]) -> dict[str, int]:
    """The number of rows of each embedding, if the weights are at hand or asked for."""
    local = source.folder is not None and {SINGLE, INDEX} & source.names()
    try:
        stored = embeddings_of(source) if local or weights else {}
    except UserError as error:
        if weights:
            raise
        message, remedy = "The weights can't be read.", "Download or save the model again."
        report(Finding("unloadable", "error", message, first_line(error), remedy, "weights"))
        return {}
    return {name: tensor.shape[0] for name, tensor in stored.items()}
