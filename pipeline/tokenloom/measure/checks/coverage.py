"""Whether every text can be encoded, and whether it comes back as it was."""

from collections.abc import Iterator
from unicodedata import normalize

from tokenloom.errors import first_line
from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.labels import listing, quote, so_many
from tokenloom.measure.checks.opening import Opened
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, to_bytes
from tokenloom.tokenizer.legacy import maps_bytes, unknown_id, vocabulary_of
from tokenloom.tokenizer.probes import PROBES
from tokenloom.tokenizer.steps import METASPACE, pretokens

NEVER_IN_UTF8 = frozenset({0xC0, 0xC1, *range(0xF5, 0x100)})
# Control characters other than tab and line ends, and the first bytes of unassigned planes.
_SELDOM = {*range(0x20), 0x7F, 0xF1, 0xF2} - set(b"\t\n\r")


def missing_bytes(opened: Opened) -> Iterator[Finding]:
    if missing := _missing(opened):
        seldom = _SELDOM.issuperset(missing)
        which = "only control and unassigned characters need" if seldom else "ordinary text needs"
        fate = "vanishes" if unknown_id(opened.spec) is None else "becomes the unknown token"
        yield Finding(
            "missing-bytes",
            "warning" if seldom else "error",
            f"No token for {so_many(len(missing), 'byte')} that {which}. Such a byte {fate}.",
            listing([f"0x{byte:02X}" for byte in missing], 10),
            "Train with all 256 bytes in the alphabet, or keep those characters out of the text.",
            "seldom" if seldom else "ordinary",
        )


def _missing(opened: Opened) -> list[int]:
    model, vocabulary = opened.spec["model"], vocabulary_of(opened.spec)
    if model.get("byte_fallback"):
        spelt = CHAR_OF_BYTE if maps_bytes(opened.spec) else {b: chr(b) for b in range(0x80)}
        spelt = spelt | ({0x20: METASPACE} if METASPACE in vocabulary else {})
        forms = {byte: (FALLBACK_TOKENS[byte], spelt.get(byte)) for byte in range(256)}
    elif maps_bytes(opened.spec):
        forms = {byte: (CHAR_OF_BYTE[byte], None) for byte in range(256)}
    else:
        return []
    return [b for b in sorted(forms.keys() - NEVER_IN_UTF8) if not vocabulary.keys() & forms[b]]


def round_trips(opened: Opened) -> Iterator[Finding]:
    """Each text counts under one cause, and each cause is told by its first text."""
    missing, unknown = set(_missing(opened)), unknown_id(opened.spec)
    found: dict[tuple[str, str], Finding] = {}
    for text in PROBES:
        if missing.isdisjoint(text.encode()) and (finding := _trial(opened, text, unknown)):
            found.setdefault((finding.name, finding.subject), finding)
    yield from found.values()


def _trial(opened: Opened, text: str, unknown: int | None) -> Finding | None:
    try:
        ids = opened.ids_of(text)
    except Exception as error:  # all that tokenizers raises
        return Finding(
            "encoding-fails",
            "error",
            "Some texts raise an exception instead of getting ids.",
            f"{quote(text)}: {first_line(error)}",
            "Give the model an unknown token that is in its vocabulary, or byte fallback.",
        )
    if (back := opened.own.decode(ids, skip_special_tokens=False)) == text:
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
    if not (stage := _chosen_loss(opened, text, back)):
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


def _chosen_loss(opened: Opened, text: str, back: str) -> str | None:
    """The stage that changed `text`, if what reached the model is what came back."""
    own = opened.own
    given, back = _plain(opened, "".join(pretokens(own, text))), back.replace(METASPACE, " ")
    keeps_spaces = " " in _plain(opened, "".join(pretokens(own, "a b"))).strip()
    if keeps_spaces and back.lstrip(" ") != given.lstrip(" "):
        return None
    if "".join(back.split()) != "".join(given.split()):  # a decoder may guess dropped spaces
        return None
    normal = own.normalizer.normalize_str(text) if own.normalizer else text
    before, after = (each.replace(METASPACE, " ").lstrip(" ") for each in (text, normal))
    return "split" if before == after else "normalizer"


def _plain(opened: Opened, spelt: str) -> str:
    text = to_bytes(spelt).decode(errors="replace") if maps_bytes(opened.spec) else spelt
    return text.replace(METASPACE, " ")


def added_round_trips(opened: Opened) -> Iterator[Finding]:
    """A byte-level decoder takes the ñ of an added token for a byte."""
    decode = opened.own.decode
    garbled = [
        _change(token["content"], back)
        for token in opened.spec["added_tokens"]
        if "\ufffd" in (back := decode([token["id"]], skip_special_tokens=False))
        and "\ufffd" not in token["content"]
        and token["content"] not in FALLBACK_TOKENS
    ]
    if garbled:
        yield Finding(
            "lossy-round-trip",
            "error",
            f"The decoder garbles {so_many(len(garbled), 'added token')}.",
            listing(garbled, 2),
            "Add words with tokenloom extend words=[…], which spells them as the decoder expects.",
            "added tokens",
        )


def tidied_spaces(opened: Opened) -> Iterator[Finding]:
    text = "a , b ?"
    ids = opened.ids_of(text)
    if opened.own.decode(ids) == text != (back := opened.auto.decode(ids)):
        yield Finding(
            "lossy-round-trip",
            "warning",
            "Text doesn't come back as it was, because AutoTokenizer tidies what it decodes.",
            _change(text, back),
            'Set "clean_up_tokenization_spaces": false in tokenizer_config.json.',
            "clean-up",
        )
