"""The key `runtimes`, and the proof that each design that llama.cpp is refused would differ."""

import re
from dataclasses import replace
from unittest.mock import patch

import pytest

from support.bpes import ids_of, on_bytes
from support.exports import differing, loaded
from support.runs import assert_user_error, backend, cli, manifest
from support.texts import SMALL, write_jsonl
from tokenloom import UserError
from tokenloom.export.format import Refusal
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.export.gguf import write_keys
from tokenloom.export.runtimes import require_runtimes
from tokenloom.export.trial import tried
from tokenloom.tokenizer.formats.gguf import IDLE_MERGE, PRE_NAMES

TEXTS = [*SMALL[:6], "A café, a café.\n" * 9]


@pytest.mark.parametrize(
    ("design", "runtimes", "nearest"),
    [
        ("recipe=gemma", "llama.cpp,sentencepiece", "pre_tokenizer.training_only=true"),
        ("recipe=bert", "llama.cpp", "normalizer=uncased"),
        ("recipe=sentencepiece", "transformers.js", "model.byte_fallback=false"),
        ("recipe=t5", "llama.cpp", "pre_tokenizer.training_only=true model.byte_fallback=false"),
        ("model=pathpiece", "sentencepiece", ".*model.round_scores=true"),
        ("model=suffix_bpe", "llama.cpp,tiktoken", "model=bpe"),
        ("model=bpe", "llama.cpp,sentencepiece,transformers.js", ".*model.alphabet=chars"),
    ],
)
def test_the_nearest_design_is_named_and_runs(design, runtimes, nearest, tmp_path, llama_cpp):
    command = "train", design, f"runtimes=[{runtimes}]", "vocab_size=420", f"out={tmp_path}/out"
    refused = cli(*command, f"corpus.path={tmp_path}/absent")  # before the corpus is looked at
    assert_user_error(refused, "can't run this")
    keys = refused.stderr.partition("adds: ")[2].strip()
    assert re.fullmatch(nearest, keys)
    corpus = write_jsonl(tmp_path / "corpus.jsonl", TEXTS)
    chosen = [each for each in command if each != design or "model=bpe" not in keys]
    done = cli(*chosen, *keys.split(), f"corpus.path={corpus}")
    assert done.returncode == 0, done.stderr


def test_runtimes_that_share_no_design_and_a_misspelt_one(train):
    with pytest.raises(UserError, match="No design runs in all"):
        train(TEXTS, runtimes=["tiktoken", "sentencepiece"])
    with pytest.raises(UserError, match=r"Did you mean llama\.cpp"):
        train(TEXTS, runtimes=["llamacpp"])


def test_the_exceptions_are_noted(train):
    notes = manifest(train(TEXTS, recipe="qwen", runtimes=["tiktoken"]))["notes"]
    assert any(note.startswith("tiktoken gives the same ids") and "NFC" in note for note in notes)


def test_a_finished_tokenizer_gets_the_callers_remedy():
    with pytest.raises(UserError, match=r"has sentencepiece.*on bytes.\nUse another base\."):
        require_runtimes(["sentencepiece"], loaded(on_bytes()), remedy="Use another base.")


def test_an_export_that_its_runtime_reads_otherwise_is_not_written(export, monkeypatch, llama_cpp):
    tokenizer = on_bytes([("2", "0")])
    assert "was run on it, and agreed" in repr(export(tokenizer, "gguf"))
    monkeypatch.setitem(PRE_NAMES, "qwen35", ["gpt-2"])
    with pytest.raises(UserError, match=r"gave other ids in .*2024"):
        export(tokenizer, "gguf", overwrite=True)
    monkeypatch.setenv("PATH", "")
    assert "is not installed here" in repr(export(on_bytes(), "gguf", overwrite=True))


def nearest_gguf(folder, path):
    """The vocabulary as it is, under the model of llama.cpp that is most like its own."""
    spec = loaded(folder).spec
    texts = [token.spelling for token in spec.tokens.values()]
    types = [{"piece": 1, "fallback": 6}.get(token.kind, 3) for token in spec.tokens.values()]
    keys = {"unknown_token_id": spec.model.unknown_id or 0, "add_space_prefix": False}
    if spec.maps_bytes:
        merges = [*map(" ".join, spec.model.merges), IDLE_MERGE]
        keys |= {"model": "gpt2", "pre": "qwen35", "merges": merges}
    elif spec.model.kind in ("WordPiece", "WordLevel"):
        keys["model"] = "bert"
        marked = (t[2:] if t.startswith("##") and t[2:] else f"▁{t}" for t in texts)
        texts = [a if kind == 3 else b for a, b, kind in zip(texts, marked, types, strict=True)]
    else:
        scores = spec.model.scores or [-float(index) for index in spec.tokens]
        keys |= {"model": "t5" if spec.model.scores else "llama", "scores": scores}
        texts = [text.replace(" ", "▁") for text in texts]
    keys |= {"tokens": texts, "token_type": types}
    write_keys({f"tokenizer.ggml.{key}": value for key, value in keys.items()}, path)
    return path


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"recipe": "bert"}, "A café"),
        ({"recipe": "gemma"}, "if x:\n    the end"),
        ({"recipe": "llama2"}, "if x:\n    the end"),
        ({"recipe": "t5"}, "I like 🦊"),
        ({"recipe": "sentencepiece"}, "I like 🦊"),
        ({"model": "unigram"}, "I like 🦊"),
        ({"model": "pathpiece"}, "I like 🦊"),
        ({"model": "wordpiece"}, "The cat"),
        ({"model": "likelihood_wordpiece"}, "The cat"),
        ({"model": "word", "vocab_size": "auto"}, "The cat"),
        ({"model": "sage"}, "The cat"),
        ({"model": "suffix_bpe"}, "The cat"),
    ],
    ids=str,
)
def test_each_refused_design_would_differ_on_ordinary_text(keys, text, train, tmp_path, llama_cpp):
    folder = train([*TEXTS, *[text.replace("🦊", "")] * 20], **{"vocab_size": 600} | keys).path
    with pytest.raises(Refusal):
        EXPORT_FORMATS["gguf"].plan(replace(loaded(folder), templates={}), None)
    path = nearest_gguf(folder, tmp_path / "nearest.gguf")
    assert ids_of(backend(folder), [text])[0]
    assert differing("gguf", path, backend(folder), [text]) == [text]


def test_extend_holds_the_base_and_the_result_to_its_runtimes(train, tmp_path, llama_cpp):
    base = train(TEXTS, vocab_size=420)
    command = "extend", f"base={base}", "weights=false", "new_tokens=20", f"out={tmp_path}/out"
    refused = cli(*command, "runtimes=[sentencepiece]", f"corpus.path={tmp_path}/absent")
    assert_user_error(refused, "sentencepiece, which can't run this")
    corpus = write_jsonl(tmp_path / "corpus.jsonl", SMALL[-5:])
    with patch("tokenloom.export.runtimes.tried", wraps=tried) as trial:
        cli(*command, "runtimes=[llama.cpp,tiktoken]", f"corpus.path={corpus}", check=True)
    assert [call.args[2].model.size for call in trial.call_args_list] == [440, 440]
