"""Ordinary tokens that no text produces. Added tokens, fallback bytes and unk are not ordinary."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from tokenizers import Tokenizer

from tokenloom.text.parts import pieces, unchain, word_splitter
from tokenloom.text.token_bytes import Token, tokens_of, unknown_id

# A noncharacter that merges with nothing, to stand for the rest of a word.
_REST = "\U0010fffe"
_NEIGHBOURS = ("", "a", " ", "1", ".", "\n", "a ", " a")


def ordinary_tokens(spec: Mapping[str, Any]) -> dict[int, Token]:
    unknown = unknown_id(spec)
    return {i: t for i, t in tokens_of(spec).items() if t.kind == "piece" and i != unknown}


def unreachable_ids(spec: Mapping[str, Any]) -> list[int]:
    """Those that the model never produces, whatever word it is given.

    BPE and Unigram cut a stretch between two token boundaries as they cut it alone, so one
    trial for each token settles it. With `ignore_merges`, every entry is reachable as a word.
    """
    model = spec["model"]
    if model.get("ignore_merges") or model["type"] == "WordLevel":
        return []
    prefix, suffix = _affixes(model)
    tokenize = _bare_model(model).tokenize

    def produced(index: int, spelling: str) -> bool:
        text, continues, ends = _without_affixes(spelling, prefix, suffix)
        word = _REST * continues + text + _REST * (bool(suffix) and not ends)
        return any(token.id == index for token in tokenize(word))

    return [i for i, token in ordinary_tokens(spec).items() if not produced(i, token.spelling)]


def split_apart_ids(spec: Mapping[str, Any]) -> list[int]:
    """Those whose text never gets to the model whole, beside any of a few neighbours.

    An added token is cut out of it, the normalizer rewrites it, or the split cuts it. This is
    evidence and no proof, so nothing should be deleted on its word.
    """
    splitter = word_splitter(
        unchain(spec["normalizer"], "normalizers"), unchain(spec["pre_tokenizer"], "pretokenizers")
    )
    prefix, suffix = _affixes(spec["model"])

    cut_out = {token["content"] for token in spec["added_tokens"] if not token["single_word"]}
    holds_added = re.compile("|".join(map(re.escape, cut_out)) or "(?!)").search

    def survives(token: Token) -> bool:
        inner = _without_affixes(token.spelling, prefix, suffix)[0]
        with suppress(UnicodeDecodeError):  # part of a character can't be tried alone
            text = token.data.decode()
            return not holds_added(text) and any(
                inner in piece
                for left, right in product(_NEIGHBOURS, repeat=2)
                for piece in pieces(splitter, left + text + right)
            )
        return True

    return [index for index, token in ordinary_tokens(spec).items() if not survives(token)]


def _affixes(model: Mapping[str, Any]) -> tuple[str, str]:
    return model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""


def _without_affixes(spelling: str, prefix: str, suffix: str) -> tuple[str, bool, bool]:
    """The text, whether it continues a word, and whether it ends one."""
    rest = spelling.removeprefix(prefix) or spelling
    text = rest.removesuffix(suffix) or rest
    return text, rest != spelling, text != rest


def _bare_model(model: Mapping[str, Any]) -> Any:
    """The model with `_REST` in its vocabulary. That is its unk too, so that it never raises."""
    entries = model["vocab"]
    if model["type"] == "Unigram":
        lowest = min((score for _, score in entries), default=0.0)
        changed = {"vocab": [*entries, [_REST, lowest]], "unk_id": len(entries)}
    else:
        prefix, suffix = _affixes(model)
        forms = {before + _REST + after for before in ("", prefix) for after in ("", suffix)}
        free = max(entries.values(), default=-1) + 1
        vocabulary = entries | {form: free + offset for offset, form in enumerate(forms)}
        changed = {"vocab": vocabulary, "unk_token": _REST, "dropout": None}
    return Tokenizer.from_str(json.dumps({"model": {**model, **changed}})).model
