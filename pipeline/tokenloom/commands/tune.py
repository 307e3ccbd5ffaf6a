"""`tokenloom tune`: an adapted model and a corpus in, the model with its new rows trained out."""

from dataclasses import replace

from tokenloom.adapt.change import BaseEncoder, Change
from tokenloom.adapt.history import read_history
from tokenloom.commands import adaptation
from tokenloom.commands.run import Run
from tokenloom.config.adapting import TuneRowsConfig
from tokenloom.errors import UserError
from tokenloom.modelling.encoding import Reader
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.files import Files
from tokenloom.views.summary import AdaptationSummary

DEFAULT_MINUTES = 5.0


def tune(config: TuneRowsConfig, run: Run) -> AdaptationSummary:
    if not adaptation.tuning_of(config):
        if 0 in (config.tune.minutes, config.tune.steps):
            raise UserError("tune would do nothing in no time. Raise tune.minutes or tune.steps.")
        config = replace(config, tune=replace(config.tune, minutes=DEFAULT_MINUTES))
    adaptation.check_keys(config, run)
    if not adaptation.holds_model(config.base, run):
        raise UserError(
            f"{config.base} holds no model, and so no rows to tune.\n"
            "Give a folder that extend or transplant wrote without weights=false."
        )
    base = adaptation.open_base(config, run)
    if not base.history.new:
        raise UserError(
            f"{config.base} has no new rows to tune: no manifest.json there lists any.\n"
            "Give a folder that extend or transplant wrote."
        )
    teacher = _teacher(config, base, run)
    inputs = adaptation.check_corpus(config, run, counted_by=None)
    assert inputs

    with adaptation.start_adapting("tune", config, run, inputs) as job:
        corpus = adaptation.read_corpus(inputs, job)
        tokenizer = base.tokenizer
        encode = BaseEncoder(teacher.spec()[0]).encode
        pieces = {i: encode(tokenizer.spec.tokens[i].data) for i in sorted(base.history.new)}
        unchanged = Change(tokenizer, {index: index for index in range(tokenizer.size)}, {})
        comparison = adaptation.Comparison(teacher=teacher, pieces=pieces)
        with Child() as verifier:
            return adaptation.write_model_folder(base, unchanged, corpus, job, verifier, comparison)


def _teacher(config: TuneRowsConfig, base: adaptation.Base, run: Run) -> Reader:
    """The model as it was before it had the new rows.

    After `extend` that is the folder itself without them, so the first base need not be at hand.
    """
    if not (name := config.against or base.history.original):
        return Reader(config.base, base.tokenizer, base.history.new)
    if name in run.loaded:
        raise UserError("A loaded tokenizer has no weights. Give a folder or id as against.")
    try:
        (tokenizer,) = run.load([name])
    except UserError as error:
        if config.against:
            raise
        raise UserError(
            f"{config.base} was transplanted from {name}, which tuning is held against and which "
            "can't be loaded.\nSet against to that model's folder or Hub id."
        ) from error
    return Reader(name, tokenizer, read_history(Files(name), tokenizer.size).new)
