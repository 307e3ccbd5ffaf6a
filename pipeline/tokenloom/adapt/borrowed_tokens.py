"""Give a tokenizer the ordinary tokens of another, each built from tokens that it has."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

from tokenloom.adapt.change import ANCHOR, longest_first
from tokenloom.errors import listed, plural
from tokenloom.tokenizer.byte_level import to_chars
from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.scripts import Scripts
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens, word_splitter
from tokenloom.trainers.limits import Limits
from tokenloom.trainers.terms import TermJoiner


def borrow_tokens(
    growth: GrowingVocabulary,
    spec: TokenizerSpec,
    lender: TokenizerSpec,
    scripts: Sequence[str],
    limits: Limits,
) -> list[str]:
    """Add to `growth`, which is of `spec`, what the `lender` has and it lacks. Returns notes."""
    spellings, left_out = dict[str, bytes](), []
    for data, spelling in _spellings(spec, growth, list(_wanted(lender, scripts))):
        if spelling is None:
            left_out.append(data)
        elif spelling + growth.suffix not in growth:
            spellings.setdefault(spelling, data)
    longest = limits.keys.max_token_length or math.inf
    allowed = compress(spellings, limits.allowed([each + growth.suffix for each in spellings]))
    lent = len(spellings)
    spellings = {each: spellings[each] for each in allowed if len(growth.bare(each)) <= longest}
    joiner = TermJoiner(growth, spellings)
    for spelling, data in spellings.items():
        if growth.kind == "WordPiece":
            joined = _add_piece(growth, spelling)
        else:
            joined = joiner.join(spelling)
        if not joined:
            left_out.append(data)

    taken = sum(spelling + growth.suffix in growth.new for spelling in spellings)
    helpers = (
        f", and {plural(n, 'helper')} to build them from" if (n := len(growth.new) - taken) else ""
    )
    notes = [f"tokens_from gave {plural(taken, 'token')}{helpers}."]
    if beyond := lent - len(spellings):
        notes.append(f"{beyond:,} of its tokens are left out, as banned or too long.")
    if left_out:
        shown = [repr(data.decode(errors="backslashreplace")) for data in left_out]
        notes.append(
            f"{len(left_out):,} of its tokens are left out, as the base's text pipeline would "
            f"never give them whole: {listed(shown, 5, rest=', …')}."
        )
    return notes


def _wanted(lender: TokenizerSpec, scripts: Sequence[str]) -> Iterator[bytes]:
    """Its tokens, with those first that others are made from."""
    allowed = Scripts(scripts) if scripts else None
    tokens = [token.data for token in lender.ordinary_tokens.values()]
    for data in tokens if lender.model.kind == "BPE" else sorted(tokens, key=len):
        if lender.model.suffix:  # it marks where words end, and has no mark for where they begin
            data = b" " + data.removesuffix(b" ") if data.endswith(b" ") else data
        if allowed is None or allowed.include(data):
            yield data


def _spellings(
    spec: TokenizerSpec, growth: GrowingVocabulary, wanted: Sequence[bytes]
) -> Iterator[tuple[bytes, str | None]]:
    """Each token as the model would meet it within a text, or None if it would be cut first."""
    pipeline = pipeline_of(spec)
    splitter = word_splitter(pipeline.normalizers, pipeline.splits)
    anchor = "".join(pretokens(splitter, ANCHOR))

    def spelling(text: str) -> str | None:
        first, *others = pretokens(splitter, ANCHOR + text) or [""]
        if rest := first.removeprefix(anchor):
            return None if others else growth.prefix + rest
        return others[0] if len(others) == 1 else None

    for data in wanted:
        found = None
        with suppress(UnicodeDecodeError):
            found = spelling(data.decode())
        if spec.maps_bytes and (whole := data.decode(errors="ignore")).encode() != data:
            found = to_chars(data) if not whole.strip() or spelling(whole) else None
        # Only a WordPiece can be given the rest of a word by itself.
        continues = growth.prefix and found and found.startswith(growth.prefix)
        yield data, None if continues and growth.kind != "WordPiece" else found


def _add_piece(growth: GrowingVocabulary, spelling: str) -> bool:
    if not growth.can_add(spelling):
        return False
    if parts := longest_first(spelling, growth.old, growth.prefix):
        growth.join(parts)
    else:
        growth.add_symbol(spelling)
    return True
