"""Fixed texts that every tokenizer gets, whatever the corpus: samples, numbers and indentation."""

from typing import Any

from tokenloom.measure.evaluation.subject import Subject
from tokenloom.measure.tokens import Span, spell_ids

SAMPLES = {
    "Chinese": "清晨的渡轮晚点了十分钟，码头上的人一边喝豆浆，一边看雾慢慢散开。",
    "English": "The ferry left ten minutes late, but nobody on the pier seemed to mind the "
    "unseasonable fog.",
    "Code": "def late_by(trips):\n    for trip in trips:\n        if trip.delay > 600:\n"
    "            yield trip.name",
    "JSON": '{"route": "N7", "departs": "2031-04-09T06:45", "fare": 12.50, "stops": [3, 18]}',
    "Numbers": "7 42 365 2024 86400 1234567 3.14159 1,000,000",
    "Indentation": "a\n  b\n    c\n        d\n\te\n\t\tf",
}
_INDENTS = {
    **{f"{width} spaces": " " * width for width in (2, 4, 8, 16)},
    "1 tab": "\t",
    "2 tabs": "\t\t",
}
_SMALL_NUMBERS = [str(number) for number in range(1000)]
_LONG_NUMBERS = [str(10**8 + step * 7_654_321) for step in range(100)]


def cut_samples(subject: Subject) -> dict[str, list[Span]]:
    encodings = subject.encode(list(SAMPLES.values()))
    # One call for all, as each call spells the whole vocabulary.
    spans = iter(spell_ids(subject.spec, [index for each in encodings for index in each.ids]))
    samples: dict[str, list[Span]] = {name: [] for name in SAMPLES}
    for own, encoding in zip(samples.values(), encodings, strict=True):
        while sum(len(span.ids) for span in own) < len(encoding) and (span := next(spans, None)):
            own.append(span)
    return samples


def describe_numbers(subject: Subject) -> dict[str, Any]:
    small, long = _digit_tokens(subject, _SMALL_NUMBERS), _digit_tokens(subject, _LONG_NUMBERS)
    spelled = sum(map(len, long))
    return {
        "whole_below_1000": sum(
            tokens == [number.encode()]
            for number, tokens in zip(_SMALL_NUMBERS, small, strict=True)
        ),
        "digits_per_token": sum(len(b"".join(each)) for each in long) / spelled
        if spelled
        else None,
    }


def _digit_tokens(subject: Subject, numbers: list[str]) -> list[list[bytes]]:
    """Without word marks and unknown tokens."""
    return [
        [data for index in each.ids if (data := subject.tokens[index].data.strip()).isdigit()]
        for each in subject.encode(numbers)
    ]


def describe_indentation(subject: Subject) -> dict[str, Any]:
    lines = [f"if ready:\n{indent}return" for indent in ("", *_INDENTS.values())]
    flush, *indented = (encoding.ids for encoding in subject.encode(lines))
    return {
        "kept": len(set(map(tuple, [flush, *indented]))) == len(lines),
        "added_tokens": {
            name: len(ids) - len(flush) for name, ids in zip(_INDENTS, indented, strict=True)
        },
    }
