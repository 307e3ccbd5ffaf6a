"""Checks of special tokens' roles and of the chat template, which runs only in a sandbox."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from tokenloom.errors import first_line, listed, plural
from tokenloom.measure.checks.finding import Finding, quote
from tokenloom.measure.checks.tokenizer import CheckedTokenizer
from tokenloom.protocol.chat_check import (
    check_template,
    markers_in,
    require_finishing,
    written_texts,
)
from tokenloom.protocol.chat_sandbox import SandboxedTemplate, TemplateTimeout, time_limit
from tokenloom.protocol.specials import closes_prompts
from tokenloom.tokenizer.probes import CONVERSATION

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


def pad_is_eos(checked: CheckedTokenizer) -> Iterator[Finding]:
    pad = checked.role_id("pad_token")
    if pad is not None and pad == checked.role_id("eos_token"):
        yield Finding(
            "pad-is-eos",
            "warning",
            "Collators mask every pad, so fine-tuning won't teach the model to stop.",
            f"pad_token and eos_token are both {checked.labels.one(pad)}",
            "Make pad_token a token of its own, as with tokenloom extend specials.pad=TOKEN.",
        )


def eos_after_prompts(checked: CheckedTokenizer) -> Iterator[Finding]:
    if checked.side_files.get("config.json", {}).get("is_encoder_decoder"):
        return
    if eos := closes_prompts(checked.pretrained):
        yield Finding(
            "eos-after-prompts",
            "warning",
            f"encode ends every text with {quote(eos)}. That suits pretraining, but a model takes "
            "a completion or FIM prompt that ends so for a finished document.",
            checked.labels.cut(checked.backend.encode("a").ids),
            "Before generating, write a copy with tokenloom extend specials.add_eos=false, "
            "which keeps every id.",
        )


def endless_template(checked: CheckedTokenizer) -> Iterator[Finding]:
    try:
        for template in checked.pretrained.templates.values():
            require_finishing(template, checked.pretrained.roles)
        with suppress(Exception), time_limit():
            _apply(checked.auto, tokenize=False)
    except TemplateTimeout as error:
        yield Finding(
            "broken-template",
            "error",
            "The chat template doesn't finish a short conversation, so it was not checked further.",
            str(error),
            "Correct its loops, or choose a built-in one with tokenloom extend chat=chatml.",
            "endless",
        )


def double_bos(checked: CheckedTokenizer) -> Iterator[Finding]:
    auto, bos = checked.auto, checked.role_id("bos_token")
    paths = {"encode": lambda: auto("a")["input_ids"]}
    if auto.chat_template:
        paths["apply_chat_template"] = lambda: _apply(auto)["input_ids"]
        paths["text"] = lambda: auto(_apply(auto, tokenize=False))["input_ids"]
    for subject, encode in paths.items():
        with suppress(Exception):  # a template that can't render is another finding
            if (ids := encode())[:2] != [bos, bos]:
                continue
            avoidable = subject == "text"
            yield Finding(
                "double-bos",
                "warning" if avoidable else "error",
                "A chat that is rendered to text and then encoded starts with BOS twice."
                if avoidable
                else f"{subject} writes BOS twice.",
                checked.labels.cut(ids[:4]),
                "Let apply_chat_template tokenize, or encode with add_special_tokens=False."
                if avoidable
                else "Remove one from the post-processor or the template.",
                subject,
            )
            return


def assistant_mask(checked: CheckedTokenizer) -> Iterator[Finding]:
    if (template := checked.pretrained.templates.get("default")) is None:
        return
    try:
        marks_replies = SandboxedTemplate(template).marks_replies
        _apply(checked.auto, tokenize=False)
    except Exception as error:  # a template can fail in any way that Python can
        line = f"line {error.lineno}: " if hasattr(error, "lineno") else ""
        yield Finding(
            "broken-template",
            "error",
            "The chat template can't render a user's message and a reply.",
            line + first_line(error),
            "Correct it, or choose a built-in one with tokenloom extend chat=chatml.",
        )
        return
    chat = _apply(checked.auto, return_assistant_tokens_mask=True)
    if not any(chat["assistant_masks"]):
        yield Finding(
            "empty-assistant-mask",
            "error" if marks_replies else "warning",
            "The assistant mask is all zeros, so training on replies alone learns nothing.",
            f"0 of the {len(chat['input_ids'])} tokens of a question and its reply are marked",
            "Put each reply and its end token between {% generation %} and {% endgeneration %}.",
            "misplaced block" if marks_replies else "no block",
        )


def template_markers(checked: CheckedTokenizer) -> Iterator[Finding]:
    roles, encode = checked.pretrained.roles, checked.auto.encode
    texts = [
        t for each in checked.pretrained.templates.values() for t in written_texts(each, roles)
    ]
    added = checked.auto.get_added_vocab()
    cut = {marker: encode(marker, add_special_tokens=False) for marker in markers_in(texts)}
    if split := [m for m, ids in cut.items() if len(ids) != 1 and added.get(m, -1) not in ids]:
        # Llama 2 and the first Mistral were trained on [INST] as plain text.
        brackets = all(marker.startswith("[") for marker in split)
        yield Finding(
            "split-template-markers",
            "warning" if brackets else "error",
            f"The chat template writes {plural(len(split), 'marker')} as plain text, "
            "which a user's message can imitate.",
            listed([f"{quote(marker)} is {len(cut[marker])} tokens" for marker in split], 3),
            "Add each as a special token, as with tokenloom extend specials.extra=[…].",
            " ".join(sorted(split)),
        )


def end_of_turn(checked: CheckedTokenizer) -> int | None:
    """The token that the template writes after a reply."""
    if not (template := checked.pretrained.templates.get("default")):
        return None
    added, roles = checked.auto.get_added_vocab(), checked.pretrained.roles
    found = check_template(template, origin="", tokens=added, roles=roles, end_of_turn=None)
    return added.get(found.end_of_turn)


def _apply(auto: "PreTrainedTokenizerFast", *, tokenize: bool = True, **options: bool) -> Any:
    """Apply the chat template to a question and its reply."""
    apply = partial(auto.apply_chat_template, tokenize=tokenize, return_dict=tokenize, **options)
    try:
        return apply([dict(message) for message in CONVERSATION[:2]])
    except Exception:  # the templates of some vision models take only a list of parts
        with suppress(Exception):
            return apply(
                [
                    m | {"content": [{"type": "text", "text": m["content"]}]}
                    for m in CONVERSATION[:2]
                ]
            )
        raise
