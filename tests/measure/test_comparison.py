import json
from dataclasses import replace

import pytest
from tokenizers import Tokenizer

from support.broken import BOS, BYTE_LEVEL, SIZE, SPARE, Draft, added, wrapping
from tokenloom.measure.comparison import compare
from tokenloom.tokenizer.behaviour import behaviour_digest
from tokenloom.tokenizer.loading import load_pretrained
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.steps import split_step


def changed(change):
    draft = Draft()
    change(draft)
    return draft.pretrained()


def split_by(*steps, **byte_level):
    last = BYTE_LEVEL | {"use_regex": False} | byte_level
    split = {"type": "Sequence", "pretokenizers": [*(step.to_json() for step in steps), last]}
    return lambda draft: draft.spec.update(pre_tokenizer=split)


def rename(draft, old, new):
    draft.vocab[new] = draft.vocab.pop(old)
    next(token for token in draft.added if token["content"] == old)["content"] = new


def unigram(*rows):
    model = {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["a", -1], *rows]}
    return load_pretrained(Tokenizer.from_str(json.dumps({"model": model})))


SAME = {
    "merges as strings": lambda d: d.model.update(merges=[" ".join(m) for m in d.merges]),
    "key order": lambda d: d.model.update(vocab=dict(reversed(d.vocab.items()))),
    "the built-in pattern as a Split": split_by(*named_splits("gpt2")),
    "empty affixes": lambda d: d.model.update(continuing_subword_prefix="", end_of_word_suffix=""),
    "a post-processor that adds nothing": lambda d: d.spec.update(post_processor=BYTE_LEVEL),
    "settings that a decoder ignores": lambda d: d.spec["decoder"].update(add_prefix_space=True),
    "an added token outside the model": lambda d: d.vocab.pop("<|spare|>"),
}
# No trial text shows most of these.
DIFFERENT = [
    ("merges", lambda d: d.merges.insert(0, d.merges.pop(3))),
    ("merges", lambda d: d.merges.pop()),
    (
        "split",
        split_by(split_step(named_splits("gpt2")[0].regex.replace("'ll|", ""))),
    ),
    ("split", split_by(*named_splits("gpt2"), add_prefix_space=True)),
    ("normalizer", lambda d: d.spec.update(normalizer={"type": "Nmt"})),
    ("post-processor", lambda d: d.spec.update(post_processor=wrapping(("<|bos|>", BOS)))),
    ("decoder", lambda d: d.spec.update(decoder=None)),
    ("model", lambda d: d.model.update(dropout=0.1)),
    *(
        ("added tokens", lambda d, flag=flag: d.added[-1].update({flag: not d.added[-1][flag]}))
        for flag in ("lstrip", "rstrip", "single_word", "normalized", "special")
    ),
    ("added tokens", lambda d: d.added.append(added("cat", d.vocab["cat"], special=False))),
    ("tokens", lambda d: d.vocab.update(x=d.vocab["y"], y=d.vocab["x"])),
    ("tokens", lambda d: d.vocab.update(zz=d.vocab["y"])),
]


def test_the_same_files_are_identical():
    assert compare(Draft().pretrained(), Draft().pretrained()).verdict == "identical"


@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_another_spelling_changes_nothing(change):
    a, b = changed(change), Draft().pretrained()
    assert compare(a, b).verdict in ("identical", "equivalent")
    assert behaviour_digest(a.spec) == behaviour_digest(b.spec)


@pytest.mark.parametrize(("part", "change"), DIFFERENT)
def test_any_change_of_behaviour_is_incompatible(part, change):
    a, b = changed(change), Draft().pretrained()
    for result in (compare(a, b), compare(b, a)):
        assert (result.verdict, result.parts) == ("incompatible", (part,))
        assert result.differences
    assert behaviour_digest(a.spec) != behaviour_digest(b.spec)


def test_a_prefix_space_before_the_pattern_is_not_one_after_it():
    before = changed(lambda draft: draft.spec["pre_tokenizer"].update(add_prefix_space=True))
    after = changed(split_by(*named_splits("gpt2"), add_prefix_space=True))
    assert before.spec.backend().encode("a,b").ids != after.spec.backend().encode("a,b").ids
    assert compare(before, after).verdict == "incompatible"


def test_scores_count_but_their_last_bit_does_not():
    assert compare(unigram(["aa", -1.5]), unigram(["aa", -1.5000001])).parts == ("scores",)
    assert compare(unigram(["aa", -1.5]), unigram(["aa", -1.5 - 4e-16])).parts == ()
    assert compare(unigram(["aa", -1.5], ["b", -3]), unigram(["aa", -1.5])).verdict == "extension"


def test_roles_and_templates_are_told_but_leave_it_equivalent():
    base = Draft().pretrained()
    chat = replace(base, roles={"eos_token": "<|turn|>"}, templates={"default": "x"})
    result = compare(chat, base, ("new", "old"))
    assert result.verdict == "equivalent"
    assert result.differences == (
        'eos_token is "<|turn|>" in new, and unset in old.',
        "Only new has a chat template.",
    )


def test_an_extension_is_told_from_either_side():
    base, grown = Draft().pretrained(), Draft().learn("ox").pretrained()
    forward, backward = compare(grown, base), compare(base, grown)
    assert (forward.verdict, forward.extension, forward.keeps_ids) == ("extension", "a", True)
    assert (backward.verdict, backward.extension, backward.keeps_ids) == ("extension", "b", False)
    assert forward.differences == (f'Only A has 1 id: "ox" ({SIZE}).',)


def test_an_extension_may_list_the_added_tokens_in_its_model():
    base, grown = Draft(), Draft().learn("ox")
    del base.vocab["<|spare|>"]
    base.model["ignore_merges"] = grown.model["ignore_merges"] = True
    assert compare(grown.pretrained(), base.pretrained()).verdict == "extension"


def test_new_merges_ahead_of_the_old_ones_are_no_extension():
    grown = Draft().learn("he")
    grown.merges.insert(0, grown.merges.pop())
    assert compare(grown.pretrained(), Draft().pretrained()).parts == ("merges",)


def test_another_split_keeps_the_ids():
    repaired = changed(lambda draft: split_by(*named_splits("qwen35"))(draft.learn("ox")))
    result = compare(repaired, Draft().pretrained())
    assert (result.verdict, result.keeps_ids, result.parts) == ("incompatible", True, ("split",))


def test_only_a_spare_token_can_be_renamed():
    base, new = Draft().pretrained(), changed(lambda draft: rename(draft, "<|spare|>", "<|tool|>"))
    result = compare(new, base)
    assert (result.keeps_ids, result.renamed, result.parts) == (True, (SPARE,), ("added tokens",))
    assert not compare(new, replace(base, roles={"eos_token": "<|spare|>"})).keeps_ids
    assert not compare(new, replace(base, templates={"default": "a<|spare|>"})).keeps_ids
