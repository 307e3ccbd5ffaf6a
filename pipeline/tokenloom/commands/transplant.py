"""`tokenloom transplant`: a pretrained model and a tokenizer in, the model with that one out."""

from tokenloom.adapt.transplantation import inherit_settings, transplant_vocabulary
from tokenloom.adapt.weights.rows import check_control_ids
from tokenloom.commands import adaptation
from tokenloom.commands.run import Run
from tokenloom.config.adapting import TransplantConfig
from tokenloom.errors import UserError
from tokenloom.folder.configured import check_loadable, with_settings
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.files import Files
from tokenloom.views.summary import AdaptationSummary


def transplant(config: TransplantConfig, run: Run) -> AdaptationSummary:
    adaptation.check_keys(config, run)
    files = None if config.tokenizer in run.loaded else Files(config.tokenizer)
    if (
        config.weights
        and files
        and not adaptation.holds_model(config.base, run)
        and adaptation.holds_model(files.name, run)
    ):
        raise UserError(
            f"base={config.base} holds no model, and tokenizer={config.tokenizer} does. "
            "Swap them: base is the model, and tokenizer is what it gets."
        )
    base = adaptation.open_base(config, run)
    given = with_settings(run.load([config.tokenizer])[0], files)
    new, notes = inherit_settings(base.tokenizer, given)
    if new == base.tokenizer:
        raise UserError(
            f"transplant would change nothing: {config.tokenizer} is the base's own tokenizer. "
            "Give another."
        )
    if base.model:
        remedy = f"Make one with the model's own pipeline: tokenloom train base={config.base}"
        check_loadable(base.tokenizer, new, base.model.config, remedy)
    inputs = adaptation.check_corpus(config, run, counted_by=None)
    change = transplant_vocabulary(base.tokenizer, new, notes)
    if base.model:
        check_control_ids(base.model, change)

    with adaptation.start_adapting("transplant", config, run, inputs) as job:
        corpus = adaptation.read_corpus(inputs, job) if inputs else None
        with Child() as verifier:
            return adaptation.write_model_folder(base, change, corpus, job, verifier)
