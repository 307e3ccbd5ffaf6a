"""`tokenloom inspect`: a text or a conversation in, its tokens out."""

from tokenloom.commands.run import Run
from tokenloom.config.commands import InspectConfig
from tokenloom.errors import UserError
from tokenloom.measure.inspection import (
    Conversation,
    inspect_conversation,
    inspect_text,
    read_conversation,
    read_text,
)
from tokenloom.views.inspection import Inspections


def inspect(config: InspectConfig, run: Run) -> Inspections:
    if config.messages and config.text:
        raise UserError("inspect takes text or messages. Keep one of them.")
    given = read_conversation(config.messages) if config.messages else read_text(config.text)
    tokenizers = zip(config.tokenizers, run.load(config.tokenizers), strict=True)
    if isinstance(given, Conversation):
        return Inspections([inspect_conversation(name, each, given) for name, each in tokenizers])
    wrap = config.add_special_tokens
    return Inspections([inspect_text(name, each, given, wrapped=wrap) for name, each in tokenizers])
