"""`tokenloom inspect`: a text or a conversation in, its tokens out."""

import json
import sys
from pathlib import Path
from typing import BinaryIO

from tokenloom.commands.run import Run
from tokenloom.config.commands import InspectConfig
from tokenloom.errors import UserError
from tokenloom.measure.inspection import Conversation, inspect_conversation, inspect_text
from tokenloom.views.inspection import Inspections

MAX_BYTES = 200_000


def inspect(config: InspectConfig, run: Run) -> Inspections:
    if config.messages and config.text:
        raise UserError("inspect takes text or messages. Keep one of them.")
    chat = _conversation(config.messages) if config.messages else None
    text = "" if chat else _checked(config.text or _standard_input(), "text")
    return Inspections(
        [
            inspect_conversation(name, tokenizer, chat)
            if chat
            else inspect_text(name, tokenizer, text, wrapped=config.add_special_tokens)
            for name, tokenizer in zip(config.tokenizers, run.load(config.tokenizers), strict=True)
        ]
    )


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


def _conversation(given: str) -> Conversation:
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
