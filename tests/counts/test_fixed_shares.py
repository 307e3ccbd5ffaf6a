import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.evaluations import evaluate, on_bytes, write_parallel
from support.runs import assert_user_error, cli, file_bytes, manifest
from support.texts import invented, write_jsonl
from tokenloom import UserError
from tokenloom.config.schema import MixConfig
from tokenloom.counts.mix import mix_factors

pytestmark = pytest.mark.fast

SIZES = {"c": 100, "py": 400, "en": 900, "zh": 100}
SOURCES = {"code": ["c", "py"], "web": ["en", "zh"]}


def shares(sizes=SIZES, sources=SOURCES, **keys):
    mixed = {g: f * sizes[g] for g, f in mix_factors(MixConfig(**keys), sizes, sources).items()}
    return [size / sum(mixed.values()) for size in mixed.values()]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"fixed": {"py": 0.45}}, [0.05, 0.45, 0.45, 0.05]),
        ({"fixed": {"code": 0.25}}, [0.05, 0.2, 0.675, 0.075]),
        ({"fixed": {"code": 0.6}, "alpha": 0.5}, [0.2, 0.4, 0.3, 0.1]),
        ({"fixed": {"code": 0, "zh": 0.5}}, [0, 0, 0.5, 0.5]),
        ({"fixed": {"c": 0.1, "py": 0.2, "web": 0.7}}, [0.1, 0.2, 0.63, 0.07]),
        ({"fixed": {"c": 0.5}, "weights": {"py": 0, "en": 1, "zh": 4}}, [0.5, 0, 0.1, 0.4]),
    ],
)
def test_by_hand(keys, expected):
    assert shares(**keys) == pytest.approx(expected)


@given(st.lists(st.integers(1, 10**12), min_size=2), st.floats(0.001, 0.999), st.floats(0, 2))
def test_a_fixed_share_holds_whatever_the_sizes(sizes, share, alpha):
    named = {str(place): size for place, size in enumerate(sizes)}
    assert shares(named, fixed={"0": share}, alpha=alpha)[0] == pytest.approx(share, abs=1e-8)


@pytest.mark.parametrize(
    ("fixed", "sources", "message"),
    [
        ({"cod": 0.2}, SOURCES, "names cod.*code"),
        ({"code": 0.2, "py": 0.1}, SOURCES, "both code and py"),
        ({"code": 0.2}, SOURCES | {"": ["py"]}, "group py also has text of another corpus"),
        ({"code": 0.2, "web": 0.7}, SOURCES, "leaves a share of 0.1"),
        ({"code": 0.5, "en": 0.5}, SOURCES, "leaves nothing for zh"),
    ],
)
def test_shares_that_cannot_hold_are_refused(fixed, sources, message):
    with pytest.raises(UserError, match=message):
        shares(SIZES, sources, fixed=fixed)


@pytest.mark.parametrize("keys", [["mix.fixed.a=0.6", "mix.fixed.b=0.65"], ["mix.fixed.a=25"]])
def test_shares_over_one_are_refused_before_the_corpus_is_looked_for(tmp_path, keys):
    assert_user_error(cli("train", "corpus.path=absent", *keys, cwd=tmp_path), "mix.fixed", "25")


def test_a_source_whose_groups_only_reading_tells(train, count, tmp_path):
    def source(name, script, documents):
        for lang in (f"{name}1", f"{name}2"):
            write_jsonl(tmp_path / name / f"{lang}.jsonl", invented(script, documents), lang=lang)
        return {name: {"path": str(tmp_path / name), "group_by": "lang"}}

    small, large = source("small", "ru", 5), source("large", "en", 60)
    keys = {"mix": {"fixed": {"small": 0.5}}, "vocab_size": 400}
    direct = train(corpus={"sources": small | large}, **keys).path
    achieved = [group["share"] for group in manifest(direct)["groups"].values()]
    assert achieved == pytest.approx([0.25] * 4, abs=0.01)
    apart = [count(corpus={"sources": each}).path for each in (small, large)]
    assert file_bytes(train(counts=apart, **keys).path) == file_bytes(direct)


def test_evaluate_learns_the_groups_of_a_source_by_reading(tmp_path):
    write_jsonl(tmp_path / "web" / "1.jsonl", ["a"], lang="de")
    write_jsonl(tmp_path / "web" / "2.jsonl", ["abc"], lang="en")
    web = {"path": str(tmp_path / "web"), "group_by": "lang"}
    corpus = {"sources": {"web": web, "code": str(write_jsonl(tmp_path / "c.jsonl", ["x"]))}}
    result = evaluate(tmp_path, tokenizers=on_bytes(), corpus=corpus, mix={"fixed": {"web": 0.4}})
    assert result.metrics["mix"] == pytest.approx({"code": 0.6, "de": 0.1, "en": 0.3})


def test_the_keys_of_the_solver_alone_are_no_mix_for_evaluate(tmp_path):
    mix = {"parallel": str(write_parallel(tmp_path / "p", en="a", de="b")), "max_cost": 0.1}
    assert evaluate(tmp_path, ["a"], tokenizers=on_bytes(), mix=mix).metrics["mix"] is None
