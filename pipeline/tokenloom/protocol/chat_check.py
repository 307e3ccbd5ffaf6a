"""Check a chat template that we didn't write against the vocabulary that it will be used with."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from jinja2 import TemplateSyntaxError

from tokenloom.errors import listed
from tokenloom.protocol.chat_families import FAMILIES
from tokenloom.protocol.chat_sandbox import SandboxedTemplate, TemplateTimeout

_ROLES = ("bos", "eos", "pad", "unk", "mask", "cls", "sep", "image", "audio", "video")

_FAMILY_MARKERS = {"<s>", "<bos>", "<eos>"} | {
    marker
    for family in FAMILIES.values()
    for marker in (family.end_of_turn, *family.other_special, *family.plain)
}
# Braces and % are left out because `<|{}|>` is a format string, whose results the renderings show.
_MARKER = re.compile(
    "|".join([r"<\|[^\s<>|{}%]+\|>", r"<｜[^\n<>｜{}%]+｜>", *map(re.escape, _FAMILY_MARKERS)])
)
_TAG = re.compile(r"<</?\w+>>|<[/|]?[A-Za-z][\w:.-]*[/|]?>|\[/?[A-Z][A-Z_]+\]")

_QUESTION = {"role": "user", "content": "Which way is north?"}
_REPLY = {"role": "assistant", "content": "Towards the hill."}
_SYSTEM = {"role": "system", "content": "Be brief."}
_FUNCTION = {
    "name": "bearing",
    "description": "Read the compass.",
    "parameters": {"type": "object", "properties": {}, "required": []},
}
_CALL = {"type": "function", "id": "abc123xyz", "function": {"name": "bearing", "arguments": {}}}
_RESULT = {"role": "tool", "name": "bearing", "tool_call_id": "abc123xyz", "content": "12"}
# A template may refuse these. Where it doesn't, they bring out markers that it builds from pieces.
_FURTHER_TRIALS: tuple[dict[str, object], ...] = (
    {"messages": [_QUESTION, _REPLY, _QUESTION], "add_generation_prompt": True},
    {"messages": [_SYSTEM, _QUESTION, _REPLY]},
    {
        "messages": [_QUESTION, {**_REPLY, "content": "", "tool_calls": [_CALL]}, _RESULT, _REPLY],
        "tools": [{"type": "function", "function": _FUNCTION}],
    },
)


@dataclass(frozen=True)
class TemplateReport:
    end_of_turn: str | None
    problems: tuple[str, ...]
    notes: tuple[str, ...]


def check_template(
    source: str,
    *,
    origin: str,
    tokens: Collection[str],
    roles: Mapping[str, str],
    end_of_turn: str | None,
) -> TemplateReport:
    """Find the token that ends a reply, what is wrong (problems) and what may be (notes)."""
    whose = f"The chat template of {origin}"
    try:
        template = SandboxedTemplate(source)
    except TemplateSyntaxError as error:
        problem = f"{whose} has a syntax error on line {error.lineno}: {error.message}"
        return TemplateReport(end_of_turn, (problem,), ())
    try:
        return _report(template, whose, tokens, roles, end_of_turn)
    except TemplateTimeout as error:
        problem = f"{whose} doesn't finish a short conversation ({error}); correct its loops."
        return TemplateReport(end_of_turn, (problem,), ())


def require_finishing(source: str, roles: Mapping[str, str]) -> None:
    """Raise `TemplateTimeout` if any trial conversation takes too long. Other faults pass."""
    with suppress(Exception):
        template = SandboxedTemplate(source)
        _further_renderings(template, roles)
        _render_exchange(template, roles)


def _report(
    template: SandboxedTemplate,
    whose: str,
    tokens: Collection[str],
    roles: Mapping[str, str],
    end_of_turn: str | None,
) -> TemplateReport:
    if end_of_turn:
        roles = {"eos_token": end_of_turn, **roles}
    known = {*tokens, *roles.values(), *filter(None, [end_of_turn])}
    problems = [f"{whose} {fault}" for fault in _missing_roles(template, roles)]
    notes = []

    try:
        exchange = _render_exchange(template, roles)
    except Exception as error:  # A template can fail in any way that Python can.
        exchange = ""
        problems.append(
            f"{whose} can't render a user's message and a reply ({error}); "
            "correct it, or choose a built-in one such as chat=chatml."
        )
    texts = [*template.literals(), exchange, *_further_renderings(template, roles)]
    if markers := _unknown(_MARKER, texts, known):
        problems.append(
            f"{whose} uses {listed(markers, 8)}, which the vocabulary lacks; "
            f"add {'it' if len(markers) == 1 else 'them'} with {_extra_setting(markers)}."
        )
    if tags := _unknown(_TAG, [_MARKER.sub(" ", text) for text in texts], known):
        notes.append(
            f"{whose} writes {listed(tags, 8)} as ordinary text; "
            "list in specials.extra any that should be one token."
        )
    if not template.marks_replies:
        notes.append(
            f"{whose} has no {{% generation %}} block, so assistant masks will be all zeros."
        )

    if exchange:
        after_reply = exchange.rpartition(_REPLY["content"])[2]
        if end_of_turn and end_of_turn not in after_reply:
            problems.append(
                f"{whose} doesn't write chat.end_of_turn={end_of_turn} after a reply, but "
                f"{after_reply[:60]!r}; correct the template or that key."
            )
        end_of_turn = end_of_turn or _leading_token(after_reply, known)
        if end_of_turn is None:
            notes.append(
                f"{whose} ends a reply with no token, so a model can't learn where to stop; "
                "write one there and name it in chat.end_of_turn."
            )
    return TemplateReport(end_of_turn, tuple(problems), tuple(notes))


def written_texts(source: str, roles: Mapping[str, str]) -> list[str]:
    """What a template writes of its own: its literals, and chats whose messages are one letter."""
    try:
        template = SandboxedTemplate(source)
    except TemplateSyntaxError:
        return []
    return _with_trials(template.literals(), template, roles)


def own_words(source: str, roles: Mapping[str, str], added: Collection[str]) -> list[str]:
    """The words that a template writes around messages and tools, such as its roles."""
    try:
        texts = _with_trials([], SandboxedTemplate(source), roles)
    except TemplateSyntaxError:
        return []
    given = [_FUNCTION["name"], _FUNCTION["description"], _CALL["id"]]
    others = "|".join(re.escape(str(text)) for text in (*sorted(added, key=len)[::-1], *given))
    return list(dict.fromkeys(re.findall(r"[^\W\d_]{2,}", re.sub(others, " ", " ".join(texts)))))


def _with_trials(
    texts: list[str], template: SandboxedTemplate, roles: Mapping[str, str]
) -> list[str]:
    undated = {**roles, "strftime_now": datetime(2025, 1, 1).strftime}
    with suppress(TemplateTimeout):
        for trial in ({"messages": [_QUESTION], "add_generation_prompt": True}, *_FURTHER_TRIALS):
            with suppress(Exception):
                texts.append(_render(template, undated, **trial))
    said = "|".join(re.escape(message["content"]) for message in (_QUESTION, _REPLY, _SYSTEM))
    return [re.sub(said, "A", text) for text in texts]


def markers_in(texts: Iterable[str]) -> list[str]:
    """The strings, such as <|im_end|>, that are meant to be one token."""
    return _unknown(_MARKER, texts, ())


def _missing_roles(template: SandboxedTemplate, roles: Mapping[str, str]) -> Iterator[str]:
    missing = template.required_variables() - roles.keys()
    for role in _ROLES:
        if f"{role}_token" in missing:
            yield f"uses {role}_token, which has no token; name one with specials.{role}=TOKEN."


def _render(template: SandboxedTemplate, roles: Mapping[str, object], **inputs: object) -> str:
    defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
    return template.render({**defaults, **roles, **inputs})


def _render_exchange(template: SandboxedTemplate, roles: Mapping[str, str]) -> str:
    messages = [_QUESTION, _REPLY]
    in_parts = [{**m, "content": [{"type": "text", "text": m["content"]}]} for m in messages]
    try:
        return _render_in_full(template, roles, messages)
    except Exception:
        # The templates of some vision models take content only as a list of parts.
        with suppress(Exception):
            exchange = _render_in_full(template, roles, in_parts)
            if str(in_parts[0]["content"]) not in exchange:
                return exchange
        raise


def _render_in_full(
    template: SandboxedTemplate, roles: Mapping[str, str], messages: Sequence[Mapping[str, object]]
) -> str:
    exchange = _render(template, roles, messages=messages)
    for message in (_QUESTION, _REPLY):
        if message["content"] not in exchange:
            raise ValueError(f"the {message['role']}'s text is left out")
    return exchange


def _further_renderings(template: SandboxedTemplate, roles: Mapping[str, str]) -> list[str]:
    renderings = []
    for trial in _FURTHER_TRIALS:
        with suppress(Exception):
            renderings.append(_render(template, roles, **trial))
    return renderings


def _unknown(pattern: re.Pattern[str], texts: Iterable[str], known: Collection[str]) -> list[str]:
    found = dict.fromkeys(match for text in texts for match in pattern.findall(text))
    return [match for match in found if match not in known]


def _leading_token(text: str, known: Iterable[str]) -> str | None:
    text = text.lstrip()
    return max((token for token in known if text.startswith(token)), key=len, default=None)


def _extra_setting(markers: list[str]) -> str:
    """The setting as it is typed in a shell."""
    items = ",".join(f"'{marker}'" for marker in markers)
    return '"specials.extra=[' + re.sub(r'["$`]', r"\\\g<0>", items) + ']"'
