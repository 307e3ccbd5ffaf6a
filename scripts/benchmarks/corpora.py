"""The benchmark corpus's other forms, and tokenizers. Each is made before any clock starts."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

import tokenloom

TOKENIZERS = {
    "gpt2": None,
    "default": {},
    "unigram": {"model": "unigram"},
    "wordpiece": {"model": "wordpiece"},
    "superbpe": {"model": "superbpe"},
}
"""The keys that each is trained with. The first is the real GPT-2."""


def corpus_key(files: list[Path]) -> str:
    return "corpus.path=[{}]".format(",".join(f"'{file}'" for file in files))


def text_bytes(files: list[Path]) -> int:
    return sum(pq.read_table(file, columns=["text"]).nbytes for file in files)


class Corpora:
    def __init__(self, corpus: Path, work: Path) -> None:
        self.parquet = sorted(corpus.resolve().glob("*.parquet"))
        self.quarter = self.parquet[: max(len(self.parquet) // 4, 1)]
        self._work = work

    def plain_text(self) -> list[Path]:
        def write(source: Path, target: Path) -> None:
            with target.open("wb") as file:
                file.writelines(text.encode() + b"\n" for text in _texts(source))

        return [self._made(f"{file.stem}.txt", partial(write, file)) for file in self.parquet]

    def jsonl(self) -> list[Path]:
        def write(source: Path, target: Path) -> None:
            with zstandard.open(target, "wt", encoding="utf-8") as file:
                for text in _texts(source):
                    file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")

        return [self._made(f"{file.stem}.jsonl.zst", partial(write, file)) for file in self.parquet]

    def one_file(self) -> list[Path]:
        def write(target: Path) -> None:
            target.write_bytes(b"".join(file.read_bytes() for file in self.jsonl()))

        return [self._made("whole.jsonl.zst", write)]

    def ten_copies(self) -> list[Path]:
        return [
            self._made(f"copy-{copy}-{file.name}", partial(Path.symlink_to, target=file))
            for copy in range(10)
            for file in self.parquet
        ]

    def random_words(self) -> list[Path]:
        """80 million words of nine random letters, nearly all distinct."""

        def write(seed: int, target: Path) -> None:
            letters = np.random.default_rng(seed).integers(97, 123, (10_000, 10_000), np.uint8)
            letters[:, ::10] = ord(" ")
            texts = pa.array([row.tobytes().decode() for row in letters])
            pq.write_table(pa.table({"text": texts}), target, row_group_size=800)

        return [self._made(f"random-{seed}.parquet", partial(write, seed)) for seed in range(8)]

    def tokenizer(self, name: str) -> Path:
        """Ours learn 32,000 tokens from 100 MB, an equal part of each file."""

        def write(target: Path) -> None:
            from transformers import AutoTokenizer

            if (keys := TOKENIZERS[name]) is None:
                AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(target)
            else:
                corpus = {"path": self.parquet, "max_bytes": "100MB", "sample": "spread"}
                tokenloom.train(corpus=corpus, vocab_size=32_000, out=target, **keys)
            if not keys:
                ranks = self._work / f"{name}.tiktoken"
                tokenloom.export(tokenizer=target, format="tiktoken", out=ranks, overwrite=True)

        return self._made(name, write)

    def _made(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self._work / name
        if not path.exists():
            draft = self._work / "draft"
            draft.unlink(missing_ok=True)
            write(draft)
            draft.replace(path)
        return path


def _texts(file: Path) -> Iterator[str]:
    for batch in pq.ParquetFile(file).iter_batches(1000, columns=["text"]):
        yield from batch[0].to_pylist()
