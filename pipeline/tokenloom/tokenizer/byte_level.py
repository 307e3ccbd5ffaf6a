"""The printable characters that byte-level tokenizers write for bytes, such as Ġ for a space."""

import re
from collections.abc import Container, Iterable

from tokenloom.errors import UserError
from tokenloom.tokenizer.steps import Step, replace_regex

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]

CHAR_OF_BYTE = {byte: chr(byte) for byte in _VISIBLE} | {
    byte: chr(0x100 + index) for index, byte in enumerate(_HIDDEN)
}
_BYTE_OF_CHAR = {ord(char): byte for byte, char in CHAR_OF_BYTE.items()}
_MAPPED = frozenset(CHAR_OF_BYTE.values())

IN_UTF8 = (*range(0xC0), *range(0xC2, 0xF5))
"""The bytes that text can have."""
FALLBACK_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
"""The tokens in which a model on characters writes a character that it lacks."""


def to_chars(data: bytes) -> str:
    return data.decode("latin-1").translate(CHAR_OF_BYTE)


def to_bytes(chars: str) -> bytes:
    return chars.translate(_BYTE_OF_CHAR).encode("latin-1")


def is_mapped(text: str) -> bool:
    """Whether each character stands for a byte."""
    return _MAPPED.issuperset(text)


def decoder_guard(special: str) -> Step:
    """A step that writes this token as mapped bytes, so that the decoder gives its text back."""
    return replace_regex(rf"\A{re.escape(special)}\z", to_chars(special.encode()))


def guarded_decoders(
    steps: Iterable[Step], specials: Iterable[str], learned: Container[str]
) -> list[Step]:
    """Add a guard for each special token, such as <|système|>, that the decoder would garble."""
    decoders = list(steps)
    for text in specials:
        if text.isascii() or not is_mapped(text):
            continue
        if len(text) == 1 or text in learned:
            raise UserError(
                f"The special token {text} is also how this vocabulary spells other bytes. "
                f"Choose another, such as <|{text}|>."
            )
        if decoder_guard(text) not in decoders:
            decoders.insert(0, decoder_guard(text))
    return decoders
