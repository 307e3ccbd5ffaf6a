from functools import cache

import pytest
import regex
from hypothesis import given, settings

from adapt.bases import base, ids, learn, load, total
from support.texts import any_text, read_shared
from tokenloom import UserError
from tokenloom.adapt.split_repair import ids_changed, repaired, split_warning
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.steps import BYTE_LEVEL, SINGLE_DIGITS, split_step

BUILT_IN = BYTE_LEVEL.with_settings(use_regex=True)
CUTTING = {
    "built in": [BUILT_IN],
    "prefix space": [BUILT_IN.with_settings(add_prefix_space=True)],
    "digits": [SINGLE_DIGITS, BUILT_IN],
    "llama3": [*named_splits("llama3"), BYTE_LEVEL],
    "qwen2": [*named_splits("qwen2"), BYTE_LEVEL],
}
TAMIL = "தமிழ் ஒரு பழமையான மொழி"


def with_split(steps):
    return base("bytes").replace(splits=steps)


@cache
def before_and_after(name):
    spec = with_split(CUTTING[name])
    return load(spec), load(repaired(spec))


@pytest.mark.parametrize("name", CUTTING)
@settings(max_examples=60)
@given(text=any_text)
def test_a_repair_changes_only_marks_after_letters(name, text):
    old, new = before_and_after(name)
    assert len(new.pre_tokenizer.pre_tokenize_str(TAMIL)) == 4
    assert new.decode(ids(new, text), False) == old.decode(ids(old, text), False)
    plain = regex.sub(r"(?<=\p{L})\p{M}+", "", text) + " ❤️❤️"
    cuts = [[piece for piece, _ in t.pre_tokenizer.pre_tokenize_str(plain)] for t in (old, new)]
    assert cuts[0] == cuts[1]


@pytest.mark.parametrize("name", ["qwen35", "o200k", "deepseek"])
def test_a_split_that_keeps_marks_is_left_alone(name):
    spec = with_split([*named_splits(name), BYTE_LEVEL])
    assert repaired(spec) == spec
    assert split_warning(spec, {"ta": [TAMIL]}) is None


def test_a_split_that_cannot_be_repaired_is_refused():
    with pytest.raises(UserError, match="can't be repaired"):
        repaired(with_split([split_step(r"[\p{L}+]+|\p{M}"), BYTE_LEVEL]))


def test_the_warning_shows_both_floors():
    spec = with_split(CUTTING["built in"])
    floor = len(load(spec).pre_tokenizer.pre_tokenize_str(TAMIL))
    warning = split_warning(spec, {"en": ["plain words"], "ta": [TAMIL]})
    assert f"at least {floor} tokens in ta (4 repaired). Pass repair_split=true" in warning
    assert split_warning(spec, {"en": ["plain words"], "empty": []}) is None


def test_a_repair_reports_whose_ids_it_changes():
    spec = learn(with_split(CUTTING["built in"]), ["\u0301,"], 2).spec  # one token of both
    texts = {"fr": ["cafe\u0301, oui", "café, oui"], "en": ["yes, tea"]}
    assert ids_changed(spec, repaired(spec), texts) == {"fr": 0.5, "en": 0}


def test_smollm2_on_tamil_needs_two_fifths_fewer_tokens_with_a_repair(shared_data):
    train, test = (read_shared(shared_data / "corpus" / part, "ta") for part in ("train", "test"))
    spec = base("smollm2")
    assert "repair_split=true" in split_warning(spec, {"ta": train})
    capped, freed = (total(learn(each, train, 1000).spec, test) for each in (spec, repaired(spec)))
    assert freed <= 0.6 * capped
