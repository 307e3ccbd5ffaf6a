import json

import pytest
from tokenizers import Tokenizer, models

from support.evaluations import evaluate, on_bytes, on_words, saved, write_parallel
from support.runs import cli
from tokenloom import UserError
from tokenloom.cli import main


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(on_bytes(" cat"), tmp_path / "tok")
    (tmp_path / "text.txt").write_text("a cat")
    return tmp_path


def test_a_sweeps_folder_stands_for_its_runs(here, real_child):
    saved(on_bytes(), here / "sweep/vocab_size=8000")
    saved(on_bytes(" cat"), here / "sweep/vocab_size=16000")
    keys = ["tokenizers=[sweep/,./tok,sweep/vocab_size=8000]", "corpus.path=text.txt", "out=o"]
    process = cli("evaluate", *keys, "hidden_size=8")
    assert process.returncode == 0, process.stderr
    rows = json.loads((here / "o/metrics.json").read_bytes())["rows"]
    assert [(row["tokenizer"], row["tokens"]) for row in rows] == [
        *(("sweep/vocab_size=8000", 5), ("sweep/vocab_size=16000", 2), ("./tok", 2))
    ]
    assert "vocab_size=16000 and tok tie for the fewest tokens" in process.stdout
    assert process.stdout.endswith("o/report.html\n")
    assert "Tokens against size" in (here / "o/report.html").read_text()


def test_the_stored_config_repeats_the_run(here):
    first = evaluate(here, tokenizers=[str(here / "tok")], corpus="text.txt", context_window=7)
    assert evaluate(here, config=first.path / "config.yaml").metrics == first.metrics


def test_losing_text_wins_nothing(here, caplog):
    saved(on_words("a"), here / "lossy")
    folder = write_parallel(here / "p", en="a a", zh="你好你好 你好")
    result = evaluate(here, tokenizers=["lossy", "tok"], parallel=folder)
    lossy, sound = result.metrics["totals"]
    assert lossy["tokens"] < sound["tokens"]
    assert [each["lossy_languages"] for each in result.metrics["fairness"]] == [["zh"], []]
    shown = " ".join(str(result).split())
    assert "tok takes 22 tokens" in shown
    assert "tok alone keeps every language" in shown
    assert "Tokens 4† 22" in shown
    assert "Gini 0.000† 0.364" in shown
    assert "lossy loses text in zh" in shown
    assert "lossy loses text in zh" in caplog.text


def test_dropping_indentation_wins_nothing(here):
    code = "def cat():\n        return the cat\n"
    shown = str(evaluate(here, [code], tokenizers=["FacebookAI/xlm-roberta-base", "tok"]))
    assert "tok takes" in shown and "xlm-roberta-base takes" not in shown
    assert "exactly, so is not ranked" in " ".join(shown.split())


def test_it_says_what_was_skipped(here):
    (here / "a.jsonl").write_text('{"text": "a"}\n{"text": ""}\n{\n')
    shown = str(evaluate(here, tokenizers="tok", corpus={"path": "a.jsonl", "on_error": "skip"}))
    for expected in ("1 empty document", "1 broken record", "a.jsonl:3"):
        assert expected in shown


def test_names_stay_text_on_the_terminal_and_in_a_notebook(here):
    name = saved(on_bytes(), here / "[b]\x1b[2J")
    rows = [{"text": "a", "g": "[red]<i>"}, {"text": "b", "g": "all"}]
    result = evaluate(here, rows, tokenizers=name, corpus={"group_by": "g"})
    assert "[red]<i>" in str(result)
    assert "[b]\\x1b[2J" in str(result)
    assert "\x1b" not in str(result)
    html = result._repr_mimebundle_()["text/html"]
    assert "Bytes per token" in html
    assert "[red]&lt;i&gt;" in html


@pytest.mark.parametrize(
    ("keys", "mention"),
    [
        ("tokenizers=[tok]", "Set corpus.path, counts or parallel"),
        ("corpus.path=text.txt", "evaluate needs tokenizers"),
        ("tokenizers=[text.txt] corpus.path=text.txt", "text.txt seems to be plain text"),
        ("tokenizers=[./absent] corpus.path=text.txt", "no tokenizer at ./absent"),
        ("tokenizers=[pieces] corpus.path=text.txt", "pieces"),
        ("tokenizers=[no-unknown] corpus.path=text.txt", "no-unknown can't encode"),
        ("tokenizers=[hollow] corpus.path=text.txt", "hollow"),
        ("tokenizers=[tok] corpus.path=empty.txt", "empty.txt is empty"),
        ("tokenizers=[tok] corpus.path=blank.jsonl", "The corpus holds no text"),
        ("tokenizers=[tok] parallel=absent", "parallel=absent is not a folder"),
        ("tokenizers=[tok] counts=tok", "not a complete counts folder"),
        ("tokenizers=[tok] corpus.path=text.txt hidden_size=0", "hidden_size"),
        ("tokenizers=[tok] corpus.path=text.txt price_per_million=nan", "price_per_million"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(here, capsys, keys, mention):
    (here / "empty.txt").touch()
    (here / "blank.jsonl").write_text('{"text": ""}\n')
    (here / "pieces").mkdir()
    (here / "pieces/tokenizer.model").write_bytes(b"\n\x01not a model")
    saved(Tokenizer(models.WordLevel({"a": 0}, "[UNK]")), here / "no-unknown")
    saved(Tokenizer(models.BPE()), here / "hollow")
    before = set(here.iterdir())
    assert main(["evaluate", *keys.split(), "out=o"]) == 2
    error = capsys.readouterr().err
    error = error[error.index("error:") :]
    assert mention in error
    assert len(error.splitlines()) <= 2
    assert set(here.iterdir()) == before


def test_an_earlier_evaluation_is_replaced_only_on_request(here):
    evaluate(here, ["a"], tokenizers="tok")
    with pytest.raises(UserError, match="overwrite=true"):
        evaluate(here, ["a"], tokenizers="tok", overwrite=False)
