"""The checks that `extend`, `prune` and `transplant` make before any counting or download."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.adapt.corpus import Corpus, Texts
from tokenloom.adapt.learning import pinned
from tokenloom.adapt.source import Made, Source, open_source
from tokenloom.adapt.tuning import check_tunable
from tokenloom.adapt.weights import ModelPlan, plan_model
from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Inputs, open_given, plan_reading
from tokenloom.config.roots.adapt import AdaptConfig
from tokenloom.config.roots.tune import TuneConfig
from tokenloom.config.schema import CorpusConfig, MixConfig
from tokenloom.errors import UserError
from tokenloom.loading import Pretrained
from tokenloom.loading.files import Files
from tokenloom.protocol.specials import IMPLICIT_UNK
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import target_of
from tokenloom.text.layout import model_of
from tokenloom.text.pipeline import TextPipeline, named_splits, pipeline_of


@dataclass(frozen=True)
class Base:
    files: Files | None
    """None for a tokenizer that was given as a Python object."""
    source: Source
    """With every id in its model's vocabulary."""
    model: ModelPlan | None

    @property
    def tokenizer(self) -> Pretrained:
        return self.source.tokenizer


@dataclass(frozen=True)
class Plan:
    command: str
    config: AdaptConfig
    """With what files said in the place of their names, so that a repeat doesn't need them."""
    base: Base
    inputs: Inputs | None
    make: Callable[[Corpus | None, Progress], Made]
    caution: Callable[[Texts], str | None] | None = None
    """What to say of a sample of the corpus, before the long work."""

    @property
    def identity(self) -> object:
        return self.config, self.inputs and self.inputs.identity


def tuning_of(config: AdaptConfig) -> TuneConfig | None:
    tune: TuneConfig | None = getattr(config, "tune", None)
    return tune if tune and (tune.minutes or tune.steps) else None


def has_text(setup: Setup[AdaptConfig]) -> bool:
    config = setup.config
    return bool(config.counts or config.corpus.path or config.corpus.sources)


def require_text(setup: Setup[AdaptConfig], needing: str) -> None:
    if not has_text(setup):
        raise UserError(
            f"{needing} needs text, and there is no default. Set corpus.path or counts."
        )


def check_out(config: AdaptConfig, target: Path) -> None:
    for key in ("base", "tokenizer"):
        name = getattr(config, key, None)
        if name and (folder := Files(name).folder) and target.is_relative_to(folder.resolve()):
            raise UserError(
                f"out would be {target}, which would change {key}={name}. That is never changed: "
                "choose an out outside it."
            )


def check_keys(setup: Setup[AdaptConfig]) -> None:
    config = setup.config
    check_out(config, target_of(config.out))
    if tuning_of(config):
        require_text(setup, "Tuning")
    if (config.corpus, config.mix) != (CorpusConfig(), MixConfig()):
        require_text(setup, "A corpus or mix key")
    if not config.weights and (tuning_of(config) or config.pad_to_multiple_of):
        key = "tune" if tuning_of(config) else "pad_to_multiple_of"
        raise UserError(f"{key} is for the weights, and weights=false leaves them out. Keep one.")


def open_named(setup: Setup[AdaptConfig], name: str, tokenizer: Pretrained) -> Base:
    """A tokenizer alone, without its model."""
    model_of(tokenizer.spec)  # refuses the kinds that can't be adapted
    files = None if name in setup.loaded else Files(name)
    spec = pinned(tokenizer.spec)
    whole = replace(tokenizer, spec=spec, size=len(spec["model"]["vocab"]))
    return Base(files, open_source(whole, files), None)


def open_base(setup: Setup[AdaptConfig]) -> Base:
    assert setup.base is not None
    base = open_named(setup, setup.config.base, setup.base)
    if not setup.config.weights:
        return base
    if not base.files:
        raise UserError(
            "A loaded tokenizer has no weights. Give the model's folder or id as base, or pass "
            "weights=false."
        )
    model = plan_model(base.files, setup.base)
    if tuning_of(setup.config):
        check_tunable(model.config)
    return replace(base, model=model)


def plan_inputs(
    setup: Setup[AdaptConfig], counted_as: Pretrained | None, remedy: str = ""
) -> Inputs | None:
    """Without a tokenizer to be `counted_as`, only the samples matter, so any quick split does."""
    if not has_text(setup):
        return None
    config, given = setup.config, open_given(setup.config)
    if counted_as:
        pipeline = pipeline_of(counted_as.spec)
        cut = {IMPLICIT_UNK, *(token["content"] for token in counted_as.spec["added_tokens"])}
    else:
        quick = TextPipeline("none", (), "gpt2", named_splits("gpt2"))
        pipeline, cut = given[0].pipeline if given else quick, set()
    remedy = remedy or f"Count it with: tokenloom count base={config.base}"
    shards = plan_reading(setup, given, pipeline, remedy)
    budget = plan_budget(config.threads, None)
    return Inputs(config, pipeline, tuple(sorted(cut)), budget, shards, given)
