"""Small BPEs built by hand, and texts that try the edges of a split."""

import json
import random
from functools import cache

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.steps import BYTE_LEVEL, chain, replace_text

SPACES = replace_text(" ", "▁")
_EDGES = [
    *"  \t\r\n\n\x00\x0b\x1c\x85\xa0\u2028\u3000\ufeff\u200d▁é🦊#<'1２²sSTd!~`$.-/\\[",
    *"一龥龦ぁ゠・゛\u3099\u3040ー\u0301कि€\ue000",
    *["'s", "'ll", "'RE", "123", "\r\n"],
]


def edge_texts(number, seed=0, alphabet=_EDGES, longest=8):
    rng = random.Random(seed)
    return ["".join(rng.choices(alphabet, k=rng.randint(1, longest))) for _ in range(number)]


def build(tokens, merges, *, splits=(), normalizers=(), added=("<|end|>",), **model):
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    spec = {
        "normalizer": chain(normalizers, "normalizers"),
        "pre_tokenizer": chain(splits, "pretokenizers"),
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, **model},
    }
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_special_tokens(list(added))
    return tokenizer


def on_bytes(merges=(("a", "b"),), *, tokens=None, splits=None, without="", **options):
    alphabet = [char for char in CHAR_OF_BYTE.values() if char not in without]
    tokens = [*alphabet, *(map("".join, merges) if tokens is None else tokens)]
    splits = named_splits("qwen35") if splits is None else splits
    return build(tokens, merges, splits=(*splits, BYTE_LEVEL), **options)


def on_characters(alphabet, merges, *, tokens=(), **options):
    tokens = [*FALLBACK_TOKENS, *alphabet, *map("".join, merges), *tokens]
    return build(tokens, merges, **{"byte_fallback": True, "normalizers": [SPACES]} | options)


@cache
def unsplit_merges():
    """Learned across every kind of edge, so that a cut in another place changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=2000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(edge_texts(8000, seed=1), trainer)
    return json.loads(tokenizer.to_str())["model"]["merges"]


def ids_of(backend, texts):
    return [row.ids for row in backend.encode_batch_fast(texts, add_special_tokens=False)]
