"""Give SmolLM2-135M 4,000 tokens with `extend` and with bpe-continue; compare tokens and time.

Exits 1 if `extend` needs over 0.5 % more tokens, makes an unreachable one, or is slower.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
import zstandard
from compare import measure, run_rounds
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from tokenloom.tokenizer.reachable import unreachable_ids

BASE, OLD_TOKENS, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M", 49_152, 4000
PEER_PACKAGES = ["bpe-continue==0.1.0", "tokenizers==0.23.3"]
PEER = """
import json, sys
from bpe_continue import continue_training
base, size, out, *files = sys.argv[1:]
if files[0].endswith(".jsonl"):
    corpus = {"texts": [json.loads(line)["text"] for line in open(files[0], encoding="utf-8")]}
else:
    corpus = {"files": files}
continue_training(base, vocab_size=int(size), show_progress=False, **corpus).save(out)
"""
# The base has no token for a byte of these, and bpe-continue stops at the first.
UNSPELLABLE = re.compile("[\x04\x06\x13\x14\x16\x1d\U00040000-\U000bffff]")
FILES = 8


class Contest:
    def __init__(self, work: Path) -> None:
        self.work, self.base = work, Path(snapshot_download(BASE, allow_patterns=["*.json"]))
        self.our_file, self.peer_file = work / "ours/tokenizer.json", work / "peer.json"
        self._python = work / "venv/bin/python"
        if not self._python.exists():
            subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        subprocess.run([self._python, "-m", "pip", "install", "-q", *PEER_PACKAGES], check=True)

    def ours(self, files: list[Path], *keys: str) -> list[str]:
        paths = ",".join(f"'{file}'" for file in files)
        fixed = [f"corpus.path=[{paths}]", f"new_tokens={NEW_TOKENS}", "overwrite=true"]
        command = [sys.executable, "-m", "tokenloom", "extend", f"base={BASE}"]
        return [*command, f"out={self.our_file.parent}", *fixed, *keys]

    def peer(self, files: list[Path]) -> list[str]:
        arguments = [self.base / "tokenizer.json", OLD_TOKENS + NEW_TOKENS, self.peer_file, *files]
        return [str(each) for each in (self._python, "-c", PEER, *arguments)]


def documents(file: Path) -> list[str]:
    with zstandard.open(file, "rt", encoding="utf-8") as lines:
        return [UNSPELLABLE.sub("", json.loads(line)["text"]) for line in lines]


def compare_tokens(contest: Contest, data: Path) -> bool:
    print("| text | base | bpe-continue | extend | ratio | unreachable |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    holds = True
    for language in ("ru", "zh"):
        train, test = (
            documents(data / f"corpus/{part}/{language}.jsonl.zst") for part in ("train", "test")
        )
        file = contest.work / f"{language}.jsonl"
        file.write_text("".join(json.dumps({"text": text}) + "\n" for text in train))
        measure(contest.peer([file]))
        measure(contest.ours([file], "weights=false"))
        base, peer, ours = (
            sum(map(len, Tokenizer.from_file(str(each)).encode_batch_fast(test)))
            for each in (contest.base / "tokenizer.json", contest.peer_file, contest.our_file)
        )
        spec = json.loads(contest.our_file.read_bytes())
        lost = sum(index >= OLD_TOKENS for index in unreachable_ids(spec))
        print(f"| {language} | {base:,} | {peer:,} | {ours:,} | {ours / peer:.4f} | {lost} |")
        holds &= ours <= 1.005 * peer and not lost
    return holds


def plain_text(corpus: Path, megabytes: float, work: Path) -> list[Path]:
    """Text files, which are all that bpe-continue reads."""

    def texts() -> Iterator[str]:
        for shard in sorted(corpus.glob("*.parquet")):
            for batch in pq.ParquetFile(shard).iter_batches(1000, columns=["text"]):
                yield from batch[0].to_pylist()

    files, source = [work / f"text-{index}.txt" for index in range(FILES)], texts()
    for path in files:
        with path.open("wb") as file:
            while file.tell() < megabytes * 1e6 / FILES:
                if (text := next(source, None)) is None:
                    sys.exit(f"{corpus} holds less than {megabytes} MB of text.")
                file.write(UNSPELLABLE.sub("", text).encode() + b"\n")
    return files


def compare_time(contest: Contest, files: list[Path], rounds: int) -> bool:
    commands = {
        "bpe-continue": contest.peer(files),
        "extend weights=false": contest.ours(files, "weights=false"),
        "extend measure=false": contest.ours(files, "measure=false"),
    }
    measure(
        commands["extend measure=false"]
    )  # downloads the weights, and compiles and caches the kernels
    results = run_rounds(commands, rounds, patience=120)
    medians = {name: statistics.median(s for s, _ in runs) for name, runs in results.items()}
    print("\n| command | median s | ratio | peak MB |\n| --- | ---: | ---: | ---: |")
    for name, runs in results.items():
        ratio, peak = medians[name] / medians["bpe-continue"], max(peak for _, peak in runs)
        print(f"| {name} | {medians[name]:.1f} | {ratio:.2f} | {peak / 1e6:,.0f} |")
    return medians["extend weights=false"] <= medians["bpe-continue"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="for tokens: has corpus/{train,test}/ru.jsonl.zst"
    )
    parser.add_argument("--corpus", type=Path, help="for time: Parquet files with a text column")
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keep the peer's environment here")
    options = parser.parse_args()
    if not (options.data or options.corpus):
        parser.error("give --data, --corpus or both")
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        contest, holds = Contest(work), True
        if options.data:
            holds &= compare_tokens(contest, options.data)
        if options.corpus:
            files = plain_text(options.corpus, options.megabytes, work)
            holds &= compare_time(contest, files, options.rounds)
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
