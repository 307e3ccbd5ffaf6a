"""The worked example of docs/next-version.md, and the keys that it uses."""

import shlex

import pytest

import tokenloom
from support.examples import block, run_all, write_corpora
from support.runs import assert_user_error, backend, cli, manifest
from support.texts import SMALL


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = write_corpora(tmp_path_factory.mktemp("versions"))
    run_all(block("next-version.md", "sh"), folder)
    return folder


def unmet(new, old, require="same_ids"):
    result = tokenloom.check(tokenizer=new, against=old, require=require)
    found = [finding.message for finding in result.findings if finding.name == "changed-ids"]
    assert not (found and result.ok)
    return "".join(found)


def test_the_next_version_keeps_the_ids(versions):
    old, new = (backend(versions / name).get_vocab() for name in ("v1", "v1.2"))
    assert new["<|tool|>"] == old.pop("<|reserved_0|>")
    assert old.items() < new.items()
    assert "new tokens" in unmet(versions / "v1.2", versions / "v1.1", "equivalent")
    assert "gone" in unmet(versions / "v1.1", versions / "v1.2")
    assert not unmet(versions / "v1", versions / "v1", "equivalent")


def test_training_again_with_one_more_special_fails_the_check(versions, train):
    again = train(corpus=versions / "data", vocab_size=2000, specials={"reserved": 9})
    done = cli("check", f"tokenizer={again}", f"against={versions / 'v1'}", "require=same_ids")
    assert (done.returncode, "error changed-ids" in done.stdout) == (1, True)
    assert_user_error(cli("check", f"tokenizer={again}", "require=same_ids"), "against")


def test_other_rules_fail_the_check_though_no_id_moves(versions, tmp_path):
    keys = {"base": versions / "v1.1", "weights": False}
    with_bos = tokenloom.extend(**keys, specials={"add_bos": True}, out=tmp_path / "a")
    assert "other rules" in unmet(with_bos, versions / "v1")


@pytest.mark.parametrize("recipe", ["llama3", "llama2", "t5", "bert"])
def test_whatever_extend_adds_passes_the_check(versions, train, tmp_path, recipe):
    old = train(SMALL[::3], recipe=recipe, vocab_size=900, specials={"reserved": 2})
    new = tokenloom.extend(
        base=old,
        weights=False,
        corpus=versions / "more",
        new_tokens=60,
        words=["tokenloom"],
        specials={"rename": {"<|reserved_1|>": "<|système|>"}, "extra": ["<é>"]},
        out=tmp_path / "new",
    )
    assert not unmet(new, old)


@pytest.mark.parametrize("base", ["v1", "google-bert/bert-base-uncased"])
def test_extend_points_to_free_slots_with_a_key_that_works(versions, base, tmp_path):
    keys = ["extend", f"base={base}", "weights=false", "specials.extra=[<|a:b|>]"]
    cli(*keys, f"out={tmp_path / 'grown'}", cwd=versions, check=True)
    (hint,) = (note for note in manifest(tmp_path / "grown")["notes"] if "free slots" in note)
    (key,) = shlex.split(hint.partition(" add ")[2].removesuffix("."))
    cli(*keys, key, f"out={tmp_path / 'kept'}", cwd=versions, check=True)
    made = manifest(tmp_path / "kept")
    assert made["vocab_size"] == made["vocab_size_before"]
    assert not any("free slots" in note for note in made["notes"])
    assert not unmet(tmp_path / "kept", versions / base if base == "v1" else base)
