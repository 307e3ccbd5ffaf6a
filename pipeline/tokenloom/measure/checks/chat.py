"""Roles and the chat template. transformers and we render a template only in Jinja's sandbox."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tokenloom.errors import first_line
from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.labels import listing, quote, so_many
from tokenloom.measure.checks.opening import Opened
from tokenloom.protocol.chat_check import check_template, markers_in, written_texts
from tokenloom.protocol.chat_sandbox import SandboxedTemplate

_EXCHANGE = {"user": "what is one and one", "assistant": "two"}


def pad_is_eos(opened: Opened) -> Iterator[Finding]:
    pad = opened.role_id("pad_token")
    if pad is not None and pad == opened.role_id("eos_token"):
        yield Finding(
            "pad-is-eos",
            "warning",
            "Collators mask every pad, so fine-tuning won't teach the model to stop.",
            f"pad_token and eos_token are both {opened.labels.one(pad)}",
            "Make pad_token a token of its own, as with tokenloom extend specials.pad=TOKEN.",
        )


def double_bos(opened: Opened) -> Iterator[Finding]:
    auto, bos = opened.auto, opened.role_id("bos_token")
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
                opened.labels.cut(ids[:4]),
                "Let apply_chat_template tokenize, or encode with add_special_tokens=False."
                if avoidable
                else "Remove one from the post-processor or the template.",
                subject,
            )
            return


def _apply(auto: Any, **options: Any) -> Any:
    plain = [{"role": role, "content": text} for role, text in _EXCHANGE.items()]
    try:
        return auto.apply_chat_template(plain, return_dict=options.get("tokenize", True), **options)
    except Exception:  # the templates of some vision models take only a list of parts
        parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in plain]
        with suppress(Exception):
            return auto.apply_chat_template(
                parts, return_dict=options.get("tokenize", True), **options
            )
        raise


def assistant_mask(opened: Opened) -> Iterator[Finding]:
    if (template := opened.pretrained.templates.get("default")) is None:
        return
    try:
        marks_replies = SandboxedTemplate(template).marks_replies
        _apply(opened.auto, tokenize=False)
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
    chat = _apply(opened.auto, return_assistant_tokens_mask=True)
    if not any(chat["assistant_masks"]):
        yield Finding(
            "empty-assistant-mask",
            "error" if marks_replies else "warning",
            "The assistant mask is all zeros, so training on replies alone learns nothing.",
            f"0 of the {len(chat['input_ids'])} tokens of a question and its reply are marked",
            "Put each reply and its end token between {% generation %} and {% endgeneration %}.",
            "misplaced block" if marks_replies else "no block",
        )


def template_markers(opened: Opened) -> Iterator[Finding]:
    roles, encode = opened.pretrained.roles, opened.auto.encode
    texts = [t for each in opened.pretrained.templates.values() for t in written_texts(each, roles)]
    added = opened.auto.get_added_vocab()
    cut = {marker: encode(marker, add_special_tokens=False) for marker in markers_in(texts)}
    if split := [m for m, ids in cut.items() if len(ids) != 1 and added.get(m, -1) not in ids]:
        # Llama 2 and the first Mistral were trained on [INST] as plain text.
        brackets = all(marker.startswith("[") for marker in split)
        yield Finding(
            "split-template-markers",
            "warning" if brackets else "error",
            f"The chat template writes {so_many(len(split), 'marker')} as plain text, "
            "which a user's message can imitate.",
            listing([f"{quote(marker)} is {len(cut[marker])} tokens" for marker in split], 3),
            "Add each as a special token, as with tokenloom extend specials.extra=[…].",
            " ".join(sorted(split)),
        )


def end_of_turn(opened: Opened) -> int | None:
    """The token that the template writes after a reply."""
    if not (template := opened.pretrained.templates.get("default")):
        return None
    added, roles = opened.auto.get_added_vocab(), opened.pretrained.roles
    found = check_template(template, origin="", tokens=added, roles=roles, end_of_turn=None)
    return added.get(found.end_of_turn)
