"""Hold shards against their own readers, and the encoder against `tokenizers`, on a whole corpus.

Needs `pip install --no-deps megatron-core datatrove ai2-olmo-core`, and what those import.
"""

import argparse
import json
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pyarrow.parquet as pq
import zstandard
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tokenloom
from tokenloom.config.groups import choices

REAL = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"]
REAL += ["google-bert/bert-base-uncased", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]


def read_texts(files: list[Path]) -> list[str]:
    lines = (line for file in files for line in zstandard.open(file, "rt", encoding="utf-8"))
    return [json.loads(line)["text"] for line in lines]


def megatron(folder: Path, width: int) -> list[np.ndarray]:
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    shards = [IndexedDataset(str(file.with_suffix(""))) for file in sorted(folder.glob("*.idx"))]
    return [shard[row].copy() for shard in shards for row in range(len(shard))]


def datatrove(folder: Path, width: int) -> list[np.ndarray]:
    from datatrove.pipeline.tokens.merger import load_doc_ends
    from datatrove.utils.dataset import DatatroveFolderDataset

    documents = []
    for file in sorted(folder.glob("*.ds")):
        with file.with_suffix(".ds.index").open("rb") as index:
            ends = load_doc_ends(index)
        whole = DatatroveFolderDataset(str(folder), int(ends[-1]) - 1, file.name, token_size=width)
        documents += np.split(whole[0]["input_ids"].numpy(), ends[:-1])
    return documents


def npy(folder: Path, width: int) -> list[np.ndarray]:
    from olmo_core.data.utils import iter_document_indices, load_array_slice

    dtype = np.uint16 if width == 2 else np.uint32
    return [
        load_array_slice(file, start, end, dtype)
        for file in sorted(folder.glob("*.npy"))
        for start, end in iter_document_indices(file, use_array_if_local=False)
    ]


def parquet(folder: Path, width: int) -> list[np.ndarray]:
    loaded = datasets.load_dataset(str(folder), cache_dir=folder.with_name("cache"), split="train")
    return list(loaded.with_format("numpy")["input_ids"])


def check_readers(files: list[Path], work: Path) -> None:
    texts = read_texts(files)
    for name, width in ((REAL[0], 2), (REAL[-1], 4)):
        real = AutoTokenizer.from_pretrained(name)
        encodings = real.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        expected = [[*each.ids, real.eos_token_id] for each in encodings]
        for reader in (megatron, datatrove, npy, parquet):
            keys = {"format": reader.__name__, "shard_size": 300_000, "match_specials": True}
            out = work / f"{reader.__name__}-{width}"
            tokenloom.encode(tokenizer=real, corpus={"path": files}, out=out, **keys)
            same = [row.tolist() for row in reader(out, width)] == expected
            print(f"{reader.__name__}, {8 * width} bits: {len(texts):,} documents, same: {same}")


def check_ids(name: str, tokenizer: object, files: list[Path], work: Path) -> None:
    # The file as it is. A class of transformers may rebuild it, as it does SmolLM2's.
    if isinstance(tokenizer, str):
        backend = Tokenizer.from_pretrained(tokenizer)
    else:
        backend = Tokenizer.from_file(str(work / name / "tokenizer.json"))
    keys = {"eod": backend.id_to_token(0), "match_specials": True, "engine": "native"}
    out = work / "ids"
    tokenloom.encode(tokenizer=tokenizer, corpus={"path": files}, out=out, overwrite=True, **keys)
    rows = iter(pq.read_table(sorted(out.glob("*.parquet")))["input_ids"])
    differ = 0
    for file in files:
        for each in backend.encode_batch_fast(read_texts([file]), add_special_tokens=False):
            differ += not np.array_equal(next(rows).values.to_numpy()[:-1], each.ids)
    engine = json.loads((out / "manifest.json").read_bytes())["engine"]
    print(f"{name}: {engine} engine, {differ} documents differ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has corpus/train, corpus/test and parallel/dev")
    parser.add_argument("what", choices=["readers", "ids"])
    parser.add_argument("only", nargs="*", help="the tokenizers to check; all by default")
    options = parser.parse_args()
    test = sorted(options.data.glob("corpus/test/*.jsonl.zst"))
    whole = sorted(options.data.glob("corpus/*/*.jsonl.zst"))
    designs = {name: {"recipe": name} for name in choices("recipe")}
    designs |= {name: {"model": {"name": name}} for name in choices("model")}
    designs["parity_bpe"]["model"]["parallel"] = options.data / "parallel/dev"
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if options.what == "readers":
            return check_readers(test, work)
        corpus = {"path": [file for file in test if "code" not in file.name], "group_by": "file"}
        for name in options.only or [*REAL, *designs]:
            tokenizer: object = name
            if keys := designs.get(name):
                size = {} if name in ("byte", "char") else {"vocab_size": 16_000}
                tokenizer = tokenloom.train(corpus=corpus, out=work / name, **size, **keys)
            check_ids(name, tokenizer, whole, work)


if __name__ == "__main__":
    main()
