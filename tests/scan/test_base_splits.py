"""Splits that only a base has: single digits before a named split, and repaired ones."""

import pyarrow as pa
import pytest

from scan.reference import drain_as_counter
from support.texts import SMALL
from tokenloom.counts.counter import Counting
from tokenloom.scan.characters import every_character
from tokenloom.tokenizer.pipeline import TextPipeline, named_splits
from tokenloom.tokenizer.steps import BYTE_LEVEL, SINGLE_DIGITS, step_keeping_marks

SPLITS = {
    "runs of digits": (SINGLE_DIGITS.with_settings(individual_digits=False), BYTE_LEVEL),
    "digits+gpt2": (SINGLE_DIGITS, BYTE_LEVEL.with_settings(use_regex=True)),
    "digits+gpt2+marks": (
        SINGLE_DIGITS,
        *map(step_keeping_marks, named_splits("gpt2")),
        BYTE_LEVEL,
    ),
    "llama3+marks": (*map(step_keeping_marks, named_splits("llama3")), BYTE_LEVEL),
}


@pytest.mark.parametrize("name", SPLITS)
def test_the_native_counter_agrees_with_tokenizers(name):
    pipeline = TextPipeline("base", (), "base", SPLITS[name])
    everything = every_character()[:0x1F000]
    texts = [everything, *(f"a{c}b  {c}\u0301.\n\n{c}12" for c in everything[::23]), *SMALL[:5]]
    counted = []
    for native in (True, False):
        counter = Counting(pipeline, (), native).counter()
        counter.add(pa.array(texts, pa.large_string()))
        counted.append(drain_as_counter(counter))
    assert list(counted[0].items() ^ counted[1].items())[:5] == []
