"""Turns each step of a normalizer or a pre-tokenizer into stages, which rewrite a text in turn."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import tokenizers

from tokenloom.runtime.kernels import kernel, stored
from tokenloom.scan.automata import STARTS_PIECE, Automata, build_automata, mark_starts
from tokenloom.scan.characters import WHITE_SPACE, bert_classes, digits
from tokenloom.scan.normalizer import NormalForm, context_pattern, load_normal_form, normalize
from tokenloom.scan.pattern import NotNative, literal
from tokenloom.scan.text import (
    BOUNDARY,
    DOCUMENT_END,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    Text,
    move_bytes,
    pointer,
)
from tokenloom.tokenizer.steps import Step, word_splitter

Stage = Callable[[Text], Text]

EVERYTHING = r"[\s\S]+"
_BY_TABLE = {"NFC", "NFKC", "NFD", "NFKD", "BertNormalizer", "Precompiled"}
_BY_TABLE |= {"Lowercase", "StripAccents", "Nmt"}
_CUT = bytes([BOUNDARY])


@dataclass(frozen=True)
class Rewrite:
    """A stage that finds a pattern's matches, and says what becomes of them and of the rest."""

    automata: Automata
    keeps: tuple[bool, bool] = (True, True)
    """Whether the text between matches stays, and whether a match does."""
    appends: tuple[bytes, bytes] = (_CUT, _CUT)
    """What is put after each of the two."""
    dropped: str = ""
    """Characters that this cuts out as pieces of their own, and that aren't pre-tokens."""

    @property
    def only_cuts(self) -> bool:
        return all(self.keeps) and self.appends == (_CUT, _CUT)

    def __call__(self, text: Text) -> Text:
        return Text(self.applied(text.data, mark_starts(text.data, self.automata)), text.events)

    def applied(self, data: Bytes, marks: Bytes) -> Bytes:
        starts = np.flatnonzero(marks[: len(marks) - PADDING + 1] >= STARTS_PIECE)
        result = np.empty(len(data) + len(starts) * max(map(len, self.appends)), np.uint8)
        between, appended = len(self.appends[0]), np.array([*b"".join(self.appends)], np.uint8)
        rules = np.array([[self.keeps[0], 0, between], [self.keeps[1], between, len(appended)]])
        size = _rewrite(data, marks, starts, self.automata.unmatched, rules, appended, result)
        return _padded(result, size)


def normalizer_stages(step: Step) -> Iterator[Stage]:
    settings = step.settings
    if step.kind in _BY_TABLE:
        described = json.dumps(step.to_json())
        form, pattern = load_normal_form(described), context_pattern(described)
        if pattern:
            ask = word_splitter([step], []).normalizer.normalize_str
            yield partial(_by_table_or_library, form, _replacing(pattern, _CUT), ask)
        else:
            yield lambda text: Text(normalize(text.data, form), text.events)
    elif step.kind == "Replace":
        yield _replacing(_pattern_of(step), str(settings["content"]).encode())
    elif step.kind == "Prepend":
        yield partial(_prefixed, str(settings["prepend"]), unless_there=False)
    elif step.kind == "Strip" and not settings["strip_left"]:
        yield from [_replacing(r"\s+\z", b"")] if settings["strip_right"] else []
    else:
        raise NotNative(f"the normalizer has a {step.kind} step")


def split_stages(step: Step, *, sees_raw_text: bool, is_last: bool) -> Iterator[Stage]:
    """A `ByteLevel` step leaves bytes as they are, for whoever takes the pre-tokens to map."""
    settings, version = step.settings, tokenizers.__version__
    if step.kind == "Split":
        yield _splitting(step)
    elif step.kind == "ByteLevel" and is_last:
        if step.add_prefix_space:
            yield partial(_prefixed, " ", unless_there=True)
        if step.use_regex:
            # Late, or every edit to the config's code would make this module's kernel stale.
            from tokenloom.tokenizer.pipeline import named_splits

            yield from map(_splitting, named_splits("gpt2"))
    elif step.kind == "Metaspace" and (sees_raw_text or settings["prepend_scheme"] != "first"):
        mark, scheme = str(settings["replacement"]), settings["prepend_scheme"]
        yield _replacing(" ", mark.encode())
        if scheme != "never":
            yield partial(_prefixed, mark, unless_there=True, once=scheme == "first")
        if settings["split"]:
            yield Rewrite(automata_for(f"{literal(mark)}[^{literal(mark)}]*"))
    elif step.kind == "Digits":
        run = "" if settings["individual_digits"] else "+"
        yield Rewrite(automata_for(f"[{literal(_digits(version))}]{run}"))
    elif step.kind == "Punctuation" and settings["behavior"] in ("Isolated", "Contiguous"):
        run = "" if settings["behavior"] == "Isolated" else "+"
        yield Rewrite(automata_for(f"[{literal(_punctuation(version))}]{run}"))
    elif step.kind == "WhitespaceSplit":
        yield _replacing(r"\s+", _CUT)
    elif step.kind == "BertPreTokenizer":
        apart = literal(_punctuation(version))
        if is_last:  # one pass, with the spaces left for the taker to skip
            yield Rewrite(automata_for(rf"[\s{apart}]"), dropped=WHITE_SPACE)
        else:
            yield from (_replacing(r"\s+", _CUT), Rewrite(automata_for(f"[{apart}]")))
    else:
        raise NotNative(f"the pre-tokenizer has a {step.kind} step in a form that isn't known")


def automata_for(pattern: str) -> Automata:
    found = _automata_or_reason(pattern, tokenizers.__version__)
    if isinstance(found, str):
        raise NotNative(found)
    return found


@stored
def _automata_or_reason(pattern: str, _tokenizers_version: str) -> Automata | str:
    try:
        return build_automata(pattern)
    except NotNative as reason:
        return str(reason)


@stored
def _digits(_tokenizers_version: str) -> str:
    return digits()


@stored
def _punctuation(_tokenizers_version: str) -> str:
    return bert_classes()[1]


def _pattern_of(step: Step) -> str:
    return literal(step.literal or "") if step.regex is None else step.regex


def _replacing(pattern: str, content: bytes) -> Rewrite:
    return Rewrite(automata_for(pattern), (True, False), (b"", content))


def _splitting(step: Step) -> Rewrite:
    pattern, behaviour = _pattern_of(step), step.settings["behavior"]
    if behaviour == "Isolated":
        return Rewrite(automata_for(pattern))
    if behaviour == "Removed":
        return Rewrite(automata_for(pattern), (not step.invert, step.invert))
    merged = {
        "MergedWithPrevious": f"[^{pattern}]*{pattern}",
        "MergedWithNext": f"{pattern}[^{pattern}]*",
    }
    if len(step.literal or "") == 1 and not step.invert and behaviour in merged:
        return Rewrite(automata_for(merged[str(behaviour)]))
    raise NotNative(f"the pre-tokenizer has a Split step with the behaviour {behaviour}")


def _by_table_or_library(
    form: NormalForm, hard: Rewrite, ask: Callable[[str], str], text: Text
) -> Text:
    """Normalize by table, but ask the library about the rare spans that `hard` matches."""
    data, marks = text.data, mark_starts(text.data, hard.automata)
    starts = np.flatnonzero(marks >= STARTS_PIECE)
    matched = marks[starts] != hard.automata.unmatched | STARTS_PIECE
    places = np.flatnonzero(matched & (data[starts] < BOUNDARY))
    if not len(places):
        return Text(normalize(data, form), text.events)
    raw = data.tobytes()
    spans = [raw[a:b] for a, b in zip(starts[places], starts[places + 1], strict=True)]
    answers = {span: ask(span.decode()).encode() for span in set(spans)}
    first, *others = normalize(hard.applied(data, marks), form).tobytes().split(_CUT)
    joined = first + b"".join(answers[s] + after for s, after in zip(spans, others, strict=True))
    return Text(np.frombuffer(joined, np.uint8).copy(), text.events)


def _prefixed(prefix: str, text: Text, *, unless_there: bool, once: bool = False) -> Text:
    """Put `prefix` before each piece that isn't empty, or with `once` before each document."""
    data, added = text.data, np.frombuffer(prefix.encode(), np.uint8)
    ends = np.flatnonzero(data[:-PADDING] >= BOUNDARY)
    if once:
        ends = ends[text.events == DOCUMENT_END]
    starts = np.concatenate([[0], ends + 1])
    starts = starts[data[starts] < BOUNDARY]
    if unless_there:
        starts = starts[(data[starts[:, None] + np.arange(len(added))] != added).any(axis=1)]
    places = np.repeat(starts, len(added))
    return Text(np.insert(data, places, np.tile(added, len(starts))), text.events)


def _padded(data: Bytes, size: int) -> Bytes:
    data[size : size + PADDING] = SEPARATOR
    return data[: size + PADDING]


@kernel
def _rewrite(
    text: Bytes,
    marks: Bytes,
    starts: Integers,
    unmatched: int,
    rules: Integers,
    appended: Bytes,
    result: Bytes,
) -> int:
    """Each of two `rules` has whether a piece stays, and the stretch of `appended` after it."""
    data, out, rule_of, written = pointer(text), pointer(result), pointer(rules), 0
    for piece in range(len(starts) - 1):
        start, stop = starts[piece], starts[piece + 1]
        if data[start] >= BOUNDARY:
            out[written] = data[start]
            written += 1
            continue
        rule = 0 if marks[start] == unmatched | STARTS_PIECE else 3
        if rule_of[rule]:
            move_bytes(out, written, data, start, stop - start)
            written += stop - start
        for at in range(rule_of[rule + 1], rule_of[rule + 2]):
            out[written] = pointer(appended)[at]
            written += 1
    return written
