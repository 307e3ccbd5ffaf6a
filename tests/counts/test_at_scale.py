"""Threads, processes, clusters, spills and resumed runs all give the same counts."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.hub import LoopbackHub
from support.runs import COMMAND, assert_user_error, file_bytes, manifest, real_cli, table
from support.texts import invented, write_jsonl
from tokenloom import UserError
from tokenloom.config.schema import ModelConfig
from tokenloom.counts import build, workers
from tokenloom.counts.folder import open_counts
from tokenloom.runtime.budget import LEAST_MEMORY, Budget
from tokenloom.trainers.memory_plan import training_bytes

SHARDS = [invented("ru", 150, seed=seed) for seed in range(4)]
TEXTS = [text for shard in SHARDS for text in shard]


@pytest.fixture(scope="module")
def expected(count):
    return count(TEXTS)


@pytest.fixture
def files(tmp_path):
    return [write_jsonl(tmp_path / f"data/{n}.jsonl", texts) for n, texts in enumerate(SHARDS)]


@pytest.fixture
def web(files):
    with LoopbackHub() as server:
        server.urls = [server.add_file(file.name, file.read_bytes()) for file in files]
        server.corpus = f"corpus.path=[{','.join(server.urls)}]"
        yield server


def assert_same(counts, expected):
    assert table(counts) == table(expected)
    assert open_counts(Path(counts)).sample("all") == open_counts(expected.path).sample("all")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_threads_file_order_and_spills_change_nothing(count, expected, files, monkeypatch, engine):
    assert_same(count(corpus={"path": files[::-1]}, threads=1, engine=engine), expected)
    monkeypatch.setattr(workers, "_MOST_TABLE_BYTES", 1)
    monkeypatch.setattr("tokenloom.counts.build._SPILLED_BYTES_A_SUM", 50_000)
    spilled = count(corpus={"path": files}, threads=9, engine=engine)
    assert len(list((spilled.path / "table").iterdir())) > 5
    assert_same(spilled, expected)


def test_worker_processes_count_the_same_and_report_errors(count, expected, files, monkeypatch):
    monkeypatch.setattr(workers, "SMALL_CORPUS_BYTES", 0)
    assert_same(count(corpus={"path": files}, threads=2), expected)
    files[2].write_text(files[2].read_text() + "{\n")
    with pytest.raises(UserError, match=r"2\.jsonl.*151"):
        count(corpus={"path": files}, threads=2)


def test_many_tiny_files_are_counted_together(count, expected, tmp_path):
    for index in range(0, len(TEXTS), 2):
        write_jsonl(tmp_path / f"{index}.jsonl", TEXTS[index : index + 2])
    assert_same(count(corpus={"path": tmp_path}), expected)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_reads_no_finished_shard_again(train, web, tmp_path, stop):
    command = ["train", web.corpus, "threads=1", "vocab_size=500", f"out={tmp_path}/tok"]
    gate = web.block("2.jsonl")
    with subprocess.Popen([*COMMAND, *command], stderr=subprocess.PIPE) as first:
        assert gate.reached.wait(120)
        assert_user_error(real_cli(*command), "Another run")
        first.send_signal(stop)
        time.sleep(1)
        gate.opened.set()
        assert b"Traceback" not in first.communicate()[1]
    assert not (tmp_path / "tok").exists()
    web.requests.clear()
    real_cli(*command, check=True)
    assert manifest(tmp_path / "tok")["resumed_shards"] == 2
    assert not [r for r in web.requests if r.method == "GET" and r.path.endswith("/1.jsonl")]
    assert file_bytes(tmp_path / "tok") == file_bytes(train(TEXTS, vocab_size=500))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "tok"]


@pytest.mark.parametrize("change", ["nothing", "file", "split", "specials", "drop"])
@pytest.mark.fast
def test_changed_inputs_and_settings_are_never_mixed_in(
    count, files, tmp_path, monkeypatch, change
):
    monkeypatch.setattr(build, "_WORTH_RESUMING_BYTES", 0)
    keys = {"corpus": {"path": files}, "threads": 1}
    whole = files[3].read_text()
    files[3].write_text(whole + "{\n")
    with pytest.raises(UserError, match=r"3\.jsonl"):
        count(**keys, out=tmp_path / "counts")
    files[3].write_text(whole)
    if change == "file":
        write_jsonl(files[0], ["another text"])
    keys |= {
        "split": {"pre_tokenizer": "bert"},
        "specials": {"specials": {"extra": ["аб"]}},
        "drop": {"corpus": {"path": files, "drop": ["аб"]}},
    }.get(change, {})
    resumed = count(**keys, out=tmp_path / "counts")
    assert resumed._outcome._manifest["resumed_shards"] == {"nothing": 3, "file": 2}.get(change, 0)
    assert table(resumed) == table(count(**keys))


def test_a_network_fault_is_retried_and_then_reported(count, expected, web, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenloom.errors.WAITS", (0, 0, 0))
    web.fail("0.jsonl", 503, times=1)  # met while the columns are being learned
    web.fail("3.jsonl", "drop", times=2)
    assert_same(count(corpus={"path": web.urls}), expected)
    web.fail("3.jsonl", 503)
    with pytest.raises(UserError, match=r"(?s)3\.jsonl.*go on from the finished shards"):
        count(corpus={"path": web.urls}, threads=1, out=tmp_path / "counts")
    web.faults.clear()
    resumed = count(corpus={"path": web.urls}, out=tmp_path / "counts")
    assert resumed._outcome._manifest["resumed_shards"] == 3
    assert_same(resumed, expected)


def test_a_local_cluster(expected, files, tmp_path):
    done = real_cli(
        "count", "corpus.path=data", "cluster=local", "threads=2", "out=c", cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert_same(tmp_path / "c", expected)


def test_a_real_scheduler_survives_a_killed_worker(expected, web, tmp_path):
    def dask(module, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{module}", *arguments]
        options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        started.append(subprocess.Popen(command + options, cwd="/", stderr=subprocess.DEVNULL))
        return started[-1]

    def is_downloading(worker):
        port = int(web.url.rpartition(":")[2])
        return any(
            c.raddr and c.raddr.port == port for c in psutil.Process(worker.pid).net_connections()
        )

    started, file = [], tmp_path / "scheduler.json"
    try:
        dask("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        pair = [dask("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
        gate = web.block("2.jsonl")
        run = subprocess.Popen(
            [*COMMAND, "count", web.corpus, f"cluster={address}", "out=c"], cwd=tmp_path
        )
        started.append(run)
        assert gate.reached.wait(120)
        next(filter(is_downloading, pair)).kill()
        gate.opened.set()
        assert run.wait(120) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert_same(tmp_path / "c", expected)


@pytest.mark.fast
def test_a_cluster_cannot_read_python_data(count):
    with pytest.raises(UserError, match="held in Python"):
        count(iter(TEXTS), cluster="local")


@pytest.fixture
def tight_memory(monkeypatch):
    """The least `memory` now leaves room for 5,000 words, a quarter of those in the files."""
    room = training_bytes(ModelConfig(), "native", 500, 5000, 80_000)
    monkeypatch.setattr("tokenloom.trainers.memory_plan.PROCESS_BYTES", LEAST_MEMORY - room)
    monkeypatch.setattr("tokenloom.trainers.memory_plan._VERIFYING_BYTES", 0)


def test_a_memory_bound_thins_and_the_config_repeats_that(train, files, tight_memory):
    keys = {"corpus": {"path": files}, "vocab_size": 500}
    thinned = train(**keys, memory=LEAST_MEMORY)
    assert manifest(thinned)["thinning"] > 1
    assert any("thinned" in note for note in manifest(thinned)["notes"])
    assert file_bytes(train(**keys, memory=LEAST_MEMORY, threads=1)) == file_bytes(thinned)
    assert file_bytes(train(config=thinned.path / "config.yaml")) == file_bytes(thinned)
    with pytest.raises(UserError, match="thinning=null"):
        train(**keys, memory=LEAST_MEMORY, thinning=1)
    assert (
        file_bytes(train(**keys, memory="5GB")) == file_bytes(train(**keys)) != file_bytes(thinned)
    )


def test_a_small_machine_stops_the_run_and_keeps_the_counts(
    train, files, tmp_path, tight_memory, monkeypatch
):
    monkeypatch.setattr("tokenloom.runtime.budget.machine_memory", lambda: LEAST_MEMORY)
    keys = {
        "corpus": {"path": files},
        "vocab_size": 500,
        "out": tmp_path / "tok",
        "engine": "native",
    }
    with pytest.raises(UserError, match="Pass memory=800MB"):
        train(**keys)
    assert manifest(train(**keys, memory="800MB"))["resumed_shards"] == 4


@given(st.integers(1, 256), st.integers(LEAST_MEMORY, 10**11), st.integers(0, 999), st.booleans())
@pytest.mark.fast
def test_the_workers_fit_their_budget(threads, memory, tasks, processes):
    planned = workers.plan_workers(
        Budget(threads, memory, True), tasks=tasks, native=True, processes=processes
    )
    counting = planned.count * planned.threads_each
    assert 1 <= counting <= threads
    assert planned.table_bytes >= 10_000_000
    assert (
        1 + planned.count * planned.processes
    ) * 200_000_000 + counting * 3 * planned.table_bytes < memory
