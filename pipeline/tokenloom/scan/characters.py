"""Asks `tokenizers` about characters, so that both engines follow the same Unicode tables."""

import functools
import re

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from tokenloom.scan.text import SEPARATOR_POINT

WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
"""Unicode's White_Space, which is what every part of `tokenizers` takes for white space."""


def every_character() -> str:
    points = np.arange(SEPARATOR_POINT, dtype="<u4")
    without_surrogates = np.delete(points, slice(0xD800, 0xE000))
    return without_surrogates.tobytes().decode("utf-32-le")


def code_points(characters: str) -> NDArray[np.uint32]:
    return np.frombuffer(characters.encode("utf-32-le"), "<u4")


@functools.lru_cache(maxsize=64)
def characters_matching(expression: str) -> str:
    """All that match a regular expression for one character, such as `[^\\s\\p{L}]`."""
    if len(expression) == 1:
        return expression
    if one := re.fullmatch(r"\\x\{(\w+)\}", expression):
        return chr(int(one[1], 16))
    # The bound keeps the regex engine's stack small.
    others = Regex(rf"(?:(?!{expression})[\s\S]){{1,1000}}")
    return normalizers.Replace(others, "").normalize_str(every_character())


def digits() -> str:
    """The characters that `Digits` sets apart. Its Unicode version is not the regex engine's."""
    split = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    alone = [word for word, _ in split(every_character()) if len(word) == 1]
    return "".join(word for word in alone if len(split(f"a{word}")) == 2)


def bert_classes() -> tuple[str, str]:
    """The characters that `BertPreTokenizer` drops, and those that it sets apart."""
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    everything = every_character()
    words = [word for word, _ in split(everything)]
    dropped = np.setdiff1d(code_points(everything), code_points("".join(words)), assume_unique=True)
    apart = [word for word in words if len(word) == 1 and len(split(f"a{word}")) == 2]
    return "".join(map(chr, dropped)), "".join(apart)
