"""`tokenloom extend`: a pretrained model in, the same with more tokens out."""

from dataclasses import replace

from tokenloom.adapt.corpus import peek
from tokenloom.adapt.extending import drafted, extended
from tokenloom.adapt.learning import check_extendable, split_warning
from tokenloom.adapt.loadability import check_loadable
from tokenloom.adapt.source import Made
from tokenloom.commands.adapting import (
    Base,
    check_keys,
    open_base,
    plan_inputs,
    read_corpus,
    require_text,
    write_model_folder,
)
from tokenloom.commands.run import Run
from tokenloom.config.commands import ExtendConfig
from tokenloom.errors import UserError
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.terms import read_terms
from tokenloom.views.adaptation import Adaptation

_REPAIR_UNDONE = "Leave repair_split out, or pass weights=false for the tokenizer alone."
_COUNT_REPAIRED = (
    "Write the repaired split with weights=false out=DIR, then run tokenloom count base=DIR."
)


def extend(config: ExtendConfig, run: Run) -> Adaptation:
    config = replace(config, words=read_terms(config.words, "words") or None)
    check_keys(config, run)
    if config.new_tokens:
        require_text(config, "new_tokens")
    elif config.scripts:
        raise UserError("scripts limits the tokens that are learned. Set new_tokens too.")
    base = open_base(config, run)
    check_extendable(base.tokenizer.spec, config.scripts)
    draft = drafted(base.source, config)
    if draft.chat and config.chat.template:
        config = replace(config, chat=replace(config.chat, template=draft.chat.template))
    if not config.new_tokens:
        _require_change(base, extended(draft, config, None, 1, Progress()), config)
    if base.model:
        check_loadable(base.tokenizer, draft.source, base.model.config, _REPAIR_UNDONE)

    counted_as = draft.source.tokenizer if config.new_tokens else None
    inputs = plan_inputs(config, run, counted_as, _COUNT_REPAIRED if draft.repaired else "")

    budget = plan_budget(config.threads, None)
    with run.start((config, inputs and inputs.identity), budget) as workspace:
        warned = counted_as and inputs and split_warning(counted_as.spec, peek(inputs.shards))
        if warned:
            run.progress.warn(warned)
        corpus = read_corpus(config, inputs, run, workspace, budget)
        caution = split_warning(counted_as.spec, corpus.measured) if counted_as and corpus else None
        if caution and not warned:
            run.progress.warn(caution)
        with Child() as child:  # its imports use a core that learning leaves idle
            made = extended(draft, config, corpus, budget.threads, run.progress)
            cautions = [caution] if caution else []
            return write_model_folder(
                "extend", config, run, workspace, child, base, corpus, made, cautions
            )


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
