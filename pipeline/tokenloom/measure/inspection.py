"""One text or conversation, as one tokenizer cuts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.errors import UserError
from tokenloom.measure.tokens import Span, spell_ids
from tokenloom.protocol.chat_sandbox import SandboxedTemplate
from tokenloom.tokenizer.legacy import unknown_id
from tokenloom.tokenizer.loading import Pretrained


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Inspection:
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


def inspect_text(name: str, tokenizer: Pretrained, text: str, *, wrapped: bool) -> Inspection:
    backend = tokenizer.spec.backend()
    bare = backend.encode(text, add_special_tokens=False).ids
    ids = backend.encode(text).ids if wrapped else bare
    return _inspection(name, tokenizer, text, ids, backend.decode(bare, False))


def inspect_conversation(name: str, tokenizer: Pretrained, chat: Conversation) -> Inspection:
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
        text = loaded.apply_chat_template(chat.messages, tokenize=False, **options)
        encoded = loaded.apply_chat_template(
            chat.messages,
            return_dict=True,
            return_assistant_tokens_mask=SandboxedTemplate(template).marks_replies,
            **options,
        )
    except Exception as error:  # a template can raise any kind
        raise UserError(
            f"The chat template of {name} can't render this conversation: {error}\n"
            "Check the roles and their order."
        ) from error
    ids = encoded["input_ids"]
    mask = encoded.get("assistant_masks", [0] * len(ids))
    return _inspection(name, tokenizer, text, ids, backend.decode(ids, False), mask)


def _inspection(
    name: str,
    tokenizer: Pretrained,
    text: str,
    ids: list[int],
    decoded: str,
    mask: list[int] | None = None,
) -> Inspection:
    spans, unknown = spell_ids(tokenizer.spec, ids), unknown_id(tokenizer.spec)
    # A text may spell the unknown token out, and loses nothing by that.
    spelt_out = next((text.count(span.text) for span in spans if span.ids == (unknown,)), 0)
    unknowns = max(sum(token == unknown for token in ids) - spelt_out, 0)
    return Inspection(name, ids, spans, len(text.encode()), unknowns, decoded == text, mask)
