"""Conversations through a chat template, to ids and the mask of the assistant's turns.

A rendered conversation travels as one text. In it the template's control tokens have their hidden
names, and each reply stands between two marks.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tokenloom.corpus.conversations import map_texts
from tokenloom.corpus.faults import BrokenInput
from tokenloom.encode.control import Hidden, end_of_turn
from tokenloom.errors import first_line
from tokenloom.protocol.chat_sandbox import SandboxedTemplate, TemplateTimeout
from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.loading import LoadedTokenizer

_compiled = lru_cache(8)(SandboxedTemplate)


@dataclass(frozen=True)
class ChatRenderer:
    """A `Render` for the readers of a corpus. It can be pickled."""

    templates: Mapping[str, str]
    roles: Mapping[str, str]
    end_of_turn: str | None
    names: Mapping[str, str]
    secret: str
    control: re.Pattern[str]
    guarded: re.Pattern[str]
    guarded_in_replies: re.Pattern[str]
    """Without the markers that a model writes as part of its reply, such as `<think>`."""

    def __call__(self, messages: list[Json], tools: list[Json] | None) -> str:
        source = (tools and self.templates.get("tool_use")) or self.templates["default"]
        template = _compiled(source, (reply_mark(self.secret),) * 2)
        messages = [
            self._guard(each, self.guarded_in_replies if _is_reply(each) else self.guarded)
            for each in messages
        ]
        variables = {**self.roles, "tools": self._guard(tools, self.guarded), "documents": None}
        text = _render(template, variables, messages, prompt=False)
        if not template.marks_replies:
            text = self._with_marks(text, template, variables, messages)
        text = _without_weightless(text, messages, reply_mark(self.secret))

        def named(match: re.Match[str]) -> str:
            return match[0] if text.endswith(guard, 0, match.start()) else self.names[match[0]]

        guard = f"{self.secret}g"
        return self.control.sub(named, text).replace(guard, "")

    def _guard(self, value: object, pattern: re.Pattern[str]) -> Any:
        """Put a guard before each control token that is only text."""
        return map_texts(value, lambda text: pattern.sub(rf"{self.secret}g\g<0>", text))

    def _with_marks(
        self, text: str, template: SandboxedTemplate, variables: Json, messages: list[Json]
    ) -> str:
        """A reply runs from the end of its prompt to the end of its turn."""
        parts, done = list[str](), 0
        for index in (at for at, message in enumerate(messages) if _is_reply(message)):
            prompt = _render(template, variables, messages[:index], prompt=True)
            through = _render(template, variables, messages[: index + 1], prompt=False)
            if token := self.end_of_turn:
                end = through.rfind(token, len(prompt))
                through = through[: end + len(token)] if end >= 0 else through
            if not (text.startswith(through) and through.startswith(prompt)):
                raise BrokenInput(
                    "the chat template rewrites earlier turns, so the replies can't be found",
                    "Put {% generation %} and {% endgeneration %} around them in the template",
                )
            parts += text[done : len(prompt)], text[len(prompt) : len(through)]
            done = len(through)
        return reply_mark(self.secret).join([*parts, text[done:]])


def chat_renderer(tokenizer: LoadedTokenizer, hidden: Hidden) -> ChatRenderer:
    special = {token.text for token in tokenizer.spec.added_tokens if token.special}
    return ChatRenderer(
        tokenizer.templates,
        tokenizer.roles,
        end_of_turn(tokenizer),
        hidden.names,
        hidden.secret,
        re.compile(_any_of(hidden.names)),
        _whole_or_begun(hidden.names),
        _whole_or_begun(special & hidden.names.keys()),
    )


def refuse_conversation(messages: list[Json], tools: list[Json] | None) -> str:
    """The `Render` of a corpus that was planned without masks."""
    raise BrokenInput(
        "it is a conversation, though the first rows of its source are plain text",
        "Make the conversations a source of their own under corpus.sources",
    )


def reply_mark(secret: str) -> str:
    return f"{secret}r"


def encode_conversations(
    backend: Tokenizer, texts: Sequence[str], secret: str
) -> list[tuple[list[int], np.ndarray]]:
    """Each one's ids, and for each id whether it holds any of a reply."""
    split = [text.split(reply_mark(secret)) for text in texts]
    results = []
    for parts, encoding in zip(split, backend.encode_batch(list(map("".join, split))), strict=True):
        starts, stops = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
        edges, mask = list(accumulate(map(len, parts))), np.zeros(len(encoding), bool)
        for start, stop in zip(edges[::2], edges[1::2], strict=False):
            mask[stops.searchsorted(start, "right") : starts.searchsorted(stop)] = start < stop
        results.append((encoding.ids, mask))
    return results


def _is_reply(message: Json) -> bool:
    return message["role"] == "assistant"


def _without_weightless(text: str, messages: list[Json], mark: str) -> str:
    """Unmark the replies with `"weight": 0`, which is OpenAI's way to say not to train on one."""
    wanted = [each.get("weight") != 0 for each in messages if _is_reply(each)]
    if all(wanted):
        return text
    parts = text.split(mark)
    if len(parts) != 2 * len(wanted) + 1:
        raise BrokenInput(
            "a reply has weight 0, and the chat template doesn't mark each reply once",
            "Put one {% generation %} block around each, or remove the weights",
        )
    replies = zip(parts[1::2], wanted, strict=True)
    parts[1::2] = [f"{mark}{reply}{mark}" if marked else reply for reply, marked in replies]
    return "".join(parts)


def _render(
    template: SandboxedTemplate, variables: Json, messages: list[Json], *, prompt: bool
) -> str:
    try:
        return template.render({**variables, "messages": messages, "add_generation_prompt": prompt})
    except (Exception, TemplateTimeout) as error:  # a template can raise any kind
        cause = f"the chat template can't render this conversation ({first_line(error)})"
        raise BrokenInput(cause, "Check its roles and fields") from None


def _any_of(tokens: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def _whole_or_begun(tokens: Collection[str]) -> re.Pattern[str]:
    """A token that is begun at the end of a text could be finished by the next part's."""
    begun = {token[:size] for token in tokens for size in range(1, len(token))}
    return re.compile(rf"{_any_of(tokens)}|(?:{_any_of(begun)})\Z")
