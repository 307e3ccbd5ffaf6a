import itertools
import math
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from support.models import load_model
from tokenloom.adapt.change import Change
from tokenloom.errors import UserError
from tokenloom.modelling import optimizer, tuning_loop
from tokenloom.modelling.frozen import load_frozen
from tokenloom.modelling.launch import require_libraries
from tokenloom.modelling.new_rows import NewRows
from tokenloom.modelling.next_token import NextToken, next_token_gradients

CAUSAL = {
    "llama": {"dtype": "bfloat16", "shard_size": "12KB"},
    "qwen2": {"padding": 16},
    "gpt2": {"n_positions": 24},
    "gpt_neox": {"dtype": "float16"},
    "gemma4_multimodal": {},
    "qwen2_vl": {},
    "phi": {},
    "gemma3": {"final_logit_softcapping": 0.1},
    "gemma3_vision": {},
    "gemma4": {"final_logit_softcapping": 0.1},
}
NEW = list(range(320, 326))


def weights(job):
    files = sorted(Path(job.model.name).glob("*.safetensors"))
    return {name: each.clone() for file in files for name, each in load_file(file).items()}


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one.keys() | other.keys())


@pytest.mark.parametrize("family", CAUSAL)
def test_only_the_new_rows_change_and_they_improve(run, job_for, family):
    job = job_for(family, CAUSAL[family], steps=8, batch_tokens=128)
    before = weights(job)
    tuned = run(job)

    assert tuned.record["tuned_bits_per_byte"] < tuned.record["mean_bits_per_byte"]
    assert (tuned.record["steps"], tuned.record["resumed_step"], tuned.notes) == (8, 0, ())
    by_token = {tensor.name for tensor in job.tensors}
    for name, after in weights(job).items():
        assert after.dtype == before[name].dtype
        changed = (after != before[name]).reshape(len(after), -1).any(1).nonzero().flatten()
        # The special token, which the text lacks, stays as it is.
        assert changed.tolist() == (NEW if name in by_token else [])


@pytest.mark.parametrize("family", CAUSAL)
def test_gradients_are_those_of_the_plain_model(job_for, family):
    job = job_for(family, CAUSAL[family])
    new = NewRows(load_frozen(job.model.name, torch.device("cpu")).float(), job.tensors, NEW)
    ids = np.array([[0, 320, 50, 325, 325, 321, 7], [0, 9, 322, 323, 60, 324, 320]], np.int32)
    ours = next_token_gradients(new, new.read(), ids, np.array([1, 0.5], np.float32))

    plain, batch = load_model(Path(job.model.name)).float(), torch.from_numpy(ids).long()
    chances = plain(input_ids=batch).logits[:, 1:-1].log_softmax(-1)
    (chances.gather(-1, batch[:, 2:, None]).sum((1, 2)) @ torch.tensor([-1, -0.5])).backward()
    assert len(ours) == sum(
        plain.config.get_text_config().vocab_size == len(p) for p in plain.parameters()
    )
    for table, gradient in zip(new.tables, ours, strict=True):
        expected = plain.get_parameter(table.stored[0].parameters[0]).grad[NEW]
        torch.testing.assert_close(gradient, expected.view(6, -1), rtol=1e-3, atol=1e-4)


def test_the_figures_are_those_of_the_base_and_of_the_written_folder(run, job_for, held_out):
    job = job_for("qwen2", CAUSAL["qwen2"], steps=4)
    tuned = run(job)

    def bits_per_byte(reader):
        model, tokenizer, nats = load_model(Path(reader.name)), reader.tokenizer, 0
        for text in held_out:
            ids = torch.tensor([[0, *tokenizer.spec.backend().encode(text).ids]])
            nats += model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        return pytest.approx(nats / math.log(2) / 360, rel=1e-5)

    assert tuned.record["measured_bytes"] == 360
    assert tuned.record["base_bits_per_byte"] == bits_per_byte(job.teacher)
    assert tuned.record["tuned_bits_per_byte"] == bits_per_byte(job.model)


def test_a_transplant_with_scattered_new_ids_and_several_blocks(run, job_for, monkeypatch):
    def mostly_new(base):
        kept = {index: index for index in range(base.size) if index < 6 or index % 7 == 0}
        pieces = {index: (index // 2, 8) for index in range(base.size) if index not in kept}
        return Change(base, kept, pieces)

    monkeypatch.setattr(optimizer, "BLOCK_WIDTH", 6)
    job = job_for(change=mostly_new, steps=6)
    before, kept = weights(job), sorted(set(range(320)) - job.pieces.keys())
    tuned = run(job)
    (name,) = {tensor.name for tensor in job.tensors}
    assert tuned.record["tuned_bits_per_byte"] < tuned.record["mean_bits_per_byte"]
    assert torch.equal(weights(job)[name][kept], before[name][kept])


def test_the_steps_of_a_timed_run_repeat_it_exactly(run, job_for, monkeypatch):
    clock = itertools.count()
    timed = job_for(minutes=0.1)
    with monkeypatch.context() as patch:
        patch.setattr(tuning_loop, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
        taken = run(timed)
    assert (taken.record["steps"], taken.record["seconds"], taken.record["tokens"]) == (
        6,
        6,
        6 * 256,
    )

    counted, longer = job_for(steps=6), job_for(steps=7)
    run(counted)
    run(longer)
    assert same(weights(timed), weights(counted))
    assert not same(weights(timed), weights(longer))


class TestResume:
    @pytest.fixture
    def stopped(self, run, job_for, monkeypatch):
        """A job of 7 steps that was stopped in its fifth."""
        job, step = job_for(steps=7), tuning_loop.Optimizer.step

        def stop(self, gradient, number, rate):
            step(self, gradient, number, rate)
            if number == 5:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tuning_loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
            patch.setattr(tuning_loop.Optimizer, "step", stop)
            run(job)
        return job

    def test_gives_the_rows_of_an_unbroken_run(self, run, stopped, job_for):
        unbroken = job_for(steps=7)
        run(unbroken)
        assert run(stopped).record["resumed_step"] == 4
        assert same(weights(stopped), weights(unbroken))

    def test_not_with_other_text(self, run, stopped):
        other = replace(stopped, texts={"all": stopped.texts["all"][1:]})
        assert run(other).record["resumed_step"] == 0

    def test_not_from_a_damaged_file(self, run, stopped):
        (file,) = stopped.saved.iterdir()
        file.write_bytes(file.read_bytes()[:-10])
        assert run(stopped).record["resumed_step"] == 0


def test_rows_that_got_worse_are_not_written(run, job_for, monkeypatch):
    monkeypatch.setattr(NextToken, "rates", optimizer.Rates(-30.0, 40))
    job = job_for(steps=3)
    before = weights(job)
    tuned = run(job)
    assert "mean rows were kept" in tuned.notes[0]
    assert tuned.record["tuned_bits_per_byte"] == tuned.record["mean_bits_per_byte"]
    assert same(weights(job), before)


def test_too_little_text_is_named(run, job_for):
    (note,) = run(replace(job_for(steps=2), texts={"all": ["zq.kj."]})).notes
    assert "8 times over" in note


def test_a_head_cut_to_the_text_s_tokens_gives_the_gradients_of_a_model_without_the_others(job_for):
    job = job_for("phi")
    model = load_frozen(job.model.name, torch.device("cpu"))
    new, weights = NewRows(model, job.tensors, NEW), np.ones(1, np.float32)
    ids, outputs = np.array([[0, 320, 50, 325, 9, 321]], np.int32), np.array([0, 9, 50, 77, *NEW])
    cut = next_token_gradients(new, new.read(), ids, weights, outputs)
    model.lm_head.bias[np.setdiff1d(range(327), outputs)] = -1e9
    torch.testing.assert_close(cut, next_token_gradients(new, new.read(), ids, weights))


@pytest.mark.parametrize("lacking", ["pieces", "text"])
def test_with_nothing_to_train_a_note_says_so(run, job_for, lacking):
    job = job_for(steps=2)
    job = replace(job, pieces={}) if lacking == "pieces" else replace(job, texts={"all": []})
    tuned = run(job)
    assert tuned.record["steps"] == 0
    assert tuned.notes[0].startswith("Nothing was tuned")


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "accelerate", None)
    with pytest.raises(UserError, match=r"needs accelerate.*\.\[adapt\]"):
        require_libraries()
