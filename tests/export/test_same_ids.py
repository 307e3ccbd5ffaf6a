"""The real runtimes against `tokenizers`."""

import random
from collections import Counter

import pytest
from tokenizers import AddedToken, Tokenizer, processors
from transformers import PreTrainedTokenizerFast

from support.bpes import SPACES, edge_texts, ids_of, on_bytes, on_characters, unsplit_merges
from support.exports import differing, unexcepted
from support.runs import backend
from support.runtimes import llama_ids, llama_tokenize, load_encoding, tiktoken_ids
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.tokenizer.pipeline import byte_splits as splits
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.steps import Step, split_step

EDGES = edge_texts(3000)


@pytest.mark.parametrize(
    ("keys", "formats"),
    [
        ({}, ["gguf", "tiktoken"]),
        ({"recipe": "gpt2"}, ["gguf", "tiktoken"]),
        ({"recipe": "llama3"}, ["gguf", "tiktoken"]),
        ({"recipe": "mistral"}, ["tiktoken"]),
        ({"recipe": "qwen", "normalizer": "none"}, ["gguf", "tiktoken"]),
    ],
)
def test_every_group_of_the_corpus(keys, formats, corpus, train, export, llama_cpp):
    folder = train(corpus[::2], vocab_size=2000, **keys).path
    ours = ids_of(backend(folder), corpus)
    path = export(folder, "tiktoken").path
    assert tiktoken_ids(path, corpus) == ours
    assert load_encoding(path).decode_batch(ours) == corpus
    if "gguf" in formats:
        assert llama_ids(export(folder, "gguf").path, corpus, backend(folder)) == ours


@pytest.mark.parametrize("name", ["gpt2", "llama3", "qwen2", "qwen35", "smollm"])
def test_llama_cpp_splits_as_we_do(name, export, llama_cpp):
    tokenizer = on_bytes(unsplit_merges(), splits=splits(name))
    assert llama_ids(export(tokenizer, "gguf").path, EDGES, tokenizer) == ids_of(tokenizer, EDGES)


@pytest.mark.parametrize(
    "steps",
    [
        *map(splits, ["gpt2", "llama3", "qwen35", "o200k", "deepseek", "smollm"]),
        named_splits("metaspace"),
        (),
        *(
            (split_step(pattern),)
            for pattern in [
                r"\p{L}+",  # these leave gaps
                r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",
                r"(?<=\p{L})\d|(s|T)+?\.|[^\r\n\p{L}]?+\p{Lu}++",
            ]
        ),
    ],
)
def test_tiktoken_splits_as_we_do(steps, export):
    tokenizer = on_bytes(unsplit_merges(), splits=steps)
    assert tiktoken_ids(export(tokenizer, "tiktoken").path, EDGES) == ids_of(tokenizer, EDGES)


def test_the_stated_exceptions_are_real(export, llama_cpp):
    merges = [("Å", "¿"), ("Å¿", "a"), ("a", "ð")]
    tokenizer = on_bytes(merges)
    result = export(tokenizer, "gguf")
    texts = ["'ſa", "a\U00013460", "'sa", "a\U0002ebf0"]  # letters of Unicode 16 and 15.1
    pairs = zip(llama_ids(result.path, texts, tokenizer), ids_of(tokenizer, texts), strict=True)
    assert [theirs == ours for theirs, ours in pairs] == [False, False, True, True]
    assert "'ſ" in repr(result) and "Unicode 15.1" in result.exceptions[0]


@pytest.mark.parametrize("name", ["deepseek", "o200k", "tekken"])
def test_an_approximated_split_differs_only_where_it_is_said_to(name, export, llama_cpp):
    tokenizer = on_bytes(unsplit_merges(), splits=splits(name))
    texts = EDGES + edge_texts(1500, alphabet="aAéÉяЯ中ǅ' s")
    result = export(tokenizer, "gguf")
    assert 0 < len(differing("gguf", result, tokenizer, texts)) < len(texts) / 4
    assert differing("gguf", result, tokenizer, unexcepted("gguf", tokenizer, texts)) == []


def tangled_merges(rng, letters):
    """With tokens that several pairs spell, merges out of order, and tokens out of reach."""
    tokens, merges = list(letters), []
    for _ in range(rng.randint(2, 7)):
        merges.append((rng.choice(tokens), rng.choice(tokens)))
        tokens.append("".join(merges[-1]))
    if rng.random() < 0.3:
        rng.shuffle(merges)
    return merges, tokens[len(letters) :]


def test_whatever_tangle_exports_to_tiktoken_is_right(export):
    rng, texts, seen = random.Random(0), edge_texts(200, alphabet="ab", longest=12), Counter()
    for _ in range(60):
        merges, tokens = tangled_merges(rng, "ab")
        tokenizer = on_bytes(merges, tokens=tokens, ignore_merges=rng.random() < 0.5)
        try:
            path = export(tokenizer, "tiktoken", overwrite=True).path
        except UserError as error:
            seen["order" if "order" in str(error) else "stray"] += 1
        else:
            seen["same"] += 1
            assert tiktoken_ids(path, texts) == ids_of(tokenizer, texts), merges
    assert min(seen[key] for key in ("order", "stray", "same")) >= 3


def test_whatever_tangle_exports_to_llama_cpp_is_right(export, llama_cpp):
    rng, texts, refused = random.Random(0), edge_texts(200, alphabet="aa b", longest=12), 0
    for _ in range(14):
        merges, _ = tangled_merges(rng, "a▁")
        twins = [on_characters("a▁", merges)]
        merges = [(left.replace("▁", "b"), right.replace("▁", "b")) for left, right in merges]
        twins.append(on_bytes([*merges, merges[0]]))
        for tokenizer in twins:
            try:
                path = export(tokenizer, "gguf", overwrite=True).path
            except UserError:
                refused += 1
            else:
                assert llama_ids(path, texts, tokenizer) == ids_of(tokenizer, texts), merges
    assert 0 < refused < 14


IDLE_SPLIT = split_step("").with_settings(pattern={"String": " "}, behavior="MergedWithPrevious")


@pytest.mark.parametrize(
    "layout",
    [
        {"normalizers": [Step.of("Prepend", prepend="▁"), SPACES]},
        {"splits": [IDLE_SPLIT]},
    ],
    ids=["as Llama 2", "as Gemma"],
)
def test_a_base_that_does_not_split(layout, train, export, llama_cpp):
    base = on_characters("ab▁", [("a", "b")], **layout)
    tokenizer = backend(train(SMALL, base=base, vocab_size=1200).path)
    texts = SMALL + EDGES
    assert llama_ids(export(tokenizer, "gguf").path, texts, tokenizer) == ids_of(tokenizer, texts)


def test_metaspace_without_runs_of_spaces(train, export, llama_cpp):
    folder = train([" ".join(text.split()) for text in SMALL], recipe="llama2", vocab_size=1200)
    texts, tokenizer = SMALL + EDGES, backend(folder)
    assert llama_ids(export(folder, "gguf").path, texts, tokenizer) == ids_of(tokenizer, texts)


def test_bytes_without_merges(export, llama_cpp):
    tokenizer = on_bytes([], splits=())
    assert llama_ids(export(tokenizer, "gguf").path, EDGES, tokenizer) == ids_of(tokenizer, EDGES)


def test_ignore_merges_is_kept_as_it_is(export, llama_cpp):
    for ignore in (True, False):
        tokenizer = on_bytes(tokens=["ab", "xyz"], splits=splits("llama3"), ignore_merges=ignore)
        ours = ids_of(tokenizer, ["xyz"])
        assert len(ours[0]) == (1 if ignore else 3)
        assert llama_ids(export(tokenizer, "gguf", overwrite=True).path, ["xyz"], tokenizer) == ours


def test_runs_of_spaces_as_added_tokens(export, llama_cpp):
    tokenizer = on_bytes()
    tokenizer.add_tokens([" " * length for length in range(2, 9)])
    result, texts = export(tokenizer, "gguf"), [f"a{' ' * length}b" for length in range(30)]
    assert llama_ids(result.path, texts, tokenizer) == ids_of(tokenizer, texts)
    assert "overlap" not in repr(result)
    with pytest.raises(UserError, match="begins with another"):
        export(tokenizer, "tiktoken")


@pytest.mark.parametrize(
    ("added", "text"),
    [(["xy", "yzz"], "xyzz"), (["xyz", AddedToken("y", normalized=False)], "xyz")],
)
def test_added_tokens_that_overlap_are_named(added, text, export, llama_cpp):
    tokenizer = on_bytes()
    tokenizer.add_tokens(added)
    result = export(tokenizer, "gguf")
    assert f"added tokens that overlap, as in {text!r}" in result.exceptions
    assert llama_ids(result.path, [text], tokenizer) != ids_of(tokenizer, [text])


def test_tokenizers_from_the_hub(export, llama_cpp):
    name = "openai-community/gpt2"
    ours = ids_of(Tokenizer.from_pretrained(name), SMALL + EDGES)
    assert tiktoken_ids(export(name, "tiktoken").path, SMALL + EDGES) == ours

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer, result = Tokenizer.from_pretrained(name), export(name, "gguf")
    assert llama_ids(result.path, SMALL + EDGES, tokenizer) == ids_of(tokenizer, SMALL + EDGES)
    assert "0x04" in result.exceptions[1]


def test_a_mask_that_strips_and_ids_out_of_order(export, llama_cpp):
    """As RoBERTa has them."""
    tokenizer = on_bytes([("a", "b"), ("b", "c")], tokens=["bc", "ab"], added=["<s>", "</s>"])
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 259), ("<s>", 258))
    result = export(
        PreTrainedTokenizerFast(tokenizer_object=tokenizer, mask_token="<mask>"), "gguf"
    )
    assert llama_tokenize(result.path, "abc<mask>") == tokenizer.encode("abc<mask>").ids
    assert "white space before <mask>" in result.exceptions
