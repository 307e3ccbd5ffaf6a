"""Train one peer: `peers.py NAME VOCAB_SIZE FILE…`. The plain BPEs take GPT-2's split."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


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


def train_sentencepiece(size: int, files: list[str]) -> None:
    """A lossless Unigram with single digits, like ours."""
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        input=files,
        model_prefix=files[0],
        vocab_size=size,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=False,
        max_sentence_length=1 << 20,
        num_threads=len(os.sched_getaffinity(0)),
        minloglevel=2,
    )


def train_parity(size: int, folders: list[str]) -> None:
    """With our default split, on the groups that have parallel text."""
    from methods import documents as texts
    from tokenizers import models, trainers

    from tokenloom.tokenizer.pipeline import named_splits
    from tokenloom.tokenizer.steps import BYTE_LEVEL, word_splitter

    tokenizer = word_splitter([], [*named_splits("qwen35"), BYTE_LEVEL])
    tokenizer.model = models.BPE()
    files = sorted(Path(folders[0], "parallel/dev").glob("*.txt"))
    trainers.ParityBpeTrainer(num_merges=size - 256, show_progress=False).train_from_iterator(
        tokenizer,
        train_iterators=[texts(Path(folders[0], "corpus/train"), file.stem) for file in files],
        dev_iterators=[file.read_text("utf-8").splitlines() for file in files],
    )


if __name__ == "__main__":
    name, size, *files = sys.argv[1:]
    globals()[f"train_{name}"](int(size), files)
