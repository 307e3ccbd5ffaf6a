"""The printable characters that byte-level tokenizers write for bytes."""

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]

CHAR_OF_BYTE = {byte: chr(byte) for byte in _VISIBLE} | {
    byte: chr(0x100 + index) for index, byte in enumerate(_HIDDEN)
}
_BYTE_OF_CHAR = {ord(char): byte for byte, char in CHAR_OF_BYTE.items()}

FALLBACK_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))


def to_chars(data: bytes) -> str:
    return data.decode("latin-1").translate(CHAR_OF_BYTE)


def to_bytes(chars: str) -> bytes:
    return chars.translate(_BYTE_OF_CHAR).encode("latin-1")


def is_byte_spelling(text: str) -> bool:
    """Whether a byte-level decoder would take `text` for mapped bytes, and so change it."""
    return not text.isascii() and all(ord(char) in _BYTE_OF_CHAR for char in text)
