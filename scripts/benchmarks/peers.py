"""Train one peer with GPT-2's split: `peers.py NAME VOCAB_SIZE FILE…`."""

import sys
import tempfile
from collections.abc import Iterator


def documents(files: list[str]) -> Iterator[str]:
    import pyarrow.parquet as pq

    for file in files:
        for batch in pq.ParquetFile(file).iter_batches(1000, columns=["text"]):
            yield from batch[0].to_pylist()


def train_gigabpe(size: int, files: list[str]) -> None:
    import gigabpe

    with tempfile.NamedTemporaryFile() as out:
        gigabpe.train_tokenizer(files, vocab_size=size, output=out.name, pretokenizer="bytelevel")


def train_gigatoken(size: int, files: list[str]) -> None:
    import gigatoken

    gigatoken.train_bpe(gigatoken.ParquetFileSource(files), size, [])


def train_ffbpe(size: int, files: list[str]) -> None:
    import ffbpe

    ffbpe.train_bpe(documents(files), vocab_size=size)


def train_tokenizers(size: int, files: list[str]) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(documents(files), trainer)


if __name__ == "__main__":
    name, size, *files = sys.argv[1:]
    globals()[f"train_{name}"](int(size), files)
