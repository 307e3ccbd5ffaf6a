import pytest
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors

from support.bpes import on_bytes, on_characters
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.steps import Step, split_step

BOTH = ("gguf", "tiktoken")
GGUF, TIKTOKEN = BOTH[:1], BOTH[1:]
PIECES, METASPACE = ("gguf", "sentencepiece"), pre_tokenizers.Metaspace()


def changed(tokenizer=None, add=(), **parts):
    tokenizer = tokenizer or on_bytes()
    tokenizer.add_tokens(list(add))
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


def cut_by(*patterns):
    return on_bytes(splits=[split_step(pattern) for pattern in patterns])


TWICE = processors.TemplateProcessing("<|end|> <|end|> $A", special_tokens=[("<|end|>", 257)])
CASES = [
    (BOTH, "NFKC normalizer", on_bytes(normalizers=[Step.of("NFKC")])),
    (BOTH, "share an id", Tokenizer(models.BPE({"a": 0, "b": 0}, []))),
    (BOTH, "dropout", on_bytes(dropout=0.1)),
    (BOTH, "place in its word", on_bytes(end_of_word_suffix="</w>")),
    (TIKTOKEN, "no Unigram", Tokenizer(models.Unigram([("a", 0.0)], 0))),
    (TIKTOKEN, "no WordPiece", Tokenizer(models.WordPiece({"[UNK]": 0}))),
    (BOTH, "add_prefix_space", changed(pre_tokenizer=pre_tokenizers.ByteLevel())),
    (BOTH, "0x7A have no token", on_bytes(without="z")),
    (BOTH, "is rstrip", changed(add=[AddedToken("<x>", rstrip=True)])),
    (BOTH, "is single_word", changed(add=[AddedToken("<x>", single_word=True)])),
    (BOTH, "spells other bytes", changed(add=["é"])),
    (GGUF, "doesn't know this split", cut_by(r"\S+|\s+")),
    (GGUF, "Only ignore_merges", on_bytes(tokens=["ab", "xyz"], ignore_merges=True)),
    (GGUF, "only bos_token", changed(post_processor=TWICE)),
    (GGUF, "NUL", on_characters("a\0", [("a", "a")])),
    (GGUF, "needs byte fallback", on_characters("a", [("a", "a")], byte_fallback=False)),
    (GGUF, "token 'ab'", on_characters("ab", [("a", "a")], tokens=["ab"])),
    (GGUF, "is normalized", changed(on_characters("a", []), add=["<x>"])),
    (GGUF, "as BERT does", Tokenizer(models.WordPiece({"[UNK]": 0}))),
    (GGUF, "always has that", on_bytes(tokens=["ab", "xyz"], splits=named_splits("tekken"))),
    (PIECES, "Lowercase", on_characters("a", [], normalizers=[Step.of("Lowercase")])),
    (PIECES, "token 'a▁'", changed(on_characters("a▁", [("a", "▁")]), pre_tokenizer=METASPACE)),
    (PIECES, "doesn't split", on_characters("a", [("a", "a")], splits=named_splits("gpt2"))),
    (["sentencepiece"], "no BPE on bytes", on_bytes()),
    (["sentencepiece"], "drops unseen", on_characters("a", [], byte_fallback=False)),
    (["vocab"], "can't hold a split", on_bytes(splits=named_splits("llama3"))),
    (["vocab"], "neither", on_characters("a", [])),
    (["vocab"], "BERT's normalizer", Tokenizer(models.WordPiece({"[UNK]": 0}))),
    (TIKTOKEN, "merges characters", on_characters("a", [])),
    (TIKTOKEN, "0x04 have no token", on_bytes(without="Ą")),
    (TIKTOKEN, "token 'xyz'", on_bytes(tokens=["ab", "xyz"])),
    (TIKTOKEN, "token 'abc'", on_bytes([("b", "c"), ("a", "b"), ("ab", "c")])),
    (TIKTOKEN, "doesn't stand for bytes", on_bytes(tokens=["ab", "你"])),
    (TIKTOKEN, "order of the ids", on_bytes([("a", "b"), ("b", "c")], tokens=["bc", "ab"])),
    (TIKTOKEN, "Split, Split", cut_by("a", "b")),
    (TIKTOKEN, "match nothing", cut_by(r"\p{L}*")),
    (TIKTOKEN, "match nothing", cut_by(r"a|(?=\d)")),
    *(
        (TIKTOKEN, "pattern otherwise", cut_by(pattern))
        for pattern in [r"\p{N}{1,3}+", r"\s+$", r"\w+", "[[:alpha:]]", "(?i:ss)", r"\h", "a{,2}"]
    ),
]


@pytest.mark.parametrize(("formats", "reason", "tokenizer"), CASES, ids=[c[1] for c in CASES])
def test_a_refusal_says_why_and_leaves_nothing(formats, reason, tokenizer, export, tmp_path):
    for format in formats:
        with pytest.raises(UserError, match=reason) as refusal:
            export(tokenizer, format)
        assert len(str(refusal.value).split("\n")) == 2
    assert not list(tmp_path.iterdir())


def test_metaspace_with_runs_of_spaces(train, export):
    with pytest.raises(UserError, match=r"'▁▁'.*indented"):
        export(train(SMALL, recipe="gemma", vocab_size=1000), "gguf")


def test_superbpe_is_named_as_the_cause(train, export):
    with pytest.raises(UserError, match="model=superbpe needs one"):
        export(train(SMALL, model="superbpe", pre_tokenizer="gpt2", vocab_size=600), "gguf")


def test_a_missing_format_lists_the_formats(export):
    with pytest.raises(UserError, match=r"needs format.*gguf, tiktoken"):
        export(on_bytes(), None)


@pytest.mark.parametrize(("format", "name"), [("gguf", "a.tiktoken"), ("tiktoken", "a.GGUF")])
def test_the_extension_of_the_other_format(format, name, export, tmp_path):
    with pytest.raises(UserError, match=f"but format={format}"):
        export(on_bytes(), format, out=tmp_path / name)
    assert not list(tmp_path.iterdir())
