import io
import json
import re

import pytest
from hypothesis import given, settings
from rich.console import Console
from transformers import AutoTokenizer

import tokenloom
from support.runs import assert_user_error, backend, cli, real_cli
from support.texts import SMALL, any_text
from tokenloom import UserError
from tokenloom.commands.table import COMMANDS
from tokenloom.config.overrides import parse_overrides
from tokenloom.measure.inspection import MAX_BYTES
from tokenloom.measure.tokens import spans_of_ids
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.views.outcome import legible

GPT2, BERT, T5 = "openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "né"}]


def inspect(text=None, **keys):
    return tokenloom.inspect(text, **keys)


@pytest.fixture(scope="module")
def ours(train):
    return train(SMALL)


@pytest.fixture(scope="module")
def lossless(ours, train):
    tokenizers = backend(ours), backend(train(SMALL, model={"alphabet": "chars"}))
    return [(tokenizer, TokenizerSpec.from_backend(tokenizer)) for tokenizer in tokenizers]


def test_tokens_stand_above_their_ids_with_spaces_and_cut_characters_legible():
    assert repr(inspect("Hi  🦊\n\tx", tokenizers=[GPT2])).splitlines()[:5] == [
        f"{GPT2}: 8 tokens, 1.38 bytes per token",
        "Hi    ␣   ␣🦊×3        ↵",
        "17250 220 12520 99 232 198",
        "⇥   x",
        "197 87",
    ]


def test_ids_are_those_of_auto_tokenizer_and_losses_are_named():
    text = "Tokenizing 🦊"
    for wrapped in (False, True):
        result = inspect(text, tokenizers=[BERT, T5], add_special_tokens=wrapped)
        for name, ids in result.ids.items():
            assert ids == AutoTokenizer.from_pretrained(name).encode(
                text, add_special_tokens=wrapped
            )
    shown = repr(result)
    assert shown.count("1 unknown, decoding changes the text") == 2
    assert "[CLS] token ##izing [UNK] [SEP]" in shown and "▁" not in shown


@settings(max_examples=40)
@given(any_text)
def test_the_spans_of_a_lossless_tokenizer_join_to_the_text(lossless, text):
    for tokenizer, spec in lossless:
        ids = tokenizer.encode(text).ids
        spans = spans_of_ids(spec, ids)
        assert "".join(span.text for span in spans) == text
        assert [token for span in spans for token in span.ids] == ids
        assert not re.search(r"[\s\x00-\x1f\ufffd]", "".join(legible(span.text) for span in spans))


def test_what_is_unseen_or_mistakable_is_escaped():
    assert legible("\u0301a\u00a0\u200b\x1b␣ \r\n") == r"◌" + "\u0301" + r"a\xa0\u200b\x1b\u2423␣␍↵"


def test_a_conversation_goes_through_the_template_and_shows_its_mask(ours, tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps({"messages": CHAT}, indent=1), "utf-8-sig", newline="\r\n")
    wanted = ours.tokenizer.apply_chat_template(
        CHAT, return_dict=True, return_assistant_tokens_mask=True
    )
    masked = [i for i, m in zip(wanted["input_ids"], wanted["assistant_masks"], strict=True) if m]
    for messages in (CHAT, file, json.dumps(CHAT)):
        result = inspect(messages=messages, tokenizers=ours)
        assert result.ids == {str(ours.path): wanted["input_ids"]}
        assert list(map(int, re.findall(r"(\d+)\*", repr(result)))) == masked != []


def test_a_conversation_that_awaits_a_reply_ends_with_the_prompt(ours):
    (ids,) = inspect(messages=CHAT[:1], tokenizers=[ours.tokenizer]).ids.values()
    assert ours.tokenizer.decode(ids).endswith("<|im_start|>assistant\n")


def test_markup_stays_text_in_a_notebook_and_on_a_terminal(train):
    tokenizer = train(SMALL, specials={"extra": ["<img>", "[red]"]})
    result = inspect("<img>[red]\x1b[2J", tokenizers=[tokenizer])
    html = result._repr_mimebundle_()["text/html"]
    assert "&lt;img&gt;" in html and "<img" not in html
    console = Console(
        file=io.StringIO(), force_terminal=True, color_system="truecolor", no_color=False
    )
    console.print(result._outcome)
    shown = console.file.getvalue()
    assert "48;2;86;180;233m<img>" in shown and "[red]" in shown and "\x1b[2J" not in shown


def test_it_works_in_a_pipe(ours):
    piped = real_cli("inspect", f"tokenizers=[{ours.path}]", input="\ufeffa é\n")
    assert (piped.returncode, piped.stderr) == (0, "")
    assert piped.stdout == repr(inspect("a é\n", tokenizers=[ours])) + "\n"
    assert_user_error(
        cli("inspect", f"tokenizers={ours.path}", input="a" * (MAX_BYTES + 1)), "200 KB"
    )


@pytest.mark.parametrize("text", ["null", "None", "[a, b]", "1e5", "a=b, c", "${x}"])
def test_a_text_stays_as_typed(text):
    (job,) = parse_overrides([f"text={text}"], sweep=False, root=COMMANDS["inspect"].keys)
    assert (job.values["text"], type(job.values["text"])) == (text, str)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text": "a\ud800"}, "not valid Unicode"),
        ({"text": "a", "messages": CHAT}, "Keep one"),
        ({"messages": "missing.json"}, "Can't read messages=missing.json"),
        ({"messages": "[{"}, "line 1"),
        ({"messages": ["Hi"]}, "must be a list such as"),
        ({"messages": CHAT}, "has no chat template"),
        ({"text": "a", "tokenizers": []}, "inspect needs tokenizers"),
        ({"text": "a", "tokenizers": ["./nowhere"]}, "no tokenizer at ./nowhere"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(UserError, match=message):
        inspect(**{"tokenizers": [GPT2]} | keys)


@pytest.mark.parametrize("name", ["./tokk", "tokk/"])
def test_a_mistyped_folder_gets_its_neighbour(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tok").mkdir()
    with pytest.raises(UserError, match=r"Did you mean tok\?"):
        inspect(tokenizers=[name], text="a")


@pytest.mark.parametrize("indent", ["", "  "])
def test_a_trailing_comma_is_reported_at_its_line(ours, tmp_path, indent):
    rows = "".join(f"{indent}{json.dumps(message)},\n" for message in CHAT)
    (tmp_path / "chat.json").write_text(f'{{"messages": [\n{rows}]}}\n')
    with pytest.raises(UserError, match=r"chat.json, line [34]"):
        inspect(tokenizers=[ours], messages=str(tmp_path / "chat.json"))
    with pytest.raises(UserError, match=r"chat.json:[34]"):
        tokenloom.count(corpus=tmp_path / "chat.json", out=tmp_path / "counts")
