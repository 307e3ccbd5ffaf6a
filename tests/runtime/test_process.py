"""tokenloom as a guest: in threads, in pools, and when something beneath it fails."""

import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import tokenloom
from support.runs import assert_user_error, cli, real_cli, table
from support.texts import SMALL, write_jsonl
from tokenloom import UserError
from tokenloom.runtime.child import Child

ENDLESS = "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}"


def run_python(program, *arguments, cwd):
    (cwd / "program.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "program.py", *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_calls_from_several_threads_all_succeed(tmp_path):
    def count(number):
        keys = {"pre_tokenizer": ("gpt2", "llama3", "bert")[number % 3], "threads": 1 + number % 2}
        return table(tokenloom.count(SMALL[:3], out=tmp_path / str(number), **keys))

    environment = dict(os.environ)
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(count, range(40)))
    assert tables[3:] == tables[:-3] and dict(os.environ) == environment


def test_a_first_call_leaves_no_trace_and_a_pool_worker_may_call(tmp_path):
    for name in "ab":
        write_jsonl(tmp_path / f"corpus/{name}.jsonl", SMALL)
    (tmp_path / "corpus/c.csv").write_text("text\nsome words\n")
    program = """
import csv, logging, multiprocessing, os, random, signal, sys
import tokenloom

def state():
    handlers = logging.getLogger().handlers[:], signal.getsignal(signal.SIGINT)
    return csv.field_size_limit(), random.getstate(), dict(os.environ), sys.gettrace(), handlers

def count(out):
    keys = {"corpus": "corpus", "threads": 16, "engine": "tokenizers"}
    return tokenloom.count(out=out, **keys).path.name

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        within = pool.apply_async(count, ["within"])
        before = state()
        tokenloom.count(corpus="corpus", out="outside")
        assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
        print(within.get())
"""
    assert run_python(program, cwd=tmp_path) == "within\n"
    assert table(tmp_path / "within") == table(tmp_path / "outside")


def test_a_pattern_that_backtracks_without_end_is_refused_first(real_child, tmp_path, capfd):
    write_jsonl(tmp_path / "a.jsonl", ["Tiny."])
    for command in ("train", "count"):
        done = cli(
            command, "corpus.path=a.jsonl", r"pre_tokenizer.pattern=(\w+\s?)+\.", cwd=tmp_path
        )
        assert_user_error(done, "backtracks without end")
    assert "panick" not in capfd.readouterr().err


@pytest.mark.parametrize("template", [ENDLESS, "{{ 'a' * 10 ** 12 }}"])
def test_an_endless_template_is_stopped(train, template):
    with pytest.raises(UserError, match="doesn't finish"):
        train(SMALL[:3], chat={"template": template})
    folder = train(SMALL[:3]).path
    (folder / "chat_template.jinja").write_text(template)
    (finding,) = tokenloom.check(tokenizer=folder).findings
    assert (finding.name, finding.severity) == ("broken-template", "error")
    with pytest.raises(UserError, match="doesn't finish"):
        tokenloom.inspect(tokenizers=[folder], messages=[{"role": "user", "content": "Hi"}])


def test_no_child_outlives_its_parent(tmp_path):
    # The child kills its parent, and then sleeps.
    work = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); "
    work += "os.kill(os.getppid(), 9); time.sleep(60)"
    program = f"from tokenloom.runtime.child import BriefChild; BriefChild().call(exec, {work!r})"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -9
    try:
        child = psutil.Process(int((tmp_path / "pid").read_text()))
    except psutil.NoSuchProcess:
        return
    _, alive = psutil.wait_procs([child], timeout=10)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_a_killed_child_is_two_lines(real_child):
    with Child() as child, pytest.raises(UserError, match="was killed") as caught:
        child.call(signal.raise_signal, signal.SIGKILL)
    assert len(str(caught.value).splitlines()) == 2


def test_a_limit_on_address_space_is_two_lines_or_no_trouble(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)

    write_jsonl(tmp_path / "a.jsonl", SMALL)
    done = real_cli("train", "corpus.path=a.jsonl", "out=tok", cwd=tmp_path, preexec_fn=limit)
    if done.returncode:
        assert_user_error(done, "ulimit -v")
    else:
        assert (tmp_path / "tok/tokenizer.json").exists()


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_ctrl_c_without_out_prints_the_out_to_pass(tmp_path, monkeypatch):
    write_jsonl(tmp_path / "a.jsonl", SMALL)
    with monkeypatch.context() as patch:
        patch.setattr("tokenloom.commands.train.write_folder", interrupt)
        stopped = cli("train", "corpus.path=a.jsonl", cwd=tmp_path)
    assert stopped.returncode == 130
    (out,) = [word for word in stopped.stderr.split() if word.startswith("out=")]
    assert "already counted" in cli("train", "corpus.path=a.jsonl", out, cwd=tmp_path).stdout
    assert not list(tmp_path.glob("outputs/.*"))


def test_ctrl_c_promises_nothing_where_there_is_no_work(monkeypatch):
    monkeypatch.setattr("tokenloom.commands.inspect.read_text", interrupt)
    assert cli("inspect", "tokenizers=any", "text=a").stderr == "Stopped.\n"
