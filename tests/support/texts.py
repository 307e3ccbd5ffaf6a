"""Corpora that need no download, and strings that tokenizers get wrong."""

import json
import random
from pydoc_data.topics import topics

import zstandard
from hypothesis import strategies as st

ENGLISH = [part for _, text in sorted(topics.items()) for part in text.split("\n\n\n") if part]


def invented(script, documents, *, seed=0, word_length=(2, 12)):
    """Mostly words that occur once, as in Chinese or Thai."""
    first, size = {"zh": (0x4E00, 300), "th": (0x0E01, 45), "ru": (0x430, 32), "en": (97, 26)}[
        script
    ]
    rng, letters = random.Random(seed), [chr(first + index) for index in range(size)]
    weights = [1 / rank for rank in range(1, size + 1)]

    def word():
        return "".join(rng.choices(letters, weights, k=rng.randint(*word_length)))

    return [" ".join(word() for _ in range(40)) + "。\n" for _ in range(documents)]


SMALL = [text[:1500] for text in ENGLISH[:40]] + invented("zh", 5) + invented("ru", 20)

_AWKWARD = [
    *" \t\r\n\x00\x85\xa0\u2028\ufeff\u200d▁Ġéñ🦊#<>'1ａ㎏",
    *["  ", "\r\n", "e\u0301", "किताब", "น้ำ", "你好", "the", "##", "'s", "2024"],
    *["<0x41>", "<0xE4>", "<0xff>", "</s>", "<s>", "<unk>", "<|im_end|>", "<|unk|>", "[CLS]"],
]
any_text = st.lists(st.sampled_from(_AWKWARD) | st.text(max_size=4), max_size=12).map("".join)


def write_jsonl(path, texts, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"text": text, **fields}) + "\n" for text in texts))
    return path


def read_shared(folder, pattern="*"):
    """The documents of the shared corpus, read without the product's readers."""
    texts = []
    for path in sorted(folder.glob(f"{pattern}.jsonl.zst")):
        with zstandard.open(path, "rt", encoding="utf-8") as lines:
            texts += [json.loads(line)["text"] for line in lines]
    return texts
