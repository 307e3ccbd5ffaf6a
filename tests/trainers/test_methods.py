"""What every method promises, and what is particular to each."""

import random
import re

import pytest
from hypothesis import given, settings

from support.runs import backend, file_bytes, manifest, spec
from support.texts import ENGLISH, SMALL, any_text, invented
from tokenloom import UserError
from tokenloom.counts.folder import open_counts
from tokenloom.counts.holdout import hold_out
from tokenloom.counts.words import RunningText
from tokenloom.tokenizer.spec import TokenizerSpec

TEXTS = {"en": SMALL[:40], "zh": SMALL[40:45], "ru": SMALL[45:]}
ROWS = [{"text": text, "lang": name} for name, texts in TEXTS.items() for text in texts]
GROUPED = {"corpus": {"group_by": "lang"}}
METHODS = {
    "unigram": {"name": "unigram", "character_coverage": "auto"},
    "auto_coverage": {"name": "bpe", "alphabet": "chars", "character_coverage": "auto"},
    "superbpe": {"name": "superbpe"},
    "parity_bpe": {"name": "parity_bpe", "ratios": {"en": 1, "ru": 1.5}},
    "pathpiece": {"name": "pathpiece"},
    "sage": {"name": "sage"},
    "word": {"name": "word"},
    "char": {"name": "char"},
    "byte": {"name": "byte"},
}
SIZES = {"char": 400, "byte": 261}
LEARNING = [name for name in METHODS if name not in ("char", "byte")]


@pytest.fixture(scope="module")
def trained(train):
    def run(name, rows=ROWS, model=None, **keys):
        keys = {"vocab_size": SIZES.get(name, 1111), **GROUPED, **keys}
        return train(rows, model=METHODS[name] | (model or {}), **keys)

    return run


@pytest.fixture(scope="module", params=METHODS)
def each(request, trained):
    return request.param, trained(request.param)


def pieces(result):
    tokens = TokenizerSpec(spec(result)).tokens.values()
    return [token.data.decode(errors="ignore") for token in tokens if token.kind == "piece"]


def test_the_size_is_exact_whatever_the_order_and_threads(each, trained):
    name, result = each
    assert len(result.tokenizer) == SIZES.get(name, 1111)
    again = trained(name, random.Random(1).sample(ROWS, len(ROWS)), threads=1)
    assert file_bytes(again) == file_bytes(result)


@settings(max_examples=30)
@given(text=any_text)
def test_each_but_word_is_lossless(each, text):
    name, result = each
    assert manifest(result)["lossless"] == (name != "word")
    if name != "word":
        for whole in (text, text + "好" * 300):
            assert result.tokenizer.decode(result.tokenizer.encode(whole)) == whole


@pytest.mark.parametrize("name", [name for name in LEARNING if name != "parity_bpe"])
def test_a_mix_moves_tokens_to_a_group(trained, name):
    def russian(weight):
        mix = {"weights": {"en": 1, "zh": 0.1, "ru": weight}}
        return sum(bool(re.search("[а-я]{2}", piece)) for piece in pieces(trained(name, mix=mix)))

    assert russian(20) > 2 * russian(0.05)


def test_a_mix_sets_the_share_of_a_group_without_parallel_text(trained):
    def chinese(weight):
        result = trained("parity_bpe", mix={"weights": {"en": 1, "ru": 1, "zh": weight}})
        return sum(bool(re.search("[一-龥]", piece)) for piece in pieces(result))

    assert chinese(1) > 4 * chinese(0.1) > 0


@pytest.mark.parametrize("name", LEARNING)
def test_limits_on_length_and_frequency_hold_under_a_mix(trained, name):
    rows = [*ROWS, {"text": "Zqxjvk Zzqq", "lang": "rare"}]
    limits = {"min_frequency": 2, "max_token_length": 7}
    result = trained(name, rows, limits, mix={"alpha": 0}, allow_smaller=True)
    assert max(map(len, pieces(result))) == 7
    assert not [piece for piece in pieces(result) if re.search("Zq|qx|jv|zq|qq", piece)]


@pytest.mark.parametrize("name", ["superbpe", "pathpiece", "sage"])
def test_words_become_tokens(trained, name):
    result = trained(name, words=["tokenloom"])
    assert (len(result.tokenizer), len(result.tokenizer.encode(" tokenloom"))) == (1111, 1)


@pytest.mark.parametrize("name", ["superbpe", "parity_bpe", "pathpiece", "sage", "word"])
def test_a_tiny_corpus_gives_what_it_can(trained, name):
    rows = [{"text": "a", "lang": "en"}, {"text": "б", "lang": "ru"}]
    result = trained(name, rows, vocab_size="auto", pre_tokenizer="metaspace")
    assert result.tokenizer.decode(result.tokenizer.encode("a")) == "a"


@pytest.mark.parametrize("model", [{}, {"alphabet": "chars"}])
@pytest.mark.parametrize("split", ["qwen35", "metaspace"])
def test_superwords_span_at_most_four_words_and_no_digits(trained, model, split):
    rows = [*ROWS, *[{"text": "one two three four five six: in 2024 or 2024", "lang": "en"}] * 50]
    result = trained("superbpe", rows, model, pre_tokenizer=split)
    assert max(len(piece.split()) for piece in pieces(result)) == 4
    assert not [p for p in pieces(result) if ": " in p or (len(p) > 1 and re.search(r"\d", p))]
    chat = [
        {"role": "user", "content": "one two"},
        {"role": "assistant", "content": "of the object"},
    ]
    tokenizer = result.tokenizer
    encoded = tokenizer.apply_chat_template(
        chat, return_dict=True, return_assistant_tokens_mask=True
    )
    pairs = zip(encoded["input_ids"], encoded["assistant_masks"], strict=True)
    assert (
        tokenizer.decode([token for token, masked in pairs if masked]) == "of the object<|im_end|>"
    )


def test_superbpe_groups_digits_as_its_first_split_does(trained):
    rows = [*ROWS, *[{"text": "in 2024", "lang": "en"}] * 50]
    result = trained("superbpe", rows, pre_tokenizer="llama3")
    assert result.tokenizer.tokenize("2024") == ["202", "4"]


def test_running_text_leaves_the_held_out_documents_out(count):
    texts = invented("en", 4000)
    counts = count(texts, corpus={"holdout": 0.02})
    opened = open_counts(counts.path)
    holdout, (group,) = hold_out(opened, 0.02, native=False), opened.groups
    ((running, _),) = RunningText(opened, holdout, {group: 1.0}, 10**7).groups()
    held = holdout.groups[group].texts
    assert held and sorted([*running["text"].to_pylist(), *held]) == sorted(texts)
    ((little, _),) = RunningText(opened, holdout, {group: 1.0}, 1000).groups()
    assert 997 <= len("".join(little["text"].to_pylist()).encode()) <= 1000


def test_parity_evens_out_the_cost_of_translations(train, shared_data):
    folders = {part: shared_data / "parallel" / part for part in ("dev", "test")}
    lines = {n: (folders["test"] / f"{n}.txt").read_text().splitlines() for n in ("en", "ru", "hi")}
    rows = [{"text": line, "lang": name} for name in lines for line in lines[name]]
    rows += [{"text": text, "lang": "en"} for text in ENGLISH]

    def spread(model):
        tokenizer = backend(train(rows, model=model, vocab_size=2000, **GROUPED))
        dev = [(folders["dev"] / f"{name}.txt").read_text().splitlines() for name in lines]
        costs = [sum(len(each.ids) for each in tokenizer.encode_batch_fast(text)) for text in dev]
        return max(costs) / min(costs)

    assert spread({"name": "parity_bpe", "parallel": folders["dev"]}) < 1.01 < 1.2 < spread("bpe")


def test_the_baselines_are_words_characters_and_bytes(train):
    texts = ["the cat the café"] * 2
    cut = {name: train(texts, model=name).tokenizer for name in ("word", "char", "byte")}
    assert cut["word"].tokenize("the dog café") == ["the", "<|unk|>", " café"]
    assert cut["char"].tokenize("té ñ") == ["t", "é", " ", "<0xC3>", "<0xB1>"]
    assert len(cut["byte"].encode("té ñ")) == 6


def test_auto_takes_the_native_unigram_where_the_other_would_be_slow(train):
    small, large = (train(SMALL * n, model="unigram", vocab_size=900) for n in (1, 20))
    assert (manifest(small)["engine"], manifest(large)["engine"]) == ("tokenizers", "native")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "sage", "engine": "tokenizers"}, "can't train model=sage"),
        ({"model": METHODS["unigram"], "engine": "tokenizers"}, "with character_coverage=auto"),
        ({"model": {"name": "sage", "alphabet": "chars"}}, "sage is built from bytes"),
        ({"model": "superbpe", "pre_tokenizer": "bert"}, "leaves their spaces"),
        ({"model": "parity_bpe"}, "Give one of them"),
        ({"model": {"name": "parity_bpe", "parallel": "nowhere"}}, "model.parallel=nowhere"),
        ({"model": {"name": "parity_bpe", "ratios": {"en": 1, "rus": 2}}}, "Did you mean ru"),
        ({"model": {"name": "parity_bpe", "ratios": {"en": 1}}}, "needs two groups"),
        ({"model": {"name": "wordpiece", "character_coverage": "auto"}}, "needs byte fallback"),
        ({"model": "byte", "vocab_size": 1000}, "has just 261 tokens"),
        ({"model": "char", "words": ["a"]}, "takes no words"),
        ({"model": "pathpiece", "vocab_size": 270}, "at least"),
        ({"model": "sage", "vocab_size": 200_000, "memory": "800MB"}, "too small"),
    ],
)
def test_what_a_method_cannot_do_is_refused(train, keys, message):
    with pytest.raises(UserError, match=message):
        train(ROWS, **GROUPED, **keys)
