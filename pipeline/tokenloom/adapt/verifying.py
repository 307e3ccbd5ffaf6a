"""Load adapted folders, and their bases, as a user would. This runs in a child without torch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.adapt.source import Made, new_specials, same_pipeline
from tokenloom.folder.verify import Expected, Verified, check_loaded, reload
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.legacy import unknown_id, vocabulary_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.probes import SPLIT_PROBES
from tokenloom.tokenizer.steps import pretokens

_COMPARED_TEXTS = 20


@dataclass(frozen=True)
class Adapted:
    expected: Expected
    ids: Mapping[str, int]
    """Every token, by its spelling."""
    new_specials: Sequence[str]
    base_name: str | None
    base: Pretrained
    base_pipeline: bool
    """Whether the normalizer and the split are the base's."""


@dataclass(frozen=True)
class Findings:
    checks: list[str]
    before: dict[str, dict[str, int]]
    after: dict[str, dict[str, int]]
    notes: list[str]


def expectations(made: Made, base: Pretrained, base_name: str | None) -> Adapted:
    new, chat = made.change.tokenizer, made.chat
    expected = Expected(
        size=new.size,
        added=[token["content"] for token in new.spec["added_tokens"]],
        roles=new.roles,
        round_trip="not promised",
        template=new.templates.get("default"),
        mask_ends_with=chat.end_of_turn if chat and chat.name != "custom" else None,
    )
    ids = vocabulary_of(new.spec)
    return Adapted(
        expected, ids, new_specials(base, new), base_name, base, same_pipeline(base, new)
    )


def verify_adapted(folder: Path, adapted: Adapted, texts: Mapping[str, list[str]]) -> Findings:
    result, notes = Verified(), []
    loaded, own = reload(result, folder)
    exact = loaded.get_vocab() == adapted.ids and len(loaded) == adapted.expected.size
    result.require("size", exact, f"it has {len(loaded)} tokens, or other ids than were given")
    base = adapted.base.spec.backend()
    samples = [text for some in texts.values() for text in some[:_COMPARED_TEXTS]]
    if (text := _base_difference(adapted.base_name, base, samples)) is not None:
        cause = f"The base's AutoTokenizer differs from its tokenizer.json, as on {text[:40]!r}."
        if _is_rebuilt(loaded) and adapted.base_pipeline:
            from transformers import PreTrainedTokenizerFast

            notes.append(
                f"{cause} So does this folder's, since its model type gets a "
                f"{type(loaded).__name__}. PreTrainedTokenizerFast.from_pretrained is exact."
            )
            loaded = PreTrainedTokenizerFast.from_pretrained(folder)
        else:
            notes.append(f"{cause} This folder follows the file, so such text gets other ids.")
    check_loaded(result, loaded, own, adapted.expected, texts)
    garbled = _garbled(loaded, own, adapted.new_specials)
    result.require("special tokens", not garbled, f"{garbled} is decoded as other text")
    before = {group: _figures(base, adapted.base, some) for group, some in texts.items()}
    return Findings(result.checks, before, result.figures, notes)


def rebuilt_otherwise(folder: Path, new_specials: Sequence[str]) -> tuple[str, str] | None:
    """The class that this model type gets, and a text that it treats unlike `tokenizer.json`."""
    loaded, own = reload(Verified(), folder)
    if not _is_rebuilt(loaded):
        return None
    theirs = loaded.backend_tokenizer
    found = [text for text in SPLIT_PROBES if pretokens(theirs, text) != pretokens(own, text)]
    found += filter(
        None, [_difference(loaded, own, SPLIT_PROBES), _garbled(loaded, own, new_specials)]
    )
    return (type(loaded).__name__, found[0]) if found else None


def garbled_when_loaded(folder: Path, new_specials: Sequence[str]) -> tuple[str, str] | None:
    loaded, own = reload(Verified(), folder)
    return (type(loaded).__name__, text) if (text := _garbled(loaded, own, new_specials)) else None


def _is_rebuilt(loaded: Any) -> bool:
    """A model's own class keeps the vocabulary of `tokenizer.json`, and builds the rest anew."""
    from transformers import PreTrainedTokenizerFast

    return type(loaded) is not PreTrainedTokenizerFast


def _garbled(loaded: Any, own: Any, specials: Sequence[str]) -> str | None:
    """The first that `AutoTokenizer` decodes unlike `tokenizer.json`."""
    alone = {text: [own.token_to_id(text)] for text in specials if not text.isascii()}
    decoders = loaded.backend_tokenizer, own
    return next(
        (
            t
            for t, ids in alone.items()
            if len({d.decode(ids, False).strip() for d in decoders}) > 1
        ),
        None,
    )


def _difference(loaded: Any, own: Any, texts: Sequence[str]) -> str | None:
    theirs, ours = loaded(list(texts))["input_ids"], own.encode_batch_fast(list(texts))
    return next((t for t, a, b in zip(texts, theirs, ours, strict=True) if a != b.ids), None)


def _base_difference(name: str | None, own: Any, samples: Sequence[str]) -> str | None:
    from transformers import AutoTokenizer

    if name is None:
        return None
    with suppress(OSError, ValueError):  # a tokenizer.json alone has no AutoTokenizer
        location = str(Files(name).folder or name)
        loaded = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        return _difference(loaded, own, [*SPLIT_PROBES, *samples])
    return None


def _figures(own: Any, base: Pretrained, texts: list[str]) -> dict[str, int]:
    ids = [each.ids for each in own.encode_batch_fast(texts, add_special_tokens=False)]
    unknown = unknown_id(base.spec)
    return {
        "bytes": sum(len(text.encode()) for text in texts),
        "tokens": sum(map(len, ids)),
        "unknown_tokens": sum(each.count(unknown) for each in ids),
    }
