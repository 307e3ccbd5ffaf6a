"""The report, in a real browser."""

import json
import os
import shutil
from collections import Counter
from itertools import islice, product

import pytest
from playwright.sync_api import sync_playwright

import tokenloom
from support.evaluations import evaluate, on_bytes, on_words, saved, write_parallel
from support.runs import backend
from support.texts import SMALL
from support.vocab_tables import vocab_rows
from tokenloom.measure.vocab_table import training
from tokenloom.measure.vocab_table.rows import Row
from tokenloom.views.report.token_table import token_list

MARKUP = "<img src=x onerror=alert(1)>"
GROUPS = ["<b>&amp;</b>", "</svg><script>", "$\\x$", "_under", "中文", "{{ 7 * 7 }}", "g" * 200]
SECRET = "a passage that nobody may read <script>alert(2)</script>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        reason = "Chromium is not on PATH"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    names = [saved(on_words(MARKUP, "a"), folder / "<i>\"'")]
    names += [saved(on_bytes(" passage"[:n]), folder / f"{n}{'long' * 30}") for n in range(1, 9)]
    names.append(saved(on_bytes(" passage", " may", "<script>", "alert"), folder / "larger"))
    rows = [{"text": SECRET * (1 + at), "g": group} for at, group in enumerate(GROUPS)]
    keys = {
        "parallel": write_parallel(folder / "p", **{"en": "a", "<u>": "bb"}),
        "corpus": {"group_by": "g"},
        "hidden_size": 64,
        "price_per_million": 3000,
        "baseline": names[1],
        "mix": {"alpha": 0.5},
        "wages": folder / "wages.csv",
        "morphemes": folder / "<b>.tsv",
    }
    keys["wages"].write_text("en,20\n<u>,2\n")
    keys["morphemes"].write_text("passages\tpassage s\n")
    return evaluate(folder, rows, tokenizers=names, report=True, **keys).path / "report.html"


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lone")
    return evaluate(folder, ["a"], tokenizers=[on_bytes()], report=True).path / "report.html"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed")
    rows = [{"text": f"{SECRET} {n}", "g": group} for n in range(9) for group in GROUPS]
    names = [saved(on_bytes(), folder / "<i>"), saved(on_bytes(" passage"), folder / "other")]
    keys = {"corpus": {"group_by": "g", "holdout": 0.5}, "budget": 2000, "hidden_size": 8}
    result = tokenloom.probe(rows, tokenizers=names, seeds=2, out=folder / "out", **keys)
    return result.path / "report.html"


@pytest.fixture
def visit(browser):
    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(repr(event)))
    page.on("request", lambda request: events.append(request.url))

    def open_page(file):
        page.goto(file.as_uri())
        page.wait_for_selector("[aria-busy=true]", state="detached")
        assert events == [file.as_uri()]
        return page

    yield open_page
    page.close()


@pytest.mark.parametrize("report", ["crowded", "lone", "probed"])
def test_it_is_silent_offline_and_fits_a_laptop_and_a_phone(request, visit, report):
    page = visit(request.getfixturevalue(report))
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        labels = page.locator("svg text").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        assert min(label["height"] for label in labels) >= 10
        assert all(label["left"] >= 0 and label["right"] <= width for label in labels)


def test_a_badge_stays_beside_its_name_on_a_phone(visit, crowded):
    page = visit(crowded)
    page.set_viewport_size({"width": 390, "height": 800})
    drops = page.locator(".badge + bdi").evaluate_all(
        "all => all.map(name => name.getBoundingClientRect().top"
        " - name.previousElementSibling.getBoundingClientRect().top)"
    )
    assert len(drops) >= 10 and max(drops) < 10


def test_markup_shows_as_text(visit, crowded):
    page = visit(crowded)
    assert page.locator("main script, img, b, i, u").count() == 0
    assert page.locator("script").count() == 1
    text, labels = page.text_content("main"), page.locator("svg text").all_text_contents()
    assert MARKUP.replace(" ", "␣") in text
    assert "<i>\"'" in text
    assert all(group in text for group in GROUPS)
    assert {*GROUPS[:-1], "<u>"} <= set(labels)
    assert "nobody" not in crowded.read_text()


def test_it_opens_with_the_comparison_then_charts_then_samples(visit, crowded):
    page = visit(crowded)
    assert "takes the fewest tokens of those that keep" in page.inner_text(".findings li")
    tops = [page.locator(part).bounding_box()["y"] for part in (".findings", "#charts", "#samples")]
    assert tops == sorted(tops)
    assert page.locator("#samples h3").all_inner_texts()[:4] == [
        *("Chinese", "English", "Code", "JSON")
    ]
    first, second = (page.locator(".sample").nth(at) for at in (0, 1))
    assert first.bounding_box()["y"] == second.bounding_box()["y"]
    assert first.locator(".tokens > span").all_inner_texts() == ["[UNK]"]
    assert second.locator(".tokens > span").first.inner_text() == "清×3"
    # Colour is never the only cue: each dot carries its tokenizer's letter.
    assert set("ABCDEFGHIJ") <= set(page.locator("svg text").all_text_contents())


def test_ten_tokenizers_are_told_apart_and_every_figure_is_in_view(visit, crowded):
    page = visit(crowded)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    colours = page.locator(".summary .badge").evaluate_all(
        "all => all.map(e => e.style.background)"
    )
    assert len(set(colours)) == 10
    hidden = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator(".scroll, td").evaluate_all(hidden) == 0
    assert page.locator(".summary tbody th").first.bounding_box()["width"] >= 150

    metrics = json.loads(crowded.with_name("metrics.json").read_bytes())
    changes = [row["tokens_change"] for row in metrics["rows"] if row["group"] == "中文"]
    row = page.get_by_role("region", name="Against the baseline, by group").locator(
        "tr", has_text="中文"
    )
    shown = [
        float(cell.replace("−", "-").rstrip("%†")) for cell in row.locator("td").all_text_contents()
    ]
    assert shown == pytest.approx([100 * change for change in changes], abs=0.051)
    for title in ("Hours of work, by language", "Morpheme F1, by file"):
        assert page.get_by_role("region", name=title).is_visible()
    assert "the best size is" in page.inner_text(".findings")


def test_the_probes_report_has_its_intervals_and_keeps_markup_as_text(visit, probed):
    page = visit(probed)
    assert page.locator("script, img, b, i").count() == 0
    assert all(group in page.text_content("main") for group in GROUPS)
    assert "nobody" not in probed.read_text()
    totals = json.loads(probed.with_name("metrics.json").read_bytes())["totals"]
    cells = page.get_by_role("region", name="All text").locator("tbody tr").first.locator("td")
    assert cells.all_text_contents() == [
        f"{total['bits_per_byte']:.3f} ±{total['interval']:.3f}" for total in totals
    ]


def shown_tokens(page):
    page.wait_for_selector("#tokens-table[aria-busy=false]")
    return page.locator("#tokens-table tbody tr").evaluate_all(
        "all => all.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def test_the_table_of_tokens_has_the_suspects_first_and_sorts_and_filters(
    visit, train, tmp_path, monkeypatch
):
    monkeypatch.setitem(training.SAMPLE_BYTES, "tokenizers", 30_000)
    folder = train([*SMALL, " thzq" * 900], vocab_size=600).path
    markup = ["</script><script>alert(1)</script>", "<!--", "<img/src=x/onerror=alert(1)>"]
    other = on_words(*markup, "a")
    rows = [{"text": " ".join([*markup, "a"]), "g": "<b>"}, {"text": "a a", "g": "=1"}]
    rows += [{"text": text, "g": "rest"} for text in SMALL[-20:]]
    keys = {"tokenizers": [folder, other], "corpus": {"group_by": "g"}, "report": True}
    page = visit(evaluate(tmp_path, rows, **keys).path / "report.html")

    stored, first = vocab_rows(folder), shown_tokens(page)
    suspects = {row["text"] for row in stored if row["suspect"]}
    assert {row[1] for row in first[: len(suspects)]} == suspects and "␣thzq" in suspects
    assert "of a sample of the training text" in page.inner_text("#tokens-legend")
    for _ in range(2):
        page.get_by_role("button", name="Count").click()
    stored.sort(key=lambda row: -int(row["count"] or -1))
    most = stored[1]
    figures = [f"{int(most['count']):,}", "all", f"*{most['documents']}", ""]
    assert shown_tokens(page)[1] == [*(most[k] for k in ("id", "text", "kind", "script")), *figures]
    page.click("#tokens-next")
    assert [row[0] for row in shown_tokens(page)] == [row["id"] for row in stored[50:100]]

    page.select_option("#tokens-script", "Latin")
    page.fill("#tokens-text", " t")
    wanted = [row["text"] for row in stored if "␣t" in row["text"] and row["script"] == "Latin"]
    assert [row[1] for row in shown_tokens(page)] == wanted
    page.check("#tokens-regex")
    page.fill("#tokens-text", "(")
    assert "not a regular expression" in page.inner_text("#tokens-status")
    page.fill("#tokens-text", "^ th.q$")
    assert [row[1] for row in shown_tokens(page)] == ["␣thzq"]

    page.fill("#tokens-text", "")
    page.select_option("#tokens-script", "")
    page.select_option("#tokens-list", index=1)
    encoded = [backend(folder).encode(row["text"]).ids for row in rows]
    uses = Counter(token for ids in encoded for token in ids)
    documents = Counter(token for ids in encoded for token in set(ids))
    assert [(row[0], row[4], row[6]) for row in shown_tokens(page)] == [
        (str(token), f"{uses[token]:,}", str(documents[token]))
        for token in sorted(uses, key=lambda token: (-uses[token], token))[:50]
    ]
    page.select_option("#tokens-list", index=2)
    assert [[row[1], *row[4:]] for row in shown_tokens(page)[1:]] == [
        ["a", "3", "\\=1", "2", ""],
        *([text, "1", "<b>", "1", "one document"] for text in markup),
    ]
    assert page.locator("main script, img, b").count() == 0


def test_of_256_000_tokens_only_a_page_is_laid_out(visit, tmp_path, monkeypatch):
    words = map("".join, islice(product("abcdefghijklmnopqrstuvw", repeat=4), 256_000))
    rows = [Row(i, word, "piece", "Latin", i * 7919 % 256_000) for i, word in enumerate(words)]
    lists = [token_list(0, "its training text", rows)]
    monkeypatch.setattr("tokenloom.commands.evaluate._token_lists", lambda *_: lists)
    page = visit(evaluate(tmp_path, ["a"], tokenizers=on_bytes(), report=True).path / "report.html")
    assert page.inner_text("#tokens-status") == "1 to 50 of 256,000"
    page.get_by_role("button", name="Count").click()
    assert [row[4] for row in shown_tokens(page)] == list(map(str, range(50)))
    page.fill("#tokens-text", rows[-1].text)
    assert [row[0] for row in shown_tokens(page)] == ["255999"]
