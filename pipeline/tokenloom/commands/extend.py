"""`tokenloom extend`: a pretrained model in, the same with more tokens out."""

from dataclasses import replace
from functools import partial

from tokenloom.adapt.corpus import Corpus
from tokenloom.adapt.extending import Draft, drafted, extended
from tokenloom.adapt.learning import check_extendable, split_warning
from tokenloom.adapt.loadability import check_loadable
from tokenloom.adapt.source import Made
from tokenloom.commands.adapt_planning import (
    Base,
    Plan,
    check_keys,
    open_base,
    plan_inputs,
    require_text,
)
from tokenloom.commands.adapting import WRITES, run
from tokenloom.commands.configure import Setup
from tokenloom.config.roots.adapt import ExtendConfig
from tokenloom.errors import UserError
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.progress import Progress
from tokenloom.text.terms import read_terms

__all__ = ["WRITES", "plan", "run"]

_REPAIR_UNDONE = "Leave repair_split out, or pass weights=false for the tokenizer alone."
_COUNT_REPAIRED = (
    "Write the repaired split with weights=false out=DIR, then run tokenloom count base=DIR."
)


def plan(setup: Setup[ExtendConfig]) -> Plan:
    config = replace(setup.config, words=read_terms(setup.config.words, "words") or None)
    check_keys(setup)
    if config.new_tokens:
        require_text(setup, "new_tokens")
    elif config.scripts:
        raise UserError("scripts limits the tokens that are learned. Set new_tokens too.")
    base = open_base(setup)
    check_extendable(base.tokenizer.spec, config.scripts)
    draft = drafted(base.source, config)
    if draft.chat and config.chat.template:
        config = replace(config, chat=replace(config.chat, template=draft.chat.template))
    if not config.new_tokens:
        _require_change(base, extended(draft, config, None, 1, Progress()), config)
    if base.model:
        check_loadable(base.tokenizer, draft.source, base.model.config, _REPAIR_UNDONE)

    counted_as = draft.source.tokenizer if config.new_tokens else None
    inputs = plan_inputs(setup, counted_as, _COUNT_REPAIRED if draft.repaired else "")
    caution = partial(split_warning, counted_as.spec) if counted_as else None
    return Plan("extend", config, base, inputs, partial(_make, draft, config), caution)


def _make(draft: Draft, config: ExtendConfig, corpus: Corpus | None, progress: Progress) -> Made:
    return extended(draft, config, corpus, plan_budget(config.threads, None).threads, progress)


def _require_change(base: Base, made: Made, config: ExtendConfig) -> None:
    pads = base.model and base.model.rows % (config.pad_to_multiple_of or 1)
    if made.source != base.source or config.specials.eod != "base" or pads:
        return
    why = ""
    if config.words:
        why = f" {made.change.notes[-1] if made.change.notes else 'Each of words is one token.'}"
    elif config.repair_split:
        why = " The base's split needs no repair."
    raise UserError(
        f"extend would change nothing.{why}\n"
        "Set new_tokens with a corpus, or words, specials or chat that the base lacks."
    )
