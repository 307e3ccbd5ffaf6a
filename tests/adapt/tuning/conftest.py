import itertools
import json
import random
from dataclasses import replace

import pytest

from support.changes import apply, plan_for
from support.models import save_model, tiny_tokenizer
from tokenloom.adapt.change import Change
from tokenloom.adapt.tuning import TuningJob
from tokenloom.config.commands import TuneConfig

PAIRS = ["zq", "zj", "kq", "kj", "jz", "qk"]


def documents(count, seed):
    rng = random.Random(seed)
    return ["".join(f"{pair}." for pair in rng.choices(PAIRS, k=60)) for _ in range(count)]


def with_pairs(base, special):
    """`base` with a merge for each of `PAIRS`, and then a special token."""
    spec = json.loads(json.dumps(base.spec))
    vocab, pieces = spec["model"]["vocab"], {}
    for pair in PAIRS:
        pieces[len(vocab)] = tuple(vocab[letter] for letter in pair)
        vocab[pair] = len(vocab)
        spec["model"]["merges"].append(list(pair))
    pieces[len(vocab)] = ()
    spec["added_tokens"].append(spec["added_tokens"][0] | {"id": len(vocab), "content": special})
    kept = {index: index for index in range(base.size)}
    return Change(replace(base, spec=spec, size=len(vocab) + 1), kept, pieces)


@pytest.fixture(scope="session")
def job_for(tmp_path_factory):
    """A job on a fresh folder with mean rows. Ids 320 to 325 are `PAIRS`, and 326 is special."""
    bases, numbers = {}, itertools.count()
    root = tmp_path_factory.mktemp("tuning")

    def make(family="llama", model=None, change=None, **keys):
        if (key := repr((family, model))) not in bases:
            folder = save_model(root / f"base-{len(bases)}", family, **model or {})
            bases[key] = plan_for(folder, tiny_tokenizer())
        plan, folder = bases[key], root / f"out-{next(numbers)}"
        change = change(plan.tokenizer) if change else with_pairs(plan.tokenizer, "<turn>")
        return TuningJob(
            folder=folder,
            base=plan.files.name,
            change=change,
            old_tokenizer=plan.tokenizer,
            texts={"all": documents(40, seed=0)},
            shares={"all": 1.0},
            held_out={"all": documents(2, seed=1)},
            config=TuneConfig(**keys),
            saved=folder.with_suffix(".saved"),
            threads=1,
            tensors=apply(plan, change, folder).tensors,
        )

    return make
