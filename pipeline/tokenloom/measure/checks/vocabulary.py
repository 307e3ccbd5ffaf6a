"""Checks of the vocabulary: text that it can't give back, and tokens that are of no use."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

from tokenloom.corpus.faults import ReadTally
from tokenloom.errors import UserError, first_line, listed, plural
from tokenloom.measure.checks.finding import Finding, TokenLabels, quote
from tokenloom.measure.checks.tokenizer import CheckedTokenizer
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, to_bytes
from tokenloom.tokenizer.probes import PROBES
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import METASPACE, pretokens

if TYPE_CHECKING:
    from tokenloom.corpus.batches import Batch
    from tokenloom.corpus.shards import Shard

NEVER_IN_UTF8 = frozenset({0xC0, 0xC1, *range(0xF5, 0x100)})
# Control characters other than tab and line ends, and the first bytes of unassigned planes.
_SELDOM = {*range(0x20), 0x7F, 0xF1, 0xF2} - set(b"\t\n\r")

_MISREAD = re.compile(r"[ÃÂ]{2}|â€|Ã[\x80-\xbf]")  # UTF-8 that was once read as Latin-1

_ENOUGH_PER_TOKEN = 100


def missing_bytes(checked: CheckedTokenizer) -> Iterator[Finding]:
    if missing := _missing_bytes(checked):
        seldom = _SELDOM.issuperset(missing)
        which = "only control and unassigned characters need" if seldom else "ordinary text needs"
        fate = "vanishes" if checked.spec.model.unknown_id is None else "becomes the unknown token"
        yield Finding(
            "missing-bytes",
            "warning" if seldom else "error",
            f"No token for {plural(len(missing), 'byte')} that {which}. Such a byte {fate}.",
            listed([f"0x{byte:02X}" for byte in missing], 10),
            "Train with all 256 bytes in the alphabet, or keep those characters out of the text.",
            "seldom" if seldom else "ordinary",
        )


def round_trips(checked: CheckedTokenizer) -> Iterator[Finding]:
    """Encode and decode the probe texts. Each cause of a loss is reported once."""
    missing, unknown = set(_missing_bytes(checked)), checked.spec.model.unknown_id
    found: dict[tuple[str, str], Finding] = {}
    for text in PROBES:
        if missing.isdisjoint(text.encode()) and (finding := _round_trip(checked, text, unknown)):
            found.setdefault((finding.name, finding.subject), finding)
    yield from found.values()


def added_round_trips(checked: CheckedTokenizer) -> Iterator[Finding]:
    """Added tokens that decode wrongly, as when a byte-level decoder takes ñ for a byte."""
    decode = checked.backend.decode
    garbled = [
        _change(token.text, back)
        for token in checked.spec.added_tokens
        if "\ufffd" in (back := decode([token.id], skip_special_tokens=False))
        and "\ufffd" not in token.text
        and token.text not in FALLBACK_TOKENS
    ]
    if garbled:
        yield Finding(
            "lossy-round-trip",
            "error",
            f"The decoder garbles {plural(len(garbled), 'added token')}.",
            listed(garbled, 2),
            "Add words with tokenloom extend words=[…], which spells them as the decoder expects.",
            "added tokens",
        )


def tidied_spaces(checked: CheckedTokenizer) -> Iterator[Finding]:
    text = "a , b ?"
    ids = checked.ids_of(text)
    if checked.backend.decode(ids) == text != (back := checked.auto.decode(ids)):
        yield Finding(
            "lossy-round-trip",
            "warning",
            "Text doesn't come back as it was, because AutoTokenizer tidies what it decodes.",
            _change(text, back),
            'Set "clean_up_tokenization_spaces": false in tokenizer_config.json.',
            "clean-up",
        )


def unreachable_tokens(checked: CheckedTokenizer) -> Iterator[Finding]:
    by_model = unreachable_ids(checked.spec)
    by_split = sorted({*split_apart_ids(checked.spec)} - {*by_model})
    for subject, ids, cause in (
        ("model", by_model, "the model always cuts the same text otherwise"),
        ("split", by_split, "an added token, the normalizer or the split breaks the text first"),
    ):
        if ids:
            yield Finding(
                "unreachable-tokens",
                "warning",
                f"No text gives {plural(len(ids), 'token')}: {cause}.",
                checked.labels.some(ids),
                "Keep a model from generating them, as their rows never train. To add words that "
                "can be reached, use tokenloom extend.",
                subject,
                checked.labels.records(ids),
            )


def suspicious_tokens(checked: CheckedTokenizer) -> Iterator[Finding]:
    labels = checked.labels
    if secrets := labels.secrets:
        yield Finding(
            "secret-like-tokens",
            "warning",
            f"{plural(len(secrets), 'token')} with the look of a key, a hash or an address. "
            "Whoever has the tokenizer can read them.",
            labels.some(secrets),
            "Look the ids up. Revoke what is real, and train again with corpus.drop.",
            tokens=checked.labels.records(secrets),
        )
    long = [
        index
        for index, token in labels.tokens.items()
        if token.kind == "piece" and _is_boilerplate(token.data) and index not in secrets
    ]
    if long:
        long.sort(key=lambda index: -len(labels.tokens[index].data))
        yield Finding(
            "boilerplate-tokens",
            "note",
            f"{plural(len(long), 'token')} with the look of boilerplate or of misread UTF-8.",
            labels.some(long, 4),
            "Before training again, remove duplicate documents or set corpus.drop.",
            tokens=checked.labels.records(long),
        )


def unseen_tokens(
    spec: TokenizerSpec,
    labels: TokenLabels,
    shards: "Sequence[Shard]",
    report: Report,
    on_batch: "Callable[[Batch], None]" = lambda batch: None,
) -> Iterator[Finding]:
    """The learned tokens that never occur in a corpus. `on_batch` may sample it on the way."""
    tokenizer, tally = spec.replace(model=spec.model.without_dropout()).backend(), ReadTally()
    seen, size, total = np.zeros(max(labels.tokens) + 1, bool), 0, 0
    for batch in chain.from_iterable(shard.batches(tally) for shard in shards):
        on_batch(batch)
        texts = batch.texts.to_pylist()
        encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)
        seen[ids] = True
        size, total = size + sum(len(text.encode()) for text in texts), total + len(ids)
        report(tally.stored_bytes)
    if not size:
        raise UserError("The corpus has no text. Check corpus.path, .column and .where.")

    # Single bytes are there for what a corpus lacks.
    learned = [i for i, token in spec.ordinary_tokens.items() if len(token.data) > 1]
    if unseen := [index for index in learned if not seen[index]]:
        small = total < _ENOUGH_PER_TOKEN * len(learned)
        caveat = " So little text misses many a useful token." if small else ""
        skipped = f" ({plural(tally.broken, 'broken record')} skipped)" if tally.broken else ""
        yield Finding(
            "unseen-tokens",
            "note",
            f"{len(unseen):,} of {len(learned):,} learned tokens "
            f"({len(unseen) / len(learned):.1%}) never occur in {format_size(size)}{skipped}."
            + caveat,
            labels.some(unseen),
            "A model won't learn them from this text. tokenloom prune drops those least needed.",
            tokens=labels.records(unseen),
        )


def _missing_bytes(checked: CheckedTokenizer) -> list[int]:
    model, vocabulary = checked.spec.model, checked.spec.model.vocabulary
    if model.byte_fallback:
        written = CHAR_OF_BYTE if checked.spec.maps_bytes else {b: chr(b) for b in range(0x80)}
        written = written | ({0x20: METASPACE} if METASPACE in vocabulary else {})
        forms = {byte: (FALLBACK_TOKENS[byte], written.get(byte)) for byte in range(256)}
    elif checked.spec.maps_bytes:
        forms = {byte: (CHAR_OF_BYTE[byte], None) for byte in range(256)}
    else:
        return []
    return [b for b in sorted(forms.keys() - NEVER_IN_UTF8) if not vocabulary.keys() & forms[b]]


def _round_trip(checked: CheckedTokenizer, text: str, unknown: int | None) -> Finding | None:
    try:
        ids = checked.ids_of(text)
    except Exception as error:  # all that tokenizers raises
        return Finding(
            "encoding-fails",
            "error",
            "Some texts raise an exception instead of getting ids.",
            f"{quote(text)}: {first_line(error)}",
            "Give the model an unknown token that is in its vocabulary, or byte fallback.",
        )
    if (back := checked.backend.decode(ids, skip_special_tokens=False)) == text:
        return None
    example = _change(text, back)
    if unknown in ids:
        return Finding(
            "unknown-characters",
            "warning",
            "Characters outside the vocabulary become the unknown token.",
            example,
            "Where that matters, use a tokenizer on bytes or with byte fallback.",
        )
    if not (stage := _chosen_loss(checked, text, back)):
        return Finding(
            "lossy-round-trip",
            "error",
            "Decoding changes text in a way that neither the normalizer nor the split explains.",
            example,
            "Use the decoder that undoes the split, and give every character a token.",
            "decoder",
        )
    return Finding(
        "lossy-round-trip",
        "warning",
        f"Text doesn't come back as it was, because the {stage} is lossy by design.",
        example,
        "Nothing, if that is meant. For code or exact copying, use a lossless tokenizer.",
        "by design",
    )


def _change(text: str, back: str) -> str:
    if normalize("NFC", text) == normalize("NFC", back):  # they would look the same
        text, back = (ascii(each)[1:-1] for each in (text, back))
    return f"{quote(text)} comes back as {quote(back)}"


def _chosen_loss(checked: CheckedTokenizer, text: str, back: str) -> str | None:
    """The stage that changed `text` by design, or None if the model or the decoder did."""
    backend = checked.backend
    given, back = _plain(checked, "".join(pretokens(backend, text))), back.replace(METASPACE, " ")
    keeps_spaces = " " in _plain(checked, "".join(pretokens(backend, "a b"))).strip()
    if keeps_spaces and back.lstrip(" ") != given.lstrip(" "):
        return None
    if "".join(back.split()) != "".join(given.split()):  # a decoder may guess dropped spaces
        return None
    normal = backend.normalizer.normalize_str(text) if backend.normalizer else text
    before, after = (each.replace(METASPACE, " ").lstrip(" ") for each in (text, normal))
    return "split" if before == after else "normalizer"


def _plain(checked: CheckedTokenizer, written: str) -> str:
    text = to_bytes(written).decode(errors="replace") if checked.spec.maps_bytes else written
    return text.replace(METASPACE, " ")


def _is_boilerplate(data: bytes) -> bool:
    text = data.decode(errors="ignore").strip()
    letters = sum(char.isascii() and char.isalpha() for char in text) if len(text) > 21 else 0
    return letters >= 12 or bool(_MISREAD.search(text))
