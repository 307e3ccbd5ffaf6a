"""`tokenloom transplant`: a pretrained model and a tokenizer in, the model with that one out."""

from tokenloom.adapt.loadability import check_loadable
from tokenloom.adapt.transplanting import fitted, transplanted
from tokenloom.commands.adapting import (
    check_keys,
    open_base,
    open_named,
    plan_inputs,
    read_corpus,
    write_model_folder,
)
from tokenloom.commands.run import Run
from tokenloom.config.commands import TransplantConfig
from tokenloom.errors import UserError
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.child import Child
from tokenloom.views.adaptation import Adaptation


def transplant(config: TransplantConfig, run: Run) -> Adaptation:
    check_keys(config, run)
    base = open_base(config, run)
    given = open_named(run, config.tokenizer, run.load([config.tokenizer])[0])
    new, notes = fitted(base.source, given.source)
    if new == base.source:
        raise UserError(
            f"transplant would change nothing: {config.tokenizer} is the base's own tokenizer. "
            "Give another."
        )
    if base.model:
        remedy = f"Make one with the model's own pipeline: tokenloom train base={config.base}"
        check_loadable(base.tokenizer, new, base.model.config, remedy)
    inputs = plan_inputs(config, run, None)
    made = transplanted(base.tokenizer, new, notes)

    budget = plan_budget(config.threads, None)
    with run.start((config, inputs and inputs.identity), budget) as workspace:
        corpus = read_corpus(config, inputs, run, workspace, budget)
        with Child() as child:
            return write_model_folder(
                "transplant", config, run, workspace, child, base, corpus, made
            )
