import itertools
import json
import random
from dataclasses import replace

import pytest

from support.changes import apply, model_in
from support.models import save_model, tiny_tokenizer
from tokenloom.adapt.change import Change
from tokenloom.config.adapting import TuneConfig
from tokenloom.modelling.effect import Gauge
from tokenloom.modelling.encoding import Reader
from tokenloom.modelling.passages import MeasuredText
from tokenloom.modelling.tuning import TuningJob, tune_rows
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.spec import TokenizerSpec

PAIRS = ["zq", "zj", "kq", "kj", "jz", "qk"]


def documents(count, seed):
    rng = random.Random(seed)
    return ["".join(f"{pair}." for pair in rng.choices(PAIRS, k=60)) for _ in range(count)]


def with_pairs(base, special):
    """`base` with a merge for each of `PAIRS`, and then a special token."""
    spec = json.loads(base.spec.file_text())
    vocab, pieces = spec["model"]["vocab"], {}
    for pair in PAIRS:
        pieces[len(vocab)] = tuple(vocab[letter] for letter in pair)
        vocab[pair] = len(vocab)
        spec["model"]["merges"].append(list(pair))
    pieces[len(vocab)] = ()
    spec["added_tokens"].append(spec["added_tokens"][0] | {"id": len(vocab), "content": special})
    kept = {index: index for index in range(base.size)}
    return Change(replace(base, spec=TokenizerSpec(spec), size=len(vocab) + 1), kept, pieces)


@pytest.fixture(scope="session")
def job_for(tmp_path_factory):
    """A job on a fresh folder with mean rows. Ids 320 to 325 are `PAIRS`, and 326 is special."""
    bases, numbers = {}, itertools.count()
    root = tmp_path_factory.mktemp("tuning")

    def make(family="llama", model=None, change=None, **keys):
        if (key := repr((family, model))) not in bases:
            folder = save_model(root / f"base-{len(bases)}", family, **model or {})
            bases[key] = model_in(folder, tiny_tokenizer())
        adaptable, folder = bases[key], root / f"out-{next(numbers)}"
        change = (
            change(adaptable.tokenizer) if change else with_pairs(adaptable.tokenizer, "<turn>")
        )
        return TuningJob(
            model=Reader(str(folder), change.tokenizer),
            teacher=Reader(adaptable.files.name, adaptable.tokenizer),
            pieces=change.pieces,
            tensors=apply(adaptable, change, folder).tensors,
            texts={"all": documents(40, seed=0)},
            shares={"all": 1.0},
            config=TuneConfig(**keys),
            saved=folder.with_suffix(".saved"),
            threads=1,
        )

    return make


@pytest.fixture(scope="session")
def held_out():
    return documents(2, seed=1)


@pytest.fixture(scope="session")
def run(held_out):
    """Tune a job, measuring it on `held_out`."""

    def tune(job):
        gauge = Gauge(job.teacher, job.model, MeasuredText({"all": held_out}, {"all": 1}))
        return tune_rows(job, gauge, Progress())

    return tune
