"""Time whole processes in alternating rounds, and print medians, ratios and peak memory."""

import argparse
import itertools
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from corpora import Corpora


@dataclass(frozen=True)
class Case:
    command: Callable[[], list[str]]
    against: str = "gpt2"
    """The case whose time this one's is divided by."""


def plan_cases(corpora: Corpora, peers: str, work: Path) -> dict[str, Case]:
    def ours(files: list[Path], *keys: str) -> list[str]:
        paths = ",".join(f"'{file}'" for file in files)
        fixed = [f"corpus.path=[{paths}]", "vocab_size=32000", f"out={work}/out", "overwrite=true"]
        return [sys.executable, "-m", "tokenloom", "train", *fixed, *keys]

    def peer(name: str, files: list[Path]) -> list[str]:
        return [peers, str(Path(__file__).with_name("peers.py")), name, "32000", *map(str, files)]

    whole, gpt2, bounded = corpora.parquet, "pre_tokenizer=gpt2", "memory=1GB"
    return {
        "gpt2": Case(lambda: ours(whole, gpt2)),
        "gigabpe": Case(lambda: peer("gigabpe", corpora.plain_text())),
        "default": Case(lambda: ours(whole)),
        "gigatoken": Case(lambda: peer("gigatoken", whole)),
        "jsonl.zst": Case(lambda: ours(corpora.jsonl(), gpt2)),
        "ffbpe": Case(lambda: peer("ffbpe", whole)),
        "quarter": Case(lambda: ours(corpora.quarter, gpt2), "quarter"),
        "tokenizers-quarter": Case(lambda: peer("tokenizers", corpora.quarter), "quarter"),
        "256000": Case(lambda: ours(whole, gpt2, "vocab_size=256000")),
        "one-file": Case(lambda: ours(corpora.one_file(), gpt2)),
        "nfc": Case(lambda: ours(whole, gpt2, "normalizer=nfc")),
        "1GB": Case(lambda: ours(whole, gpt2, bounded)),
        "1GB-ten-copies": Case(lambda: ours(corpora.ten_copies(), gpt2, bounded), "1GB"),
        "1GB-random-words": Case(lambda: ours(corpora.random_words(), gpt2, bounded), "1GB"),
    }


def measure(command: list[str], may_refuse: bool = False) -> tuple[float, int]:
    """Seconds, and the highest sum of resident memory over the process tree, seen every 50 ms."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        tree, looks = [process], itertools.count()
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                if next(looks) % 5 == 0:  # finding them takes time from what is being timed
                    tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            time.sleep(0.05)
        if process.returncode and not (may_refuse and process.returncode == 2):
            sys.exit(f"This failed: {' '.join(command)[:300]}")
    return time.perf_counter() - began, peak


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of Parquet files with a text column")
    parser.add_argument("cases", nargs="*", help="the cases to run; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, help="keep the corpus's other forms here, for next time"
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=math.inf,
        help="don't repeat a case that took more seconds",
    )
    parser.add_argument("--peers", required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        corpora = Corpora(options.corpus, work)
        cases = plan_cases(corpora, options.peers, work)
        if not corpora.parquet:
            parser.error(f"{options.corpus} holds no Parquet file")
        if set(options.cases) - set(cases):
            parser.error(f"the cases are {', '.join(cases)}")
        commands = {name: cases[name].command() for name in options.cases or cases}
        results = run_rounds(commands, options.rounds, options.patience)

    medians = {name: statistics.median(s for s, _ in runs) for name, runs in results.items()}
    print("| case | runs | median s | range s | ratio | to | peak MB |")
    print("| --- | ---: | ---: | ---: | ---: | --- | ---: |")
    for name, runs in results.items():
        seconds, peaks = zip(*runs, strict=True)
        against = cases[name].against if cases[name].against in medians else name
        print(
            f"| {name} | {len(runs)} | {medians[name]:.1f} | {min(seconds):.1f}–{max(seconds):.1f} "
            f"| {medians[name] / medians[against]:.2f} | {against} | {max(peaks) / 1e6:,.0f} |"
        )


def run_rounds(
    commands: dict[str, list[str]], rounds: int, patience: float
) -> dict[str, list[tuple[float, int]]]:
    for name in {"quarter", "gpt2", "default", "256000", "nfc"} & set(commands):
        measure(commands[name])  # compiles and caches the kernels that these need
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in commands}
    for number in range(1, rounds + 1):
        for name, command in commands.items():
            if results[name] and results[name][0][0] > patience:
                continue
            seconds, peak = measure(command)
            results[name].append((seconds, peak))
            print(f"round {number}: {name} {seconds:.1f} s, {peak / 1e6:,.0f} MB", file=sys.stderr)
    return results


if __name__ == "__main__":
    main()
