"""`tune`, and the record of new rows that each command hands to the next."""

import json
import shutil

import pytest
from huggingface_hub import metadata_load
from safetensors.torch import load_file

import tokenloom
from support.models import save_model
from support.runs import backend, file_bytes, manifest, summary
from support.texts import invented
from tokenloom import UserError
from tokenloom.modelling import optimizer, tuning_loop

RUSSIAN = [text[:80] for text in invented("ru", 40)]
STEPS = {"steps": 4}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("tune") / "base", "llama", initializer_range=0.3)
    card = "license: mit\nbase_model: owner/first\npipeline_tag: text-generation\nlanguage: de"
    (folder / "README.md").write_text(f"---\n{card}\n---\n")
    return folder


@pytest.fixture(scope="module")
def extended(base):
    return tokenloom.extend(RUSSIAN, base=base, new_tokens=30, out=base.with_name("extended"))


def new_tokens(folder):
    return set(map(backend(folder).id_to_token, manifest(folder)["new_ids"]))


def changed_rows(one, other):
    before, after = (load_file(f"{each}/model.safetensors") for each in (one, other))
    rows = {n: (t != before[n]).reshape(len(t), -1).any(1).nonzero() for n, t in after.items()}
    return [each.flatten().tolist() for each in rows.values() if len(each)]


def test_a_chain_tunes_exactly_the_surviving_new_rows_wherever_it_is(base, extended, tmp_path):
    more = tokenloom.extend(base=extended, words=["zebra"], out=tmp_path / "more")
    assert new_tokens(more) == backend(more).get_vocab().keys() - backend(base).get_vocab().keys()
    pruned = tokenloom.prune(RUSSIAN, base=more, vocab_size=285, out=tmp_path / "pruned")
    survivors = new_tokens(more) & backend(pruned).get_vocab().keys()
    assert new_tokens(pruned) == survivors and 0 < len(survivors) < 30
    assert "need training" in summary(pruned)
    assert f"dropped {len(new_tokens(more) - survivors)} tokens added earlier" in summary(pruned)

    moved = shutil.move(pruned.path, tmp_path / "elsewhere")
    shutil.rmtree(more.path)
    tuned = tokenloom.tune(RUSSIAN, base=moved, tune=STEPS, out=tmp_path / "tuned")
    assert changed_rows(moved, tuned) == [manifest(moved)["new_ids"]]
    assert file_bytes(tuned) == file_bytes(moved)
    assert f"Tuned the rows of {len(survivors)} tokens" in summary(tuned)
    stated = metadata_load(tuned.path / "README.md")
    assert [stated[key] for key in ("license", "base_model", "pipeline_tag", "language")] == [
        *("mit", "owner/first", "text-generation", ["de"])
    ]


def test_tuning_later_is_tuning_at_once_and_can_go_on(base, extended, tmp_path):
    at_once = tokenloom.extend(RUSSIAN, base=base, new_tokens=30, tune=STEPS, out=tmp_path / "once")
    later = tokenloom.tune(RUSSIAN, base=extended, tune=STEPS, out=tmp_path / "later")
    assert changed_rows(at_once, later) == []
    figures = [
        [manifest(f)["effect"][key] for key in ("before", "after")] for f in (at_once, later)
    ]
    assert figures[0] == pytest.approx(figures[1], rel=1e-5)

    longer = manifest(tokenloom.tune(RUSSIAN, base=later, tune=STEPS, out=tmp_path / "longer"))
    assert longer["new_rows"]["steps"] == 8
    assert longer["effect"]["after"] < longer["effect_before_tuning"]["after"] == figures[1][1]


def test_a_transplant_is_tuned_against_the_model_that_it_came_from(extended, tmp_path):
    encoder = save_model(tmp_path / "base", "bert", head="BertModel", initializer_range=0.3)
    new = tokenloom.transplant(base=encoder, tokenizer=extended, out=tmp_path / "new")
    moved = shutil.move(encoder, tmp_path / "moved")
    with pytest.raises(UserError, match="Set against"):
        tokenloom.tune(RUSSIAN, base=new, tune=STEPS, out=tmp_path / "tuned")
    tuned = tokenloom.tune(RUSSIAN, base=new, against=moved, tune=STEPS, out=tmp_path / "tuned")
    assert changed_rows(new, tuned) == [list(range(320, 350))]


def test_the_original_is_found_from_another_directory(base, extended, tmp_path, monkeypatch):
    monkeypatch.chdir(base.parent)
    new = tokenloom.transplant(base=base.name, tokenizer=extended, out=tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    tuned = tokenloom.tune(RUSSIAN, base=new, tune=STEPS, out="tuned")
    assert manifest(tuned)["new_rows"]["original"] == str(base.resolve())


def test_tune_says_why_it_can_do_nothing_and_writes_nothing(base, extended, tmp_path):
    keys = {"base": base, "specials": {"pad": "<new>"}, "measure": False}
    special = tokenloom.extend(out=tmp_path / "special", **keys)
    bare = tokenloom.extend(weights=False, out=tmp_path / "bare", **keys)
    encoder = save_model(tmp_path / "encoder", "bert", head="BertModel")
    for given, message in [
        ({"base": special}, "only special tokens are new"),
        ({"base": bare}, "wrote without weights=false"),
        ({"base": extended, "against": encoder}, "Set against to"),
    ]:
        with pytest.raises(UserError, match=message):
            tokenloom.tune(RUSSIAN, tune=STEPS, out=tmp_path / "runs/tuned", **given)
        assert not (tmp_path / "runs/tuned").exists()


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    encoder = save_model(tmp_path / "base", "bert", head="BertModel", initializer_range=0.3)
    new = tokenloom.extend(RUSSIAN, base=encoder, new_tokens=9, measure=False, out=tmp_path / "new")
    keys, step = {"base": new, "tune": STEPS}, optimizer.Optimizer.step

    def stop(self, gradient, number, rate):
        if number == 3:
            raise KeyboardInterrupt
        step(self, gradient, number, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuning_loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(optimizer.Optimizer, "step", stop)
        tokenloom.tune(RUSSIAN, out=tmp_path / "resumed", **keys)
    resumed, unbroken = (
        tokenloom.tune(RUSSIAN, out=tmp_path / n, **keys) for n in ("resumed", "b")
    )
    assert manifest(resumed)["tuning"]["resumed_step"] == 2
    assert changed_rows(resumed, unbroken) == [] != changed_rows(new, resumed)


def test_a_folder_from_before_the_record_is_tuned_by_its_new_ids(extended, tmp_path):
    old = shutil.copytree(extended.path, tmp_path / "old")
    stored = {k: v for k, v in manifest(old).items() if k not in ("new_rows", "effect")}
    (old / "manifest.json").write_text(json.dumps(stored))
    tuned = tokenloom.tune(["\n".join(RUSSIAN)], base=old, tune=STEPS, out=tmp_path / "tuned")
    assert changed_rows(old, tuned) == [stored["new_ids"]]
    assert manifest(tuned)["effect"]["text"] == "held-out"  # of a single document


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base": "BASE"}, "no new rows"),
        ({"data": None}, "needs text"),
        ({"weights": False}, "weights=false"),
        ({"tune": {"minutes": 0}}, "Raise tune.minutes"),
    ],
)
def test_mistakes_are_named(base, extended, tmp_path, keys, message):
    keys = {"data": RUSSIAN, "base": extended} | keys | ({"base": base} if "base" in keys else {})
    with pytest.raises(UserError, match=message):
        tokenloom.tune(out=tmp_path / "out", **keys)
    assert not list(tmp_path.iterdir())
