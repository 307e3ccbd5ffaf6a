import io

from rich.console import Console

from support.runs import backend
from support.texts import SMALL
from tokenloom.measure.tokens import cut_into_spans
from tokenloom.views.outcome import coloured_tokens


def shown(result):
    console = Console(file=io.StringIO(), width=200)
    console.print(result._outcome)
    return console.file.getvalue()


def test_it_says_what_was_read_and_skipped(train, tmp_path):
    lines = ['{"text": "a b", "n": 1}', '{"text": "", "n": 1}', "{", '{"text": "c", "n": 0}']
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    text = shown(train(corpus={"path": tmp_path, "on_error": "skip", "where": ["n > 0"]}))
    for expected in ("1 empty", "1 broken", "1 row left out", "a.jsonl:3", "training text"):
        assert expected in text


def test_users_text_cannot_steer_the_terminal_or_the_notebook(train):
    result = train(["\x1b[2J<b>x"], corpus={"group": "[red]<i>"})
    assert "\x1b" not in shown(result)
    assert "[red]<i>" in shown(result)
    html = result._repr_mimebundle_()["text/html"]
    assert "&lt;i&gt;" in html
    assert "<i>" not in html


def test_tokens_that_share_a_character_show_it_once(train):
    tokenizer = backend(train(SMALL[:10], vocab_size=500))
    spans = cut_into_spans(tokenizer, "of the🦊\n")
    assert coloured_tokens(spans, colour=False).plain.endswith("| the|🦊×4|\\n")
    assert [token for span in spans for token in span.ids] == tokenizer.encode("of the🦊\n").ids
