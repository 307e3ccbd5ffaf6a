import subprocess
import sys

import pytest

from tokenloom.errors import UserError
from tokenloom.protocol.chat import builtin_chat, own_chat

NAMES = ["chatml", "llama3", "qwen3", "mistral", "gemma", "deepseek"]
TURNS = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n"
    "{% generation %}{{ m.content }}<|end|>{% endgeneration %}{% endfor %}"
)
BARE = "{% for m in messages %}{{ m.content }}{% endfor %}"


def check(template, *, tokens=("<|turn|>", "<|end|>"), roles=None, end_of_turn=None, strict=True):
    return own_chat(
        template,
        origin="mine.jinja",
        tokens=tokens,
        roles=roles or {},
        end_of_turn=end_of_turn,
        strict=strict,
    )


def test_checking_a_template_does_not_import_transformers():
    code = "import sys, tokenloom.protocol.chat; sys.exit('transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(UserError, match="Did you mean llama3"):
        builtin_chat("lama3", add_bos=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_built_in_chat_lists_exactly_the_markers_that_it_writes(name):
    chat = builtin_chat(name, add_bos=True)
    markers = {*chat.special, *chat.plain}
    assert chat.end_of_turn in chat.special
    assert chat.ends_documents == (name in ("mistral", "deepseek"))
    assert check(chat.template, tokens=markers).end_of_turn == chat.end_of_turn
    for marker in markers:
        with pytest.raises(UserError) as raised:
            check(chat.template, tokens=markers - {marker})
        assert f"specials.extra=['{marker}']" in str(raised.value)


def test_a_sound_template_is_kept_as_written_and_its_end_of_turn_is_found():
    chat = check(TURNS)
    assert (chat.template, chat.end_of_turn, chat.special) == (TURNS, "<|end|>", ("<|end|>",))
    assert chat.notes == ()


@pytest.mark.parametrize(
    ("ending", "expected"),
    [(" <|end|>\n<|turn|>", "<|end|>"), ("  {{ eos_token }}", "</s>"), ("ENDING", "ENDING")],
)
def test_the_end_of_turn_is_the_longest_token_after_the_reply(ending, expected):
    template = "{% for m in messages %}{{ m.content }}" + ending + "{% endfor %}"
    tokens = ["<|turn|>", "<|end|>", "  ", "END", "ENDING"]
    assert check(template, tokens=tokens, roles={"eos_token": "</s>"}).end_of_turn == expected


def test_a_given_end_of_turn_joins_the_vocabulary():
    assert check(TURNS, tokens=["<|turn|>"], end_of_turn="<|end|>").special == ("<|end|>",)
    assert check(BARE + "{{ eos_token }}", end_of_turn="<stop>").special == ("<stop>",)


def test_a_given_end_of_turn_must_follow_the_reply():
    with pytest.raises(UserError, match=r"chat.end_of_turn=<\|ned\|> after a reply, but '<\|end"):
        check(TURNS, end_of_turn="<|ned|>")


def test_a_template_without_a_stop_token_or_a_mask_gets_notes():
    chat = check("{# endgeneration #}" + BARE)
    assert (chat.end_of_turn, chat.special) == (None, ())
    masks, stop = chat.notes
    assert "no {% generation %} block" in masks
    assert "ends a reply with no token" in stop


def test_a_template_may_take_content_only_in_parts():
    assert check(TURNS.replace("m.content", "m.content[0].text")).end_of_turn == "<|end|>"


def test_other_tags_are_a_note():
    (note,) = check("<<SYS>> [USER] <note> a < b > c [1] " + TURNS).notes
    assert "writes <<SYS>>, [USER], <note> as ordinary text" in note


@pytest.mark.parametrize(
    "fine",
    [
        "{# <|old|> {{ bos_token }} #}",
        "{{ bos_token or '' }}",
        "{{ bos_token | default('') }}",
        "{{ bos_token if bos_token is defined }}",
        "{% if messages and bos_token %}{{ bos_token }}{% endif %}",
        "{% set bos_token = 'BEGIN' %}{{ bos_token }}",
        "{{ strftime_now('%Y') }}{{ tools | tojson(indent=2) }}",
        "{% for m in messages %}{% break %}{% endfor %}",
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system.') }}{% endif %}",
    ],
)
def test_what_transformers_renders_soundly_passes(fine):
    assert check(fine + TURNS).notes == ()


ASSEMBLED = "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}<|end|>{% endfor %}"
PROBLEMS = [
    ("\n\n{% for m in %}", "syntax error on line 3"),
    ("\n{{ messages | nonesuch }}", "syntax error on line 2: No filter named 'nonesuch'"),
    ("{% generation %}", "syntax error on line 1"),
    ("", "the user's text is left out"),
    ("{{ messages[0].content }}", "the assistant's text is left out"),
    ("{{ raise_exception('System first.') }}", "a user's message and a reply (System first.)"),
    ("{{ 1 / 0 }}", "division by zero"),
    ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ("{{ bos_token }}" + TURNS, "uses bos_token, which has no token; name one with specials.bos="),
    ("{{ bos_token + 'a' }}" + TURNS, "specials.bos="),
    ("{% if documents %}{{ image_token }}{% endif %}" + TURNS, "specials.image="),
    ("{% if documents %}<|doc|>{% endif %}" + TURNS, "\"specials.extra=['<|doc|>']\""),
    ("<｜begin▁of▁sentence｜>" + TURNS, "specials.extra=['<｜begin▁of▁sentence｜>']"),
    ("<s>[INST]<think>" + TURNS, "specials.extra=['<s>','[INST]','<think>']"),
    ('<|"|>' + TURNS, r"""specials.extra=['<|\"|>']"""),
    (ASSEMBLED, "specials.extra=['<|user|>','<|assistant|>','<|system|>','<|tool|>']"),
    ("{{ '<|{}|>'.format('go') }}" + TURNS, "specials.extra=['<|go|>']"),
]


@pytest.mark.parametrize(("template", "message"), PROBLEMS)
def test_a_problem_in_a_users_template_is_an_error(template, message):
    with pytest.raises(UserError, match=r"mine\.jinja") as raised:
        check(template)
    assert message in str(raised.value)


@pytest.mark.parametrize(("template", "message"), PROBLEMS)
def test_a_problem_in_a_bases_template_is_a_note(template, message):
    chat = check(template, strict=False)
    assert chat.template == template
    assert message in chat.notes[0]
