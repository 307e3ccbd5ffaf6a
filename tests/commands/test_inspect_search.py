import re
import shutil

import pytest

import tokenloom
from support.evaluations import on_bytes
from support.runs import assert_user_error, backend, cli
from support.texts import SMALL
from support.vocab_tables import vocab_rows
from tokenloom.measure.vocab_table import training

pytestmark = pytest.mark.fast


@pytest.fixture(scope="module")
def folder(train):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(training.SAMPLE_BYTES, "tokenizers", 30_000)
        return train([*SMALL, " thzq" * 200], vocab_size=600).path


def test_it_lists_what_matches_with_its_figures_and_the_suspects_first(folder):
    tokenizer = backend(folder)
    wanted = [i for i in range(600) if re.search("^ th[a-z]+", tokenizer.decode([i]))]
    (found,) = tokenloom.inspect(tokenizers=folder, search="^ th[a-z]+").ids.values()
    assert sorted(found) == wanted
    shown = cli(
        "inspect", f"tokenizers={folder}", "search=^ th[a-z]+", "limit=2", check=True
    ).stdout
    assert f"{len(wanted)} of 600 tokens match" in shown and f"And {len(wanted) - 2} more" in shown
    assert re.search(r"␣thzq +piece +Latin +200 all +1 one document", shown.splitlines()[2])

    (the,) = (row for row in vocab_rows(folder) if row["text"] == "␣the")
    shown = cli("inspect", f"tokenizers={folder}", "search=^ the$", check=True).stdout
    assert f"{int(the['count']):,} all" in shown and f"*{the['documents']}" in shown
    assert "of a sample of the training text" in shown


def test_any_tokenizer_is_searched_and_its_tokens_stay_text():
    result = tokenloom.inspect(tokenizers=on_bytes("[red]\x1b[2J"), search=r"red\].*J")
    assert "[red]\\x1b[2J" in str(result) and "no vocab.tsv" in str(result)


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.tsv"])
def test_figures_that_may_be_of_other_tokens_are_left_out(folder, tmp_path, name):
    file = shutil.copytree(folder, tmp_path / "copy") / name
    file.write_bytes(file.read_bytes() + b"\n")
    done = cli("inspect", f"tokenizers={file.parent}", "search=thzq", check=True)
    assert "vocab.tsv are left out" in done.stderr
    assert "␣thzq" in done.stdout and "documents" not in done.stdout


def test_a_derived_folder_has_no_table_of_its_base(folder, tmp_path):
    pruned = tokenloom.prune(base=folder, ban=["thzq"], weights=False, out=tmp_path / "pruned")
    tokenloom.export(tokenizer=folder, format="hf", out=tmp_path / "hf")
    assert not list(tmp_path.rglob("vocab.tsv"))
    assert list(tokenloom.inspect(tokenizers=pruned, search="thzq").ids.values()) == [[]]


def test_mistakes(folder):
    assert_user_error(cli("inspect", f"tokenizers={folder}", "search=(a"), "search", "RE2")
    assert_user_error(cli("inspect", f"tokenizers={folder}", "search=a", "text=b"), "no text")
