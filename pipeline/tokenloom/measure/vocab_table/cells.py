"""Write any bytes as a cell: one line that can be read, reversed, and never runs as a formula."""

import regex

_NAMED = {" ": "␣", "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
# A spreadsheet may also start a cell after a comma or a semicolon.
_ESCAPED = regex.compile(
    r"""[\\"␣\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]|(?<=^|[,;])[-=+@'－＝＋＠]"""
)
_READ_AS_MISSING = {  # by pandas
    *("NA", "N/A", "n/a", "<NA>", "NULL", "null", "None", "NaN", "nan"),
    *("#NA", "#N/A", "1.#IND", "1.#QNAN"),
}


def cell(data: bytes) -> str:
    text = data.decode(errors="surrogateescape")
    if text in _READ_AS_MISSING:
        return f"\\x{data[0]:02x}{text[1:]}"
    return _ESCAPED.sub(_escape, text)


def _escape(match: regex.Match[str]) -> str:
    char, point = match[0], ord(match[0])
    if char in _NAMED:
        return _NAMED[char]
    if char in "-=+@'":
        return f"\\{char}"
    if point < 0x80 or 0xDC80 <= point <= 0xDCFF:  # the latter are bytes of no whole character
        return f"\\x{point & 0xFF:02x}"
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
