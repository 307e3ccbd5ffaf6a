"""Load a trained or adapted folder as a user would, and check it.

This imports `AutoTokenizer`, so it runs in a child process without torch.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tokenizers import Tokenizer

from tokenloom.errors import UserError
from tokenloom.folder.base_class import ClassDiffers, given_up, require_same, trying_class
from tokenloom.folder.manifest import TokenFigures
from tokenloom.measure.tokens import Span, cut_into_spans
from tokenloom.tokenizer.classes import PLAIN_CLASS, TokenizerClass, is_rebuilt
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer, auto_tokenizer
from tokenloom.tokenizer.probes import AWKWARD_TEXTS, CONVERSATION, LOSS_PROBES, SPLIT_PROBES
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

RoundTrip = Literal["always", "without metaspace", "not promised"]

_COMPARED_TEXTS = 20


@dataclass(frozen=True)
class AdaptedFrom:
    """The base of an adapted folder, and the tokenizer that was made of it."""

    name: str | None
    """The base's folder or Hub id. None for a Python object."""
    old: TokenizerSpec
    new: TokenizerSpec


@dataclass(frozen=True)
class Expected:
    """What a folder must be like once it is loaded."""

    size: int
    added: Sequence[str]
    roles: Mapping[str, str]
    round_trip: RoundTrip
    template: str | None
    mask_ends_with: str | None
    """The end of a turn, if the template is one of ours and so must mask the replies."""
    adapted: AdaptedFrom | None = None
    classes: Sequence[tuple[TokenizerClass, TokenizerSpec]] = ()
    """The classes to keep if one can be kept, the best first, each with the file that it had."""


def classes_of(*tokenizers: LoadedTokenizer | None) -> list[tuple[TokenizerClass, TokenizerSpec]]:
    """Their classes, for `Expected`."""
    found = {t.own_class.name: (t.own_class, t.spec) for t in tokenizers[::-1] if t and t.own_class}
    return [*reversed(found.values())]


class CheckFailed(UserError):
    """A folder is not as it was meant to be."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault


@dataclass
class Verified:
    """The checks that a folder passed, and what was measured on the way."""

    checks: list[str] = field(default_factory=list)
    figures: dict[str, TokenFigures] = field(default_factory=dict)
    base_figures: dict[str, TokenFigures] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    changed: tuple[str, str] | None = None
    """The first of `LOSS_PROBES` that comes back changed, and what it becomes."""
    sample: list[Span] = field(default_factory=list)
    loaded_as: str = ""
    """The class that `AutoTokenizer` gives."""

    def require(self, check: str, holds: bool, otherwise: str) -> None:
        if not holds:
            raise CheckFailed(
                f"The tokenizer failed its {check} check, so it was not written: {otherwise}.\n"
                "Look at the specials, template, steps or pattern that you chose.",
                otherwise,
            )
        if check not in self.checks:
            self.checks.append(check)


def verify(
    folder: Path, expected: Expected, texts: Mapping[str, list[str]], sample: str | None = None
) -> Verified:
    """Check the folder, measure it on each group's `texts`, and cut `sample` into tokens.

    The folder is left naming the first of the expected classes with which it passes, if any.
    """
    lost = []
    for own, base in expected.classes:
        file = folder / "tokenizer.json"
        spec = expected.adapted.new if expected.adapted else TokenizerSpec.read(file)
        try:
            with trying_class(folder, own, spec):
                result = _verify(folder, expected, texts, sample, (own, base, spec))
            break
        except ClassDiffers as error:
            lost.append((own, str(error)))
        except CheckFailed as error:
            lost.append((own, f"fail a check ({error.fault})"))
    else:
        result = _verify(folder, expected, texts, sample, None)
    # Some model types get their class whatever the folder names.
    if lost and (first := lost[0])[0].name != result.loaded_as:
        result.notes.append(given_up(*first, result.loaded_as))
    return result


def _verify(
    folder: Path,
    expected: Expected,
    texts: Mapping[str, list[str]],
    sample: str | None,
    trial: tuple[TokenizerClass, TokenizerSpec, TokenizerSpec] | None,
) -> Verified:
    """With a `trial`, the folder names that class. It has the old file and the new."""
    result, adapted = Verified(), expected.adapted
    loaded, saved = _reload(result, folder)
    result.loaded_as = type(loaded).__name__ if is_rebuilt(loaded) else PLAIN_CLASS
    if trial:
        own, base, spec = trial
        require_same(own, loaded, saved, base, spec)
        garbled = _garbled(loaded, saved, added_since(base, spec))
        result.require("class", not garbled, f"{garbled} is decoded as other text")
    if adapted:
        exact = loaded.get_vocab() == adapted.new.model.vocabulary and len(loaded) == expected.size
        result.require("size", exact, f"it has {len(loaded)} tokens, or other ids than were given")
        _measure_base(result, adapted, texts)
        if not trial:
            loaded = _compare_base(result, folder, loaded, adapted, texts)
    else:
        limits = loaded.backend_tokenizer.truncation, loaded.backend_tokenizer.padding
        result.require("reload", limits == (None, None), "it truncates or pads unasked")
        ids = sorted(loaded.get_vocab().values())
        exact = len(loaded) == expected.size and ids == list(range(expected.size))
        result.require("size", exact, f"it has {len(loaded)} tokens, not {expected.size}")

    _check_specials(result, loaded, saved, expected)
    _check_texts(result, loaded, saved, expected, [*AWKWARD_TEXTS, " a ".join(expected.added[:50])])
    for group, some in texts.items():
        result.figures[group] = _check_texts(result, loaded, saved, expected, some)
    if expected.template is not None:
        _check_template(result, loaded, expected)
    if adapted:
        garbled = _garbled(loaded, saved, added_since(adapted.old, adapted.new))
        result.require("special tokens", not garbled, f"{garbled} is decoded as other text")

    back = (saved.decode(saved.encode(t, add_special_tokens=False).ids, False) for t in LOSS_PROBES)
    result.changed = next(((a, b) for a, b in zip(LOSS_PROBES, back, strict=True) if a != b), None)
    if sample is not None:
        result.sample = cut_into_spans(saved, sample)
    return result


def altered_by_loading(
    folder: Path, specials: Sequence[str], same_pipeline: bool
) -> tuple[str, str] | None:
    """The class that `AutoTokenizer` builds, and a text that it treats unlike `tokenizer.json`.

    With the base's own pipeline, only the new `specials` are tried.
    """
    loaded, saved = _reload(Verified(), folder)
    found = []
    if not same_pipeline:
        if not is_rebuilt(loaded):
            return None
        theirs = loaded.backend_tokenizer
        found = [text for text in SPLIT_PROBES if pretokens(theirs, text) != pretokens(saved, text)]
        found += filter(None, [_difference(loaded, saved, SPLIT_PROBES)])
    found += filter(None, [_garbled(loaded, saved, specials)])
    return (type(loaded).__name__, found[0]) if found else None


def added_since(old: TokenizerSpec, new: TokenizerSpec) -> list[str]:
    """The added tokens of `new` that `old` lacks."""
    known = set(old.added_texts)
    return [text for text in new.added_texts if text not in known]


def _reload(result: Verified, folder: Path) -> tuple["PreTrainedTokenizerFast", Tokenizer]:
    """The folder's `AutoTokenizer`, and its `tokenizer.json` alone, with no limit on length."""
    try:
        loaded = auto_tokenizer(folder)
        saved = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # these libraries raise every kind
        result.require("reload", False, repr(error))
    saved.no_truncation()
    saved.no_padding()
    loaded.split_special_tokens = loaded.backend_tokenizer.encode_special_tokens = False
    return loaded, saved


def _measure_base(result: Verified, adapted: AdaptedFrom, texts: Mapping[str, list[str]]) -> None:
    """Measure the base, and note any limit on length that its file hands on."""
    if texts:
        encode, unknown = adapted.old.backend().encode_batch_fast, adapted.old.model.unknown_id
        for group, some in texts.items():
            ids = [each.ids for each in encode(some, add_special_tokens=False)]
            result.base_figures[group] = _figures(some, ids, unknown)
    length, padding = adapted.new.truncation, adapted.new.padding
    limits = [f"cuts texts at {length:,} tokens"] if length else []
    if padding:
        limits.append(f"pads texts to {padding.length or 'the longest of a batch'}")
    if limits:
        result.notes.append(
            f"The tokenizer.json {' and '.join(limits)}, as the one it was made from does. "
            "Programs that read that file alone follow it; AutoTokenizer and these figures don't."
        )


def _compare_base(
    result: Verified,
    folder: Path,
    loaded: "PreTrainedTokenizerFast",
    adapted: AdaptedFrom,
    texts: Mapping[str, list[str]],
) -> "PreTrainedTokenizerFast":
    """Note if the base loads unlike its file, and return the tokenizer to check."""
    from transformers import PreTrainedTokenizerFast

    base = adapted.old.backend()
    samples = [text for some in texts.values() for text in some[:_COMPARED_TEXTS]]
    if (text := _base_difference(adapted.name, base, samples)) is None:
        return loaded
    cause = f"The base's AutoTokenizer differs from its tokenizer.json, as on {text[:40]!r}."
    if is_rebuilt(loaded) and adapted.old.has_pipeline_of(adapted.new):
        result.notes.append(
            f"{cause} So does this folder's, since its model type gets a "
            f"{type(loaded).__name__}. PreTrainedTokenizerFast.from_pretrained is exact."
        )
        return PreTrainedTokenizerFast.from_pretrained(folder)
    result.notes.append(f"{cause} This folder follows the file, so such text gets other ids.")
    return loaded


def _check_specials(
    result: Verified, loaded: "PreTrainedTokenizerFast", saved: Tokenizer, expected: Expected
) -> None:
    for role, token in expected.roles.items():
        named = getattr(loaded, f"{role}_id", None) == saved.token_to_id(token)
        result.require("special tokens", named, f"{role} is not {token}")
    for token in expected.added:
        alone = loaded.backend_tokenizer.encode(token, add_special_tokens=False).ids
        # Two plain added tokens of a base may be one and the same to its normalizer.
        single = len(alone) == 1 or saved.token_to_id(token) in alone
        result.require("special tokens", single, f"{token} is not encoded as one token")


def _check_texts(
    result: Verified,
    loaded: "PreTrainedTokenizerFast",
    saved: Tokenizer,
    expected: Expected,
    texts: list[str],
) -> TokenFigures:
    same = loaded(texts[:4])["input_ids"] == [
        each.ids for each in saved.encode_batch_fast(texts[:4])
    ]
    ids = loaded(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"]
    same &= ids == [each.ids for each in saved.encode_batch_fast(texts, add_special_tokens=False)]
    result.require("ids", same, "AutoTokenizer gives other ids than tokenizer.json")
    decoded = loaded.backend_tokenizer.decode_batch(ids, skip_special_tokens=False)
    decoded[:4] = [loaded.decode(each) for each in ids[:4]]
    # An added token may be meant to take the white space before it.
    taking = [t.content for t in saved.get_added_tokens_decoder().values() if t.lstrip]
    taken = re.compile(rf"\s+(?={'|'.join(map(re.escape, taking))})" if taking else "(?!)")
    changed = [
        text
        for text, back in zip(texts, decoded, strict=True)
        if text != back and taken.sub("", text) != taken.sub("", back)
    ]
    if expected.round_trip != "not promised":
        broken = [text for text in changed if expected.round_trip == "always" or "▁" not in text]
        result.require("round trip", not broken, f"{''.join(broken[:1])[:60]!r} came back changed")
    if expected.adapted:  # a lone tokenizer.json gives its unknown token no role
        return _figures(texts, ids, expected.adapted.new.model.unknown_id)
    has_unknown = type(saved.model).__name__ != "BPE" or saved.model.unk_token
    return _figures(texts, ids, loaded.unk_token_id if has_unknown else None)


def _figures(texts: list[str], ids: list[list[int]], unknown: int | None) -> TokenFigures:
    return {
        "bytes": sum(len(text.encode()) for text in texts),
        "tokens": sum(map(len, ids)),
        "unknown_tokens": 0 if unknown is None else sum(each.count(unknown) for each in ids),
    }


def _check_template(
    result: Verified, loaded: "PreTrainedTokenizerFast", expected: Expected
) -> None:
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


def _garbled(
    loaded: "PreTrainedTokenizerFast", saved: Tokenizer, specials: Sequence[str]
) -> str | None:
    """The first of `specials` that `AutoTokenizer` decodes unlike `tokenizer.json`."""
    for text in specials:
        if not text.isascii() and (index := saved.token_to_id(text)) is not None:
            ids = [index]
            if (
                loaded.backend_tokenizer.decode(ids, False).strip()
                != saved.decode(ids, False).strip()
            ):
                return text
    return None


def _difference(
    loaded: "PreTrainedTokenizerFast", saved: Tokenizer, texts: Sequence[str]
) -> str | None:
    theirs, ours = loaded(list(texts))["input_ids"], saved.encode_batch_fast(list(texts))
    return next((t for t, a, b in zip(texts, theirs, ours, strict=True) if a != b.ids), None)


def _base_difference(name: str | None, saved: Tokenizer, samples: Sequence[str]) -> str | None:
    if name is None:
        return None
    with suppress(OSError, ValueError):  # a tokenizer.json alone has no AutoTokenizer
        loaded = auto_tokenizer(Files(name).folder or name)
        return _difference(loaded, saved, [*SPLIT_PROBES, *samples])
    return None
