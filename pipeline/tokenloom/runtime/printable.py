"""Show users' text without letting it steer a terminal or break a line."""

import unicodedata

_INVISIBLE = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """`text` with control characters written as Python escapes them."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in _INVISIBLE or char in _REORDERING
        else char
        for char in text
    )
