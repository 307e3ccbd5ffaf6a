"""Encode with one peer, into one file of 16-bit ids: `peer_encoders.py NAME FOLDER OUT FILE…`.

They write no end tokens, index or checksums, and don't wait for the disk.
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np


def batches(files: list[str]) -> Iterator[list[str]]:
    import pyarrow.parquet as pq

    for file in files:
        for batch in pq.ParquetFile(file).iter_batches(1000, columns=["text"]):
            yield batch[0].to_pylist()


def encode_gigatoken(tokenizer: str, files: list[str]) -> Iterator[np.ndarray]:
    import awkward
    import gigatoken

    encoder = gigatoken.Tokenizer(tokenizer)
    for file in files:
        encoded = encoder.encode_files(gigatoken.ParquetFileSource([file]))
        yield awkward.to_numpy(awkward.flatten(encoded))


def encode_fastokens(tokenizer: str, files: list[str]) -> Iterator[np.ndarray]:
    import fastokens

    encoder = fastokens.Tokenizer.from_file(tokenizer)
    for texts in batches(files):
        yield np.frombuffer(encoder.encode_batch_flat(texts)[0], np.uint32)


def encode_tiktoken(tokenizer: str, files: list[str]) -> Iterator[np.ndarray]:
    """From the files that `tokenloom export format=tiktoken` wrote beside the folder."""
    from concurrent.futures import ThreadPoolExecutor
    from functools import partial

    import tiktoken
    from tiktoken.load import load_tiktoken_bpe

    ranks = Path(tokenizer).parent.with_suffix(".tiktoken")
    [beside] = ranks.parent.glob(f"{ranks.stem}.*json")
    pattern = json.loads(beside.read_bytes())["pat_str"]
    encoder = tiktoken.Encoding(
        "peer", pat_str=pattern, mergeable_ranks=load_tiktoken_bpe(str(ranks)), special_tokens={}
    )
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for texts in batches(files):
            encode = partial(encoder.encode_to_numpy, disallowed_special=())
            yield np.concatenate(list(pool.map(encode, texts)))


def encode_tokenizers(tokenizer: str, files: list[str]) -> Iterator[np.ndarray]:
    from tokenizers import Tokenizer

    encoder = Tokenizer.from_file(tokenizer)
    for texts in batches(files):
        encodings = encoder.encode_batch_fast(texts, add_special_tokens=False)
        yield np.fromiter(chain.from_iterable(each.ids for each in encodings), np.uint32)


if __name__ == "__main__":
    name, folder, out, *files = sys.argv[1:]
    with Path(out).open("wb") as file:
        for ids in globals()[f"encode_{name}"](f"{folder}/tokenizer.json", files):
            file.write(ids.astype(np.uint16).data)
