"""Read the text or conversation that `inspect` is given, and cut it into tokens."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tokenloom.errors import UserError
from tokenloom.measure.tokens import Span, spans_of_ids
from tokenloom.protocol.chat_check import require_finishing
from tokenloom.protocol.chat_sandbox import SandboxedTemplate, TemplateTimeout, time_limit
from tokenloom.tokenizer.loading import LoadedTokenizer

MAX_BYTES = 200_000
_TEMPLATE_SECONDS = 10


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Mapping[str, object]]
    tools: Sequence[Mapping[str, object]] | None


@dataclass(frozen=True)
class Inspection:
    """One tokenizer's tokens for a text or a conversation."""

    name: str
    ids: list[int]
    spans: list[Span]
    size: int
    """The bytes of the text, or of the rendered conversation."""
    unknown: int
    exact: bool
    """Whether decoding gives the text back."""
    mask: list[int] | None = None
    """For a conversation, 1 at each token in the assistant mask."""


def read_text(given: str | None) -> str:
    """The text to inspect: the given one, or else standard input."""
    return _checked(given or _standard_input(), "text")


def read_conversation(given: str) -> Conversation:
    """Parse the key `messages`: JSON, a file of it, or `-` for standard input."""
    inline = given.lstrip().startswith(("[", "{"))
    origin = "messages" if inline or given == "-" else given
    try:
        if inline or given == "-":
            source = given if inline else _standard_input()
        else:
            with Path(given).expanduser().open("rb") as file:
                source = _read(file, given)
        parsed = json.loads(source)
    except OSError as error:
        raise UserError(f"Can't read messages={given}: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise UserError(
            f"{origin}, line {error.lineno}, is not the JSON of one conversation: {error.msg}."
        ) from error
    _checked(json.dumps(parsed, ensure_ascii=False), origin)
    whole = parsed if isinstance(parsed, dict) else {"messages": parsed}
    messages = whole.get("messages")
    if not (
        isinstance(messages, list)
        and messages
        and all(isinstance(message, dict) and "role" in message for message in messages)
    ):
        raise UserError(
            f'{origin} must be a list such as [{{"role": "user", "content": "Hi"}}], '
            "or an object that has one under messages."
        )
    return Conversation(messages, whole.get("tools"))


def inspect_text(name: str, tokenizer: LoadedTokenizer, text: str, *, wrapped: bool) -> Inspection:
    """Encode a text. With `wrapped`, the post-processor adds its tokens, such as BOS."""
    backend = tokenizer.spec.backend()
    bare = backend.encode(text, add_special_tokens=False).ids
    ids = backend.encode(text).ids if wrapped else bare
    return _inspection(name, tokenizer, text, ids, backend.decode(bare, False))


def inspect_conversation(name: str, tokenizer: LoadedTokenizer, chat: Conversation) -> Inspection:
    """Render a conversation with the chat template, and encode it with its assistant mask."""
    from transformers import PreTrainedTokenizerFast

    templates = tokenizer.templates
    template = (chat.tools and templates.get("tool_use")) or templates.get("default")
    if not template:
        raise UserError(f"{name} has no chat template. Leave it out, or give text instead.")
    backend = tokenizer.spec.backend()
    loaded = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template)
    options = {
        "tools": chat.tools,
        "add_generation_prompt": chat.messages[-1]["role"] != "assistant",
        **tokenizer.roles,
    }
    try:
        require_finishing(template, tokenizer.roles)
        with time_limit(_TEMPLATE_SECONDS):
            text = loaded.apply_chat_template(chat.messages, tokenize=False, **options)
        encoded = loaded.apply_chat_template(
            chat.messages,
            return_dict=True,
            return_assistant_tokens_mask=SandboxedTemplate(template).marks_replies,
            **options,
        )
    except TemplateTimeout as error:
        raise UserError(
            f"The chat template of {name} doesn't finish ({error}). Correct its loops."
        ) from error
    except Exception as error:  # a template can raise any kind
        raise UserError(
            f"The chat template of {name} can't render this conversation: {error}\n"
            "Check the roles and their order."
        ) from error
    ids = encoded["input_ids"]
    mask = encoded.get("assistant_masks", [0] * len(ids))
    return _inspection(name, tokenizer, text, ids, backend.decode(ids, False), mask)


def inspect_document(
    name: str, tokenizer: LoadedTokenizer, ids: list[int], mask: list[bool] | None
) -> Inspection:
    """Show ids that were stored, whose text is known only by decoding them."""
    spans, size = (
        spans_of_ids(tokenizer.spec, ids),
        len(tokenizer.spec.backend().decode(ids).encode()),
    )
    unknown = sum(token == tokenizer.spec.model.unknown_id for token in ids[:-1])
    return Inspection(name, ids, spans, size, unknown, True, list(map(int, mask)) if mask else None)


def _inspection(
    name: str,
    tokenizer: LoadedTokenizer,
    text: str,
    ids: list[int],
    decoded: str,
    mask: list[int] | None = None,
) -> Inspection:
    spans, unknown = spans_of_ids(tokenizer.spec, ids), tokenizer.spec.model.unknown_id
    # A text may hold the unknown token's own text, and loses nothing by that.
    written_out = next((text.count(span.text) for span in spans if span.ids == (unknown,)), 0)
    unknowns = max(sum(token == unknown for token in ids) - written_out, 0)
    return Inspection(name, ids, spans, len(text.encode()), unknowns, decoded == text, mask)


def _standard_input() -> str:
    if not hasattr(sys.stdin, "buffer") or sys.stdin.isatty() or "ipykernel" in sys.modules:
        raise UserError("inspect needs a text. Give text=… or messages=…, or pipe one in.")
    return _read(sys.stdin.buffer, "Standard input")


def _read(file: BinaryIO, origin: str) -> str:
    data = file.read(MAX_BYTES + 1)
    _require_short(len(data), origin)
    if not data:
        raise UserError(f"{origin} is empty. Give a text to inspect.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{origin} is not UTF-8, at byte {error.start}. Convert it.") from error


def _checked(text: str, key: str) -> str:
    try:
        _require_short(len(text.encode()), key)
    except UnicodeEncodeError as error:
        raise UserError(f"{key} is not valid Unicode. Give it as UTF-8.") from error
    return text


def _require_short(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{origin} is over {MAX_BYTES // 1000} KB, the most that inspect shows. "
            "Give a part of it, or use evaluate."
        )
