"""Reload a folder as a user would, and check it. This runs in a child process without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tokenloom.errors import UserError
from tokenloom.measure.tokens import Span, cut_into_spans
from tokenloom.tokenizer.probes import AWKWARD_TEXTS, CONVERSATION, LOSS_PROBES


@dataclass(frozen=True)
class Expected:
    size: int
    added: Sequence[str]
    roles: Mapping[str, str]
    round_trip: Literal["always", "without metaspace", "not promised"]
    template: str | None
    mask_ends_with: str | None
    """The end of a turn, if the template is one of ours and so must mask the replies."""


@dataclass
class Verified:
    checks: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, int]] = field(default_factory=dict)
    changed: tuple[str, str] | None = None
    """The first of `LOSS_PROBES` that comes back changed, and what it becomes."""
    sample: list[Span] = field(default_factory=list)

    def require(self, check: str, holds: bool, otherwise: str) -> None:
        if not holds:
            raise UserError(
                f"The tokenizer failed its {check} check, so it was not written: {otherwise}.\n"
                "Look at the specials, template, steps or pattern that you chose."
            )
        if check not in self.checks:
            self.checks.append(check)


def verify(
    folder: Path, expected: Expected, texts: Mapping[str, list[str]], sample: str
) -> Verified:
    result = Verified()
    loaded, own = reload(result, folder)
    limits = loaded.backend_tokenizer.truncation, loaded.backend_tokenizer.padding
    result.require("reload", limits == (None, None), "it truncates or pads unasked")
    ids = sorted(loaded.get_vocab().values())
    exact = len(loaded) == expected.size and ids == list(range(expected.size))
    result.require("size", exact, f"it has {len(loaded)} tokens, not {expected.size}")
    check_loaded(result, loaded, own, expected, texts)
    result.sample = cut_into_spans(own, sample)
    return result


def reload(result: Verified, folder: Path) -> tuple[Any, Any]:
    """The folder's `AutoTokenizer`, and its `tokenizer.json` alone, with no limit on length."""
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer

    try:
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        own = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # these libraries raise every kind
        result.require("reload", False, repr(error))
    own.no_truncation()
    own.no_padding()
    return loaded, own


def check_loaded(
    result: Verified, loaded: Any, own: Any, expected: Expected, texts: Mapping[str, list[str]]
) -> None:
    _check_specials(result, loaded, own, expected)
    _check_texts(result, loaded, own, expected, [*AWKWARD_TEXTS, " a ".join(expected.added[:50])])
    for group, some in texts.items():
        result.figures[group] = _check_texts(result, loaded, own, expected, some)
    if expected.template is not None:
        _check_template(result, loaded, expected)
    back = [
        own.decode(own.encode(text, add_special_tokens=False).ids, False) for text in LOSS_PROBES
    ]
    result.changed = next(
        (pair for pair in zip(LOSS_PROBES, back, strict=True) if pair[0] != pair[1]), None
    )


def _check_specials(result: Verified, loaded: Any, own: Any, expected: Expected) -> None:
    for role, token in expected.roles.items():
        named = getattr(loaded, f"{role}_id", None) == own.token_to_id(token)
        result.require("special tokens", named, f"{role} is not {token}")
    for token in expected.added:
        alone = loaded.backend_tokenizer.encode(token, add_special_tokens=False).ids
        # Two plain added tokens of a base may be one and the same to its normalizer.
        single = len(alone) == 1 or own.token_to_id(token) in alone
        result.require("special tokens", single, f"{token} is not encoded as one token")


def _check_texts(
    result: Verified, loaded: Any, own: Any, expected: Expected, texts: list[str]
) -> dict[str, int]:
    same = loaded(texts[:4])["input_ids"] == [each.ids for each in own.encode_batch_fast(texts[:4])]
    ids = loaded(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"]
    same &= ids == [each.ids for each in own.encode_batch_fast(texts, add_special_tokens=False)]
    result.require("ids", same, "AutoTokenizer gives other ids than tokenizer.json")
    decoded = loaded.backend_tokenizer.decode_batch(ids, skip_special_tokens=False)
    decoded[:4] = [loaded.decode(each) for each in ids[:4]]
    changed = [text for text, back in zip(texts, decoded, strict=True) if text != back]
    if expected.round_trip != "not promised":
        broken = [text for text in changed if expected.round_trip == "always" or "▁" not in text]
        result.require("round trip", not broken, f"{''.join(broken[:1])[:60]!r} came back changed")
    unknown = (
        loaded.unk_token_id
        if own.model.__class__.__name__ != "BPE" or own.model.unk_token
        else None
    )
    return {
        "bytes": sum(len(text.encode()) for text in texts),
        "tokens": sum(map(len, ids)),
        "unknown_tokens": sum(each.count(unknown) for each in ids),
    }


def _check_template(result: Verified, loaded: Any, expected: Expected) -> None:
    template = loaded.chat_template
    kept = (template["default"] if isinstance(template, dict) else template) == expected.template
    result.require("template", kept, "it is not loaded as it was written")
    if expected.mask_ends_with is None:
        return
    chat = loaded.apply_chat_template(
        list(CONVERSATION), return_dict=True, return_assistant_tokens_mask=True
    )
    ids, stop = chat["input_ids"], loaded.convert_tokens_to_ids(expected.mask_ends_with)
    masked = [token for token, chosen in zip(ids, chat["assistant_masks"], strict=True) if chosen]
    stops = masked.count(stop) == 2 and masked[-1] == stop
    result.require("template", stops, "the assistant mask misses a reply or its end")
    # A BOS that is also a marker of the template, as SmolLM2's is, rightly comes again later.
    marker = str(loaded.bos_token) in (expected.template or "")
    once = (ids[:2] if marker else ids).count(loaded.bos_token_id) <= 1
    result.require("template", once, "it writes BOS twice")
