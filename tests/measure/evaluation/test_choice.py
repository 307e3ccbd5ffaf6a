"""Choosing between candidates: the mix, the baseline, ranks and the best size."""

from itertools import product

import pytest
from pytest import approx

from support.evaluations import evaluate, on_bytes, on_words, saved
from support.runs import cli, summary
from support.texts import invented
from tokenloom import UserError

ROWS = [{"text": " cat" * 9, "g": "en"}, {"text": " dog", "g": "de"}]
GROUPED = {"group_by": "g"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for word in ("cat", "dog"):
        saved(on_bytes(f" {word}"), tmp_path / "pets" / word)


def totals(result, key):
    return [total[key] for total in result.metrics["totals"]]


def facts(result, key):
    return [each[key] for each in result.metrics["tokenizers"]]


@pytest.mark.parametrize(
    ("mix", "english"),
    [
        ({}, 0.9),
        ({"alpha": 0.5}, 0.75),
        ({"weights": {"en": 1, "de": 3}}, 0.25),
        ({"weights": {"en": 0, "de": 1}}, 0),
    ],
)
def test_totals_are_those_of_the_mixed_text(tmp_path, mix, english):
    result = evaluate(tmp_path, ROWS * 2, tokenizers="pets", corpus=GROUPED, mix=mix)
    size = 80 if english else 8
    cat, dog = size * (english / 4 + 1 - english), size * (english + (1 - english) / 4)
    assert totals(result, "tokens") == approx([cat, dog])
    assert totals(result, "bytes_per_token") == approx([size / cat, size / dog])
    assert facts(result, "rank") == ([1, 2] if cat < dog else [2, 1])
    assert [row["tokens"] for row in result.metrics["rows"]] == [8, 18, 2, 72]
    assert result.metrics["mix"] == (approx({"de": 1 - english, "en": english}) if mix else None)
    assert ("weighed by the mix" in summary(result)) == bool(mix)


def test_with_counts_alpha_goes_by_the_corpus_and_not_by_its_sample(tmp_path, count):
    texts = {"en": [f"{n} {'cat ' * 80}" for n in range(4000)], "de": invented("en", 30, seed=1)}
    rows = [{"text": text, "g": group} for group, own in texts.items() for text in own]
    counts = count(rows, corpus=GROUPED)
    roots = {group: len("".join(own).encode()) ** 0.5 for group, own in texts.items()}
    mixed = evaluate(tmp_path, tokenizers="pets/cat", counts=counts, mix={"alpha": 0.5})
    assert mixed.metrics["mix"]["en"] == approx(roots["en"] / sum(roots.values()))
    assert "of the corpus, but" in summary(evaluate(tmp_path, tokenizers="pets/cat", counts=counts))


@pytest.mark.parametrize("baseline", ["dog", "pets/dog", "./pets/dog/"])
def test_each_group_is_held_against_the_baseline(tmp_path, baseline):
    result = evaluate(tmp_path, ROWS, tokenizers="pets", corpus=GROUPED, baseline=baseline)
    assert [row["tokens_change"] for row in result.metrics["rows"]] == [3, -0.75, 0, 0]
    assert totals(result, "tokens_change") == [13 / 37 - 1, 0]
    assert "cat is at −64.9%, from −75.0% in en to +300.0% in de" in summary(result)
    again = evaluate(tmp_path / "again", ROWS, config=result.path / "config.yaml")
    assert totals(again, "tokens_change") == totals(result, "tokens_change")
    assert again.metrics["baseline"] == str(tmp_path / "pets/dog")


def test_a_baseline_joins_the_others_unless_it_is_among_them(tmp_path):
    loaded = on_bytes()
    for given in (["pets/cat"], ["pets/cat", loaded]):
        result = evaluate(tmp_path, [" cat"], tokenizers=given, baseline=loaded)
        assert totals(result, "tokens_change") == [-0.75, 0]
    with pytest.raises(UserError, match="is a sweep"):
        evaluate(tmp_path, ["a"], tokenizers="pets", baseline="pets")


def padded(size, *words):
    """With tokens of capitals, which no text here has, up to `size`."""
    spare = ("".join(pair) for pair in product("ABCDEFGHIJKLMNOPQRSTUVWXYZ", repeat=2))
    lacking = size - on_bytes(*words).get_vocab_size()
    return on_bytes(*words, *(next(spare) for _ in range(lacking)))


def test_only_those_of_one_size_that_keep_the_text_are_ranked_together(tmp_path):
    lossy = on_words(*map(str, range(299)))
    tokenizers = [padded(300), padded(310, " c"), padded(300, "at"), padded(600, " cat"), lossy]
    result = evaluate(tmp_path, ["a cat"], tokenizers=tokenizers)
    assert totals(result, "tokens") == [5, 4, 4, 2, 2]
    assert facts(result, "rank") == [3, 1, 1, 1, None]
    assert "Rank in its size 3 of 3 1 of 3 1 of 3 1 of 1 –" in summary(result)


@pytest.mark.parametrize(("width", "best"), [(2, "small"), (64, "large")])
def test_the_best_size_takes_the_least_compute(tmp_path, width, best):
    words = [" " + "".join(pair) for pair in product("abcdefghijklmnopqrstuvwxyz", repeat=2)]
    names = [
        saved(on_bytes(*words[:n]), tmp_path / name) for n, name in [(0, "small"), (676, "large")]
    ]
    keys = {"tokenizers": names, "hidden_size": width, "layers": 2, "training_tokens": 1e9}
    result = evaluate(tmp_path, ["".join(words) + "!"], **keys)
    sizes, tokens, body = [256, 256 + 26 + 676], [2029, 677], 12 * 2 * width**2
    costs = [6 * (body + size * width) * n / 2029 for size, n in zip(sizes, tokens, strict=True)]
    assert facts(result, "flops_per_byte") == approx(costs)
    assert result.metrics["best_size"]["tokenizer"] == str(tmp_path / best)
    assert f"{best} takes the least compute" in summary(result)
    assert "That assumes 2 layers" in summary(result)


def test_a_size_is_not_best_if_the_budget_leaves_its_rare_rows_untrained(tmp_path):
    small = saved(padded(260, " cat"), tmp_path / "small")
    large = saved(padded(900, " cat", " dog"), tmp_path / "large")

    def run(budget):
        keys = {"hidden_size": 512, "training_tokens": budget}
        return evaluate(
            tmp_path, [" cat" * 79 + " dog" * 5 + "!"], tokenizers=[small, large], **keys
        )

    # The tokens that never occur share what the one that occurs once has.
    short = run(6e6)
    assert facts(short, "rare_sightings") == approx([6e6 / 100 / 254, 6e6 / 85 / 897])
    assert short.metrics["best_size"]["vocab_size"] == 260
    assert "less compute, but its rare rows are seen under 100 times" in summary(short)
    assert run(1e9).metrics["best_size"]["vocab_size"] == 900


def test_ten_fit_a_terminal_with_no_figure_cut(tmp_path, monkeypatch):
    for size in range(10):
        saved(padded(300 + 100 * (size // 2), " cat"[: 2 + size % 3]), tmp_path / f"sweep/n={size}")
    for name, text in {"en": " cat" * 30_000, "de": " dog cap"}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("tokenloom.commands.evaluate.render_report", lambda *_: "")
    keys = "tokenizers=[sweep] corpus.path=*.txt corpus.group_by=file baseline=n=0 hidden_size=64"
    shown = cli("evaluate", *keys.split(), "out=o", check=True).stdout
    assert max(map(len, shown.splitlines())) <= 80 and "…" not in shown
    assert all(f"{tokens:,}" in shown for tokens in (90_007, 60_006, 30_006))
    assert ["en", "120kB", "0%", "−33.3%", "−66.7%"] in [x.split()[:5] for x in shown.splitlines()]
