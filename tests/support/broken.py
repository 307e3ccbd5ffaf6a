"""A small, sound tokenizer folder, written by hand so that a test can break one thing in it."""

import json
from copy import deepcopy
from pathlib import Path

from tokenizers import Tokenizer

from tokenloom.measure.checks.examine import examine
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.loading import load_pretrained

SPECIALS = ["<|bos|>", "<|eos|>", "<|pad|>", "<|turn|>", "<|spare|>"]
BOS, EOS, PAD, TURN, SPARE = range(262, 267)
SIZE = 267
MERGES = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["a", "t"], ["c", "at"], ["Ġ", "cat"]]
BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": True,
}
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|eos|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|eos|>{% endif %}{% endfor %}"
)


def added(content, index, **flags):
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": index, "content": content, **plain, "special": True, **flags}


def wrapping(*before):
    """A post-processor that puts these (token, id) pairs before a text."""
    start = [{"SpecialToken": {"id": token, "type_id": 0}} for token, _ in before]
    a, b = ({"Sequence": {"id": name, "type_id": kind}} for kind, name in enumerate("AB"))
    table = {token: {"id": token, "ids": [index], "tokens": [token]} for token, index in before}
    return {
        "type": "TemplateProcessing",
        "single": [*start, a],
        "pair": [*start, a, b],
        "special_tokens": table,
    }


class Draft:
    def __init__(self):
        tokens = [*(CHAR_OF_BYTE[byte] for byte in range(256)), *map("".join, MERGES), *SPECIALS]
        self.vocab = {token: index for index, token in enumerate(tokens)}
        self.merges = deepcopy(MERGES)
        self.model = {"type": "BPE", "vocab": self.vocab, "merges": self.merges}
        self.added = [added(token, self.vocab[token]) for token in SPECIALS]
        self.spec = {
            "added_tokens": self.added,
            "pre_tokenizer": dict(BYTE_LEVEL),
            "decoder": dict(BYTE_LEVEL),
            "model": self.model,
        }
        self.config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            **{f"{role}_token": f"<|{role}|>" for role in ("bos", "eos", "pad")},
            "chat_template": TEMPLATE,
        }
        self.files = {"tokenizer.json": self.spec, "tokenizer_config.json": self.config}

    def learn(self, word):
        """Append the merges that make `word` one token, from left to right."""
        for end in range(2, len(word) + 1):
            if word[:end] not in self.vocab:
                self.vocab[word[:end]] = len(self.vocab)
                self.merges.append([word[: end - 1], word[end - 1]])
        return self

    def write(self, folder):
        Path(folder).mkdir(exist_ok=True)
        for name, content in self.files.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            Path(folder, name).write_bytes(data)
        return str(folder)

    def findings(self, folder):
        return examine(self.write(folder)).findings

    def pretrained(self):
        return load_pretrained(Tokenizer.from_str(json.dumps(self.spec)))
