"""Tuning as users reach it: under the launcher, and on through the examples in the docs."""

import re
from contextlib import suppress
from pathlib import Path

import datasets
import pytest
import torch
from transformers import AutoTokenizer

import tokenloom
from support.models import load_model, logits, save_model
from support.runs import launched_cli, manifest
from support.texts import invented, write_jsonl
from tokenloom.modelling.launch import as_main_process, launched_rank

DOCS = Path(__file__).resolve().parents[2] / "docs/tuning.md"


def extend(base, corpus, out, **tune):
    keys = {"corpus": {"path": str(corpus)}, "new_tokens": 20, "threads": 1, "tune": tune}
    return tokenloom.extend(base=str(base), out=out, **keys).path


def test_two_launched_processes_write_one_folder(tmp_path):
    base = save_model(tmp_path / "base", "qwen2")
    corpus = write_jsonl(tmp_path / "ru.jsonl", invented("ru", 40))
    keys = f"base={base} corpus.path={corpus} new_tokens=20 threads=2 out={tmp_path}/runs/two"
    tune = "tune.steps=1 tune.batch_tokens=1024"
    process = launched_cli("extend", *keys.split(), *tune.split())
    assert process.stdout.count("Extended from") == 1
    (two,) = (tmp_path / "runs").iterdir()

    # One process with both batches takes the same step.
    one = extend(base, corpus, tmp_path / "one", steps=1, batch_tokens=2048)
    shared, alone = manifest(two)["tuning"], manifest(one)["tuning"]
    assert (shared["processes"], shared["tokens"]) == (2, alone["tokens"])
    gain = alone["mean_bits_per_byte"] - alone["tuned_bits_per_byte"]
    assert shared["tuned_bits_per_byte"] == pytest.approx(
        alone["tuned_bits_per_byte"], abs=gain / 100
    )
    ids = manifest(two)["new_ids"]
    torch.testing.assert_close(
        logits(load_model(two), ids), logits(load_model(one), ids), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}, 1),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}, 0),
        ({"WORLD_SIZE": "1", "RANK": "0", "LOCAL_RANK": "0"}, None),
        ({"WORLD_SIZE": "2", "RANK": "1"}, None),
    ],
)
def test_without_tuning_only_the_main_process_goes_on(monkeypatch, variables, rank):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert launched_rank() == rank
    entered = False
    with suppress(SystemExit), as_main_process(tunes=False):
        entered = True
    assert entered == (not rank)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("family", ["llama", "qwen2"], ids=["tied", "untied"])
def test_the_next_steps_in_the_docs(family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    # As in a launched script that calls the function in its main process only.
    with monkeypatch.context() as launched:
        for name, value in {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}.items():
            launched.setenv(name, value)
        corpus = write_jsonl(tmp_path / "ru.jsonl", invented("ru", 12))
        folder = extend(save_model(tmp_path / "base", family), corpus, "smol-ru", steps=2)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)

    start, full, merged = map(load_model, [folder, Path("smol-ru-full"), Path("smol-ru-merged")])
    ids, new = names["blocks"][0]["input_ids"], manifest(folder)["new_ids"]
    batch = torch.tensor([ids])
    for trained in (full, merged):
        assert trained(batch, labels=batch).loss < start(batch, labels=batch).loss
    torch.testing.assert_close(logits(merged, ids), logits(names["adapted"].eval(), ids))
    for table in ("get_input_embeddings", "get_output_embeddings"):
        moved = (getattr(merged, table)().weight != getattr(start, table)().weight).any(1)
        assert set(ids) & set(new) <= set(moved.nonzero().flatten().tolist()) <= set(new)
    assert AutoTokenizer.from_pretrained("smol-ru-merged").vocab == names["tokenizer"].vocab
