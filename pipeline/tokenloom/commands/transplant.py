"""`tokenloom transplant`: a pretrained model and a tokenizer in, the model with that one out."""

from tokenloom.adapt.loadability import check_loadable
from tokenloom.adapt.transplanting import fitted, transplanted
from tokenloom.commands.adapt_planning import Plan, check_keys, open_base, open_named, plan_inputs
from tokenloom.commands.adapting import WRITES, run
from tokenloom.commands.configure import Setup
from tokenloom.config.roots.adapt import TransplantConfig
from tokenloom.errors import UserError

__all__ = ["WRITES", "plan", "run"]


def plan(setup: Setup[TransplantConfig]) -> Plan:
    config = setup.config
    check_keys(setup)
    base = open_base(setup)
    given = open_named(setup, config.tokenizer, setup.load([config.tokenizer])[0])
    new, notes = fitted(base.source, given.source)
    if new == base.source:
        raise UserError(
            f"transplant would change nothing: {config.tokenizer} is the base's own tokenizer. "
            "Give another."
        )
    if base.model:
        remedy = f"Make one with the model's own pipeline: tokenloom train base={config.base}"
        check_loadable(base.tokenizer, new, base.model.config, remedy)
    inputs = plan_inputs(setup, None)
    made = transplanted(base.tokenizer, new, notes)
    return Plan("transplant", config, base, inputs, lambda corpus, progress: made)
