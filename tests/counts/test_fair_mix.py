import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from support.runs import assert_user_error, backend, cli, file_bytes, manifest, summary
from support.texts import ENGLISH, invented, write_jsonl
from tokenloom.counts.fair_mix import Round, Search, gini

WORDS = {"en": 150, "ru": 30, "th": 30}


@pytest.mark.fast
@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([None, 0, 0.02, 0.1]))
def test_the_search_keeps_its_bounds_and_evens_out_a_power_law(seed, max_cost):
    rng, groups = np.random.default_rng(seed), [*"abcde", "code", "fixed"]
    powers, levels = rng.uniform(0.1, 0.25, 7), rng.uniform(0.8, 1.25, 7) * 1e6
    plain = dict(zip(groups, rng.dirichlet([2] * 7).tolist(), strict=True))
    search, shares = Search(max_cost, ["fixed"]), plain
    while shares:
        tokens = {
            group: int(level * (7 * shares[group]) ** -power)
            for group, level, power in zip(groups, levels, powers, strict=True)
        }
        search.rounds.append(Round(shares, {group: tokens[group] for group in "abcde"}, tokens))
        shares = search.next_shares()
    first, best = search.rounds[0], search.best
    assert best.shares["fixed"] == plain["fixed"]
    assert sum(best.shares.values()) == pytest.approx(1, abs=1e-3)
    assert best.own["code"] <= first.own["code"]
    if max_cost is None:
        assert best.gini < 0.012 and not search.held_back()
    else:
        assert all(best.own[group] <= first.own[group] * (1 + max_cost) for group in "abcde")
        assert best.gini < first.gini or max_cost < 0.1


@pytest.mark.fast
def test_a_group_that_more_share_has_harmed_gets_no_more():
    search, shares = Search(None), {"a": 0.6, "b": 0.39, "small": 0.01}
    while shares:
        tokens = {group: int(1e4 * share**-0.15) for group, share in shares.items()}
        tokens["small"] *= 2 if shares["small"] > 0.15 else 1
        search.rounds.append(Round(shares, tokens, tokens))
        shares = search.next_shares()
    assert 0.1 < search.best.shares["small"] <= 0.15
    assert max(each.shares["small"] for each in search.rounds) < 0.5


@pytest.fixture(scope="module")
def world(tmp_path_factory, count):
    """Counts of three languages and of prose without a translation, and the translations."""
    root = tmp_path_factory.mktemp("fair")
    (root / "parallel").mkdir()
    for script, documents in WORDS.items():
        texts = invented(script, documents, word_length=(2, 5))
        write_jsonl(root / f"corpus/{script}.jsonl", texts)
        lines = invented(script, 20, seed=1, word_length=(2, 5))
        (root / f"parallel/{script}.txt").write_text("".join(lines))
    write_jsonl(root / "corpus/manual.jsonl", [text[:1000] for text in ENGLISH[:8]])
    counts = count(corpus={"path": str(root / "corpus"), "group_by": "file"}).path
    return {"counts": counts, "vocab_size": 700}, root / "parallel"


def costs(result, parallel):
    lines = {name: (parallel / f"{name}.txt").read_text().splitlines() for name in WORDS}
    ours = backend(result)
    return {name: sum(map(len, ours.encode_batch(each))) for name, each in lines.items()}


@pytest.mark.parametrize("model", ["bpe", "unigram", "superbpe"])
def test_it_is_fairer_and_its_config_repeats_it_without_the_translations(train, world, model):
    keys, parallel = world[0] | {"model": model, "engine": "native"}, world[1]
    plain, solved = train(**keys), train(**keys, mix={"parallel": parallel})
    before, after = (gini(list(costs(each, parallel).values())) for each in (plain, solved))
    assert after < before / 2
    record = manifest(solved)["fair_mix"]
    assert record["rounds"][record["chosen_round"]]["parallel_tokens"] == costs(solved, parallel)
    manual = [text[:1000] for text in ENGLISH[:8]]
    tokens = [sum(map(len, backend(each).encode_batch(manual))) for each in (plain, solved)]
    assert tokens[1] <= tokens[0]

    stored = yaml.safe_load(file_bytes(solved, "config.yaml"))["mix"]
    assert stored["parallel"] is None and stored["weights"].keys() == {*WORDS, "manual"}
    assert file_bytes(train(config=solved.path / "config.yaml")) == file_bytes(solved)


def test_the_bound_holds_and_the_summary_names_whom_it_protected(train, world):
    keys, parallel = world
    mix = {"fixed": {"manual": 0.2}}
    plain = train(**keys, mix=mix)
    solved = train(**keys, mix=mix | {"parallel": parallel, "max_cost": 0.03})
    before, after = costs(plain, parallel), costs(solved, parallel)
    assert before["en"] < after["en"] <= 1.03 * before["en"] and after["th"] < before["th"]
    assert manifest(solved)["groups"]["manual"]["share"] == pytest.approx(0.2, abs=0.01)
    assert "mix.max_cost=0.03 stopped the solver at en" in summary(solved)


@pytest.mark.parametrize(
    ("files", "mention"),
    [
        ({"eng_Latn": "a\n", "rus_Cyrl": "б\n"}, "eng_Latn, rus_Cyrl"),
        ({"en": "a\nb\n", "ru": "б\n"}, "ru.txt has 1 line"),
        ({}, "no LANG.txt"),
    ],
)
def test_translations_that_do_not_fit_are_refused(world, tmp_path, files, mention):
    for name, text in files.items():
        (tmp_path / f"{name}.txt").write_text(text)
    done = cli("train", f"counts={world[0]['counts']}", "mix.parallel=.", "out=out", cwd=tmp_path)
    assert_user_error(done, "mix.parallel", mention)
    assert not (tmp_path / "out").exists()


def test_the_summary_says_if_fixed_shares_leave_nothing_to_solve(train, world):
    result = train(**world[0], mix={"fixed": dict.fromkeys(WORDS, 0.3), "parallel": world[1]})
    assert "mix.fixed holds the share of every translated group" in summary(result)
