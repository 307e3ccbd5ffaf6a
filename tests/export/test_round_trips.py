"""Each format in and out, against its real runtime. `scripts/compatibility` does it in full."""

import json
import shutil
from pathlib import Path

import mistral_common
import pytest
from huggingface_hub import hf_hub_download
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tokenloom
from support.bpes import edge_texts, ids_of, on_bytes, on_characters, unsplit_merges
from support.exports import backend_of, differing, loaded, unexcepted
from support.runs import backend
from support.runtimes import llama_tokenize
from support.texts import SMALL, read_shared
from support.vocabularies import SENTENCEPIECE_OPTIONS, train_sentencepiece
from tokenloom import UserError
from tokenloom.export.trial import is_tie
from tokenloom.tokenizer.pipeline import byte_splits
from tokenloom.tokenizer.steps import Step, split_step

MISTRAL = Path(mistral_common.__file__).with_name("data")
EDGES = [*edge_texts(400), "a<sep>b sing\ning <sep>", " " * 40 + "x"]
UNSPLIT = {"training_only": True}


def assert_runs(format, source, export, texts, *, least=0.5):
    """The runtime agrees on all that no exception names, and so does the export read again."""
    tokenizer, path = loaded(source), export(source, format, overwrite=True).path
    ours, kept = tokenizer.spec.backend(), unexcepted(format, source, texts)
    assert len(kept) > least * len(texts)
    assert differing(format, path, ours, kept) == []
    assert ids_of(backend_of(path), kept) == ids_of(ours, kept)
    return path


@pytest.mark.parametrize("name", SENTENCEPIECE_OPTIONS)
def test_what_sentencepiece_trains(name, corpus, export, tmp_path):
    lines = [line for text in corpus[::3] for line in text[:500].split("\n")]
    options = SENTENCEPIECE_OPTIONS[name]
    file = train_sentencepiece(tmp_path / "m.model", lines, 2000, options)
    theirs, ours = SentencePieceProcessor(str(file)), loaded(file)
    # Alone, a text that normalizes to nothing still gets the suffix there.
    texts = corpus + [f"a{t}" if "suffix" in name else t for t in EDGES]
    texts = unexcepted("sentencepiece", file, texts)
    expected, found = theirs.encode(texts, num_threads=1), ids_of(ours.spec.backend(), texts)
    apart = [(a, b) for a, b in zip(found, expected, strict=True) if a != b]
    assert len(texts) > 350 and len(apart) < 4
    assert all(is_tie(ours.spec, *pair) for pair in apart)

    again = SentencePieceProcessor(str(export(file, "sentencepiece").path))
    assert again.encode(texts, num_threads=1) == expected
    roles = "get_piece_size", "bos_id", "eos_id", "pad_id", "unk_id"
    assert [getattr(again, role)() for role in roles] == [getattr(theirs, role)() for role in roles]
    plain = theirs.encode("the cat  sat")
    assert ours.spec.backend().decode(plain) == theirs.decode(plain).rstrip()


def test_mistrals_sentencepiece_model(corpus, export, llama_cpp):
    file = MISTRAL / "mistral_instruct_tokenizer_241114.model.v7"
    texts = [*corpus, *EDGES, "a[REFERENCE_DOC_3]b"]
    assert differing("sentencepiece", file, backend_of(file), texts) == []
    assert_runs("gguf", export(file, "hf").path, export, texts)


def test_tekken(corpus, tmp_path):
    stored = json.loads((MISTRAL / "tekken_240911.json").read_bytes())
    stored["config"]["default_vocab_size"], stored["vocab"] = 9000, stored["vocab"][:8100]
    (file := tmp_path / "tekken.json").write_text(json.dumps(stored))
    theirs, ours, texts = Tekkenizer.from_file(file), backend_of(tmp_path), corpus + EDGES
    expected = [theirs.encode(text, bos=True, eos=False) for text in texts]
    assert [each.ids for each in ours.encode_batch_fast(texts)] == expected
    assert list(map(ours.id_to_token, range(1000))) == list(map(theirs.id_to_piece, range(1000)))


def test_t5s_model_extended_and_pruned_goes_back_out(shared_data, corpus, export, tmp_path):
    base = hf_hub_download("google-t5/t5-small", "spiece.model")
    russian = [text[:600] for text in read_shared(shared_data / "corpus/test", "ru")]
    keys = {"weights": False, "base": base}
    extended = tokenloom.extend(russian[30:], new_tokens=1000, out=tmp_path / "more", **keys)
    pruned = tokenloom.prune(SMALL[:40], vocab_size=2000, out=tmp_path / "less", **keys)
    for result, size in ((extended, 33000), (pruned, 2000)):
        theirs = SentencePieceProcessor(str(export(result, "sentencepiece", overwrite=True).path))
        texts = unexcepted("sentencepiece", result, russian[:30] + [t[:300] for t in corpus])
        ours = AutoTokenizer.from_pretrained(result)(texts).input_ids
        apart = [a != b for a, b in zip(ours, theirs.encode(texts), strict=True)]
        assert theirs.get_piece_size() == size and sum(apart) <= 2
    before, after = (sum(map(len, ids_of(backend_of(t), russian[:30]))) for t in (base, extended))
    assert after < 0.6 * before


def test_pieces_that_barely_beat_their_parts_are_refused(train, export):
    base = train(SMALL[:8], model="unigram", pre_tokenizer="metaspace", vocab_size=500).path
    stored = json.loads((base / "tokenizer.json").read_bytes())
    stored["pre_tokenizer"] = None
    scores = dict(stored["model"]["vocab"])
    stored["model"]["vocab"].append(["xe", scores["x"] + scores["e"] + 2**-16])
    with pytest.raises(UserError, match=r"'xe' score too near.*\n.*base=spiece\.model"):
        export(Tokenizer.from_str(json.dumps(stored)), "sentencepiece")


@pytest.mark.parametrize(
    ("keys", "formats"),
    [
        ({"recipe": "sentencepiece", "words": ["tokenloom", "the loom"]}, ["sentencepiece"]),
        ({"recipe": "sentencepiece", "model": {"byte_fallback": False}}, ["gguf"]),
        ({"recipe": "gemma", "pre_tokenizer": UNSPLIT}, ["gguf", "sentencepiece"]),
        ({"recipe": "llama2", "pre_tokenizer": UNSPLIT | {"add_prefix_space": True}}, ["gguf"]),
        ({"pre_tokenizer": "none", "model": {"alphabet": "chars"}}, ["gguf", "sentencepiece"]),
        ({"recipe": "bert", "normalizer": "uncased"}, ["gguf", "vocab"]),
        ({"model": "superbpe"}, ["gguf"]),
        ({"recipe": "qwen"}, ["gguf", "tiktoken", "vocab"]),
        ({"recipe": "gpt2", "specials": {"add_bos": True}}, ["vocab", "hf"]),
    ],
    ids=str,
)
def test_our_designs(keys, formats, corpus, train, export, llama_cpp):
    folder = train([text[:400] for text in corpus[::4]], vocab_size=1500, **keys).path
    for format in formats:
        assert_runs(format, folder, export, [*corpus, *EDGES, "a tokenloom"], least=0.4)


def test_the_sentencepiece_recipe_has_no_exception_but_written_specials(train, export):
    result = export(train(SMALL[:10], recipe="sentencepiece", vocab_size=600), "sentencepiece")
    assert [kind[:22] for kind in result.exceptions] == ["special tokens written"]


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_real_tokenizers_in_llama_cpp(name, corpus, export, llama_cpp):
    texts = [text[:300] for text in corpus] + EDGES
    path = assert_runs("gguf", name, export, texts, least=0.4)
    assert backend_of(path).encode("a b").ids == AutoTokenizer.from_pretrained(name).encode("a b")


def test_llama_2_as_transformers_5_saves_it(export, llama_cpp):
    marking = Step.of("Metaspace", replacement="▁", prepend_scheme="first", split=False)
    tokenizer = on_characters("ab▁", [("▁", "a"), ("▁", "▁")], normalizers=[], splits=[marking])
    result = export(tokenizer, "gguf")
    texts = ["a  ab", "b a", " a", "a<|end|>a"]
    theirs = [llama_tokenize(result.path, text) for text in texts]
    same = [a == b for a, b in zip(theirs, ids_of(tokenizer, texts), strict=True)]
    assert same == [True, True, False, False]
    assert "a space at its start" in result.exceptions[0] and "a chat" in result.exceptions[1]


@pytest.mark.parametrize(
    "splits", [(), byte_splits("deepseek"), byte_splits("smollm"), (split_step(r"\p{L}+"),)]
)
def test_a_rank_file_comes_back_with_its_split(splits, export):
    assert_runs("tiktoken", on_bytes(unsplit_merges(), splits=splits), export, EDGES)


@pytest.mark.parametrize(
    "pattern",
    [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
        r"\p{L}+|\d",  # tiktoken drops the rest
    ],
)
def test_a_rank_file_with_a_pattern_in_tiktokens_syntax(pattern, export):
    path = export(on_bytes(unsplit_merges()), "tiktoken").path
    beside = path.with_name(f"{path.name}.json")
    settings = json.loads(beside.read_bytes())
    settings |= {"pat_str": pattern, "special_tokens": {"<|end|>": 2005}}
    beside.write_text(json.dumps(settings))
    texts = [*EDGES, "1234567 a\n  ", "a \nb<|end|>"]
    assert differing("tiktoken", path, backend_of(path), texts) == []
    again = export(path, "tiktoken", out=path.with_name("again"))
    assert differing("tiktoken", again, backend_of(path), texts) == []


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("google-bert/bert-base-uncased", ["vocab.txt"]),
        ("openai-community/gpt2", ["merges.txt", "vocab.json"]),
    ],
)
def test_lone_lists_of_tokens(name, files, corpus, tmp_path):
    copies = [shutil.copy(hf_hub_download(name, file), tmp_path) for file in files]
    texts, theirs = [*corpus, *EDGES, "a [MASK]<|endoftext|>"], Tokenizer.from_pretrained(name)
    found = backend_of(copies[0]).encode_batch_fast(texts)
    assert [each.ids for each in found] == [each.ids for each in theirs.encode_batch_fast(texts)]


@pytest.mark.parametrize("normalizer", ["bert", "uncased", "cased"])
def test_a_lone_vocab_txt_shows_its_case_and_accents(normalizer, train, export, tmp_path):
    cased = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    chosen = {"steps": [cased | {"lowercase": False}]} if normalizer == "cased" else normalizer
    texts = ["The Café is near the café."] * 3
    folder = train(texts, recipe="bert", normalizer=chosen).path
    lone = shutil.copy(export(folder, "vocab").path / "vocab.txt", tmp_path)
    assert ids_of(backend_of(lone), texts) == ids_of(backend(folder), texts)


def test_a_gguf_keeps_roles_stops_and_the_template(train, export):
    trained = train(SMALL[:10], recipe="llama3", vocab_size=400)
    ours = trained.tokenizer
    folder = export(export(trained, "gguf").path, "hf").path
    back, chat = AutoTokenizer.from_pretrained(folder), [{"role": "user", "content": "Hi"}]
    assert back.apply_chat_template(chat) == ours.apply_chat_template(chat)
    assert back.special_tokens_map == ours.special_tokens_map and back("a") == ours("a")
    assert set(loaded(folder).stop_ids) == set(loaded(trained).stop_ids)
