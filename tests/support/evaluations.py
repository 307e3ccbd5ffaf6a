"""Tokenizers small enough to follow by eye, and `evaluate` without its slow parts."""

import json
from contextlib import ExitStack
from unittest.mock import patch

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import tokenloom
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE


def on_bytes(*words, **options):
    """A byte-level BPE in which each of `words`, and each start of one, is a token."""
    vocab, merges = {CHAR_OF_BYTE[byte]: byte for byte in range(256)}, []
    for word in words:
        spelled = "".join(map(CHAR_OF_BYTE.get, word if isinstance(word, bytes) else word.encode()))
        for end in range(2, len(spelled) + 1):
            if spelled[:end] not in vocab:
                vocab[spelled[:end]] = len(vocab)
                merges.append((spelled[: end - 1], spelled[end - 1]))
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def on_words(*words):
    """Any other word is the unknown token."""
    vocab = {word: index for index, word in enumerate(("[UNK]", *words))}
    tokenizer = Tokenizer(models.WordLevel(vocab, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def saved(tokenizer, folder):
    folder.mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def write_parallel(folder, **texts):
    folder.mkdir(parents=True)
    for language, text in texts.items():
        (folder / f"{language}.txt").write_bytes(text.encode())
    return folder


def evaluate(out, data=None, *, report=False, **keys):
    """Without `report`, no chart is drawn."""
    with ExitStack() as stack:
        if not report:
            stack.enter_context(patch("tokenloom.commands.evaluate.render_report", lambda *_: ""))
        return tokenloom.evaluate(data, **{"out": out / "out", "overwrite": True} | keys)


def stored_metrics(result):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((result.path / "metrics.json").read_bytes(), parse_constant=refuse)
