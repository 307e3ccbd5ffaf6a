"""`probe`, with models that train in a moment."""

import json
import math
import runpy
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from transformers import LlamaForCausalLM

import tokenloom
from support.evaluations import on_bytes, on_words, saved
from support.runs import cli, launched_cli, summary
from support.texts import invented, write_jsonl
from tokenloom.modelling.probe import trials
from tokenloom.modelling.probe.model import ProbeModel
from tokenloom.modelling.probe.plan import Design
from tokenloom.modelling.probe.results import interval
from tokenloom.modelling.probe.text import survey_corpus

SMALL = "hidden_size=16 layers=1 sequence_length=16 batch_tokens=128 threads=1"
KEYS = f"tokenizers=[bytes,words] corpus.path=train corpus.group_by=file test_path=test {SMALL}"
WORDS = [" the", " cat", " sat", " upon", " mats"]

# SIGKILL, in the middle of the second model, just after a checkpoint.
KILLED = """
import os, signal, sys
from tokenloom.cli import main
from tokenloom.modelling.probe import trials

trials.SECONDS_BETWEEN_CHECKPOINTS, save = 0, trials.Checkpoint.save
def save_and_die(self, step, seconds):
    save(self, step, seconds)
    if step == 5 and any(self.folder.parent.glob("*.json")):
        os.kill(os.getpid(), signal.SIGKILL)
trials.Checkpoint.save = save_and_die
main(sys.argv[1:])
"""


def write_texts(folder, part):
    """In `song` each word tells the next, and in `noise` no letter does."""
    first, size = (0, 40) if part == "train" else (40, 6)
    songs = ["".join(WORDS) * (n % 7 + 3) + " the" * (n // 7) for n in range(first, first + size)]
    write_jsonl(folder / part / "song.jsonl", songs)
    write_jsonl(folder / part / "noise.jsonl", invented("en", size // 2, seed=first))


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    saved(on_bytes(), folder / "bytes")
    saved(on_bytes(*WORDS), folder / "words")
    saved(on_words("the"), folder / "lossy")
    for part in ("train", "test"):
        write_texts(folder, part)
    return folder


def figures(folder):
    metrics = json.loads((folder / "metrics.json").read_bytes())
    for total in metrics["totals"]:
        del total["seconds"]
    return metrics


RUN = [*KEYS.split(), "budget=5000", "seeds=2"]


@pytest.fixture(scope="module")
def unbroken(here):
    return cli("probe", *RUN, "out=unbroken", cwd=here, check=True), figures(here / "unbroken")


def test_each_model_gets_the_same_compute_and_learns_more_than_frequencies(unbroken):
    process, metrics = unbroken
    on_letters, on_whole_words = totals = metrics["totals"]
    assert on_letters["trained_bytes"] == approx(5000, rel=0.02)
    assert on_whole_words["trained_bytes"] > 6000
    assert on_whole_words["flops"] == approx(on_letters["flops"], rel=0.02)
    rows = {(row["tokenizer"], row["group"]): row for row in metrics["rows"]}
    for total in totals:
        song, noise = (rows[total["tokenizer"], group] for group in ("song", "noise"))
        assert song["bits_per_byte"] < 0.7 * song["frequency_bits_per_byte"]
        # No model can beat the source's own entropy, as one that saw its targets would.
        assert noise["bits_per_byte"] > 3.2
        mean = sum(metrics["mix"][row["group"]] * row["bits_per_byte"] for row in (song, noise))
        assert total["bits_per_byte"] == approx(mean)
        assert total["interval"] == approx(12.706 * abs(np.diff(total["seeds"])[0]) / 2, rel=1e-3)
        assert total["interval"] > 0
    change = on_whole_words["bits_per_byte"] / on_letters["bits_per_byte"] - 1
    assert on_whole_words["change"] == approx(change)
    assert "on equal compute" in " ".join(process.stdout.split())


def test_a_killed_probe_goes_on_from_its_checkpoint(here, unbroken, monkeypatch):
    arguments = ["probe", *RUN, "out=killed"]
    killed = subprocess.run([sys.executable, "-c", KILLED, *arguments], cwd=here, timeout=600)
    assert killed.returncode == -signal.SIGKILL and not (here / "killed").exists()
    steps, backward = [], ProbeModel.backward
    monkeypatch.setattr(ProbeModel, "backward", lambda *given: steps.append(backward(*given)))
    cli(*arguments, cwd=here, check=True)
    first, second = (total["steps"] for total in unbroken[1]["totals"])
    assert len(steps) == first + 2 * second - 5
    assert figures(here / "killed") == unbroken[1]
    assert not list(here.glob(".killed*"))


def test_two_launched_processes_give_the_same_figures(here, unbroken):
    process = launched_cli("probe", *RUN, "out=launched", cwd=here)
    assert process.stdout.count("The baseline is") == 1
    assert figures(here / "launched") == unbroken[1]


def test_the_loss_and_its_gradients_are_those_of_transformers():
    counts, design = np.arange(50) % 7, Design(16, 2, 8, 24, 0.01)
    model = ProbeModel(design, counts, 0, torch.device("cpu"))
    model.dtype, model._chunk, model._logits = torch.float32, 5, torch.empty(5, 50)
    ids = np.random.default_rng(0).integers(0, 51, 22)
    ids[[0, 9]] = 50
    ((inputs, targets),) = trials._batches(ids, model, design)
    model.backward(inputs, targets)

    stock = LlamaForCausalLM(model.body.config)
    stock.model.load_state_dict(model.body.state_dict())
    stock.lm_head.weight = stock.model.embed_tokens.weight
    prior = torch.tensor((counts + 0.5) / (counts + 0.5).sum()).log()
    logits = stock(inputs).logits[..., :50].flatten(0, 1) + prior
    places = np.flatnonzero(ids[1:] != 50)
    loss = -logits.log_softmax(-1)[places, ids[1:][places]].sum()
    (loss / 24).backward()
    by_frequency = -prior[ids[1:][places]].sum().item()
    assert model.nats(inputs, targets) == approx((loss.item(), by_frequency), rel=1e-5)
    for ours, theirs in zip(model.body.parameters(), stock.model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    matrices = [each.numel() for each in stock.parameters() if each.dim() == 2]
    assert design.parameters(51) == sum(matrices)


@pytest.mark.parametrize(("seeds", "t"), [(2, 12.706), (3, 4.303), (5, 2.776), (31, 2.042)])
def test_an_interval_is_students(seeds, t):
    values = [math.sin(n) for n in range(seeds)]
    assert interval(values) == approx(t * statistics.stdev(values) / seeds**0.5, rel=1e-3)


@pytest.mark.parametrize("given", [False, True], ids=["held out", "also in the corpus"])
def test_no_model_trains_on_the_text_that_it_is_scored_on(tmp_path, monkeypatch, given):
    texts, seen = [chr(0x100 + n) * 20 for n in range(60)], {"backward": set(), "nats": set()}
    for name, method in ((name, getattr(ProbeModel, name)) for name in seen):

        def watched(self, inputs, targets, name=name, method=method):
            seen[name].update(targets.flatten().tolist())
            return method(self, inputs, targets)

        monkeypatch.setattr(ProbeModel, name, watched)
    keys = {"corpus": {"holdout": 0.2}}
    if given:
        keys = {"test_path": write_jsonl(tmp_path / "test.jsonl", texts[:9])}
    keys |= {key: int(value) for key, value in (each.split("=") for each in SMALL.split())}
    tokenizer = on_bytes(*(text[0] for text in texts))
    result = tokenloom.probe(
        texts, tokenizers=tokenizer, budget=4000, seeds=1, out=tmp_path / "o", **keys
    )
    assert seen["backward"] & seen["nats"] == {tokenizer.get_vocab_size()}  # before each passage
    assert len(seen["backward"] | seen["nats"]) > 55 and len(seen["nats"]) > 5
    assert "With one seed" in summary(result) and "times over" in summary(result)


def test_a_source_with_groups_from_a_column_gets_its_fixed_share(tmp_path, monkeypatch):
    def survey(*arguments):
        surveys.append(survey_corpus(*arguments))
        return surveys[-1]

    surveys, texts = [], invented("en", 20)
    monkeypatch.setattr("tokenloom.commands.probe.survey_corpus", survey)
    for lang in "ab":
        write_jsonl(tmp_path / "web" / f"{lang}.jsonl", texts, lang=lang)
    web = {"path": str(tmp_path / "web"), "group_by": "lang"}
    sources = {"web": web, "code": str(write_jsonl(tmp_path / "code.jsonl", texts))}
    keys = {key: int(value) for key, value in (each.split("=") for each in SMALL.split())}
    keys |= {"corpus": {"sources": sources, "holdout": 0.3}, "mix": {"fixed": {"web": 0.2}}}
    tokenloom.probe(tokenizers=on_bytes(), budget=2000, seeds=1, out=tmp_path / "o", **keys)
    assert surveys[0].shares == approx({"a": 0.1, "b": 0.1, "code": 0.8})


def test_duplicates_are_left_out(here, tmp_path):
    song, noise = (f"train/{name}.jsonl" for name in ("song", "noise"))
    keys = [*SMALL.split(), "tokenizers=bytes", "budget=1000", "seeds=1", "corpus.holdout=0.3"]
    keys += [f"corpus.sources.a.path={song}", f"corpus.sources.b.path={noise}"]
    cli("probe", *keys, f"out={tmp_path}/once", cwd=here, check=True)
    (tmp_path / "twice.jsonl").write_bytes((here / noise).read_bytes() * 2)
    keys[-1] = f"corpus.sources.b.path={tmp_path}/twice.jsonl"
    cli("probe", *keys, "corpus.dedup=documents", f"out={tmp_path}/twice", cwd=here, check=True)
    assert figures(tmp_path / "twice")["mix"] == figures(tmp_path / "once")["mix"]


@pytest.mark.parametrize(
    ("keys", "mention"),
    [
        ("tokenizers=[lossy]", "lossy loses"),
        ("hidden_size=15", "hidden_size=15 is odd"),
        ("batch_tokens=100", "Use batch_tokens=96"),
        ("batch_tokens=16000", "under two steps"),
        ("mix.weights.sung=1", "Did you mean song?"),
        ("test_path=[] corpus.holdout=0", "holds no document out"),
        ("test_path=train", "no text to train on but the test text"),
        ("test_path=absent", "absent"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(here, keys, mention):
    before = set(here.iterdir())
    merged = {each.split("=")[0]: each for each in [*RUN, *keys.split(), "out=o"]}
    process = cli("probe", *merged.values(), cwd=here)
    assert process.returncode == 2 and mention in process.stderr
    assert set(here.iterdir()) == before


def test_the_script_prints_its_table_for_equal_text(here, monkeypatch, capsys):
    monkeypatch.chdir(here)
    options = (
        "bytes words --train train --test test --megabytes 0.01 --seeds 1 --width 8 --layers 1"
    )
    monkeypatch.setattr(sys, "argv", ["probe", *options.split()])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/probe.py"), None, "__main__")
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    on_letters, on_whole_words = (int(row[4].replace(",", "")) for row in rows)
    assert on_letters == approx(10_000, rel=0.05) and on_whole_words < 8000
