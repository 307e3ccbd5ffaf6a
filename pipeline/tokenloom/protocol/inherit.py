"""A base tokenizer's design, as a layer of config that the user's own keys override."""

from typing import Any

from tokenloom.loading import Pretrained
from tokenloom.protocol.chat import own_chat
from tokenloom.protocol.post_processor import wrapping_of
from tokenloom.protocol.specials import STANDARD_ROLES
from tokenloom.text.layout import model_of

# Chat models name the end of a turn as eos_token, and record the end of a document nowhere.
_ENDS_OF_DOCUMENTS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>")


def base_layer(base: Pretrained) -> dict[str, Any]:
    return {
        "normalizer": "base",
        "pre_tokenizer": "base",
        "model": model_of(base.spec),
        "vocab_size": base.size,
        "specials": base_specials(base),
        "chat": "base" if "default" in base.templates else "none",
        "model_max_length": base.max_length,
    }


def base_specials(base: Pretrained) -> dict[str, Any]:
    specials: dict[str, Any] = {role: base.roles.get(f"{role}_token") for role in STANDARD_ROLES}
    specials |= {
        role: base.roles.get(f"{role}_token", False) for role in ("image", "audio", "video")
    }
    before, after = wrapping_of(base.spec["post_processor"])
    paired = specials["cls"] and specials["sep"]
    specials["add_bos"] = not paired and specials["bos"] in before
    specials["add_eos"] = not paired and specials["eos"] in after

    # Left unset, eos follows the chat, so it stays right when the user chooses another.
    eos, specials["eos"] = specials["eos"], None
    specials["eod"] = eos
    if template := base.templates.get("default"):
        added = [token["content"] for token in base.spec["added_tokens"]]
        chat = own_chat(
            template, origin="base", tokens=added, roles=base.roles, end_of_turn=None, strict=False
        )
        if chat.end_of_turn != eos or "eos_token" in template:
            specials["eos"] = eos
        else:
            specials["eod"] = next((text for text in _ENDS_OF_DOCUMENTS if text in added), eos)
    return specials
