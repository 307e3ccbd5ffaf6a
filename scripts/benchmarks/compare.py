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
from functools import partial
from pathlib import Path

import psutil
from corpora import TOKENIZERS, Corpora, corpus_key, text_bytes

# GPT-2's split with digits in pairs, which no named split has.
OWN_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}{1,2}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


@dataclass(frozen=True)
class Case:
    command: Callable[[], list[str]]
    against: str = "gpt2"
    """The case whose time this one's is divided by."""
    share: float = 1
    """How much text it reads, as a multiple of what that case does."""


def plan_encoding(corpora: Corpora, peers: str, work: Path) -> dict[str, Case]:
    def ours(name: str, files: list[Path], *keys: str) -> list[str]:
        fixed = [f"tokenizer={corpora.tokenizer(name)}", f"out={work}/shards", "overwrite=true"]
        return [sys.executable, "-m", "tokenloom", "encode", corpus_key(files), *fixed, *keys]

    def peer(encoder: str, name: str, files: list[Path]) -> list[str]:
        script = str(Path(__file__).with_name("peer_encoders.py"))
        folder = str(corpora.tokenizer(name))
        return [peers, script, encoder, folder, f"{work}/ids.bin", *map(str, files)]

    whole, one, raw = corpora.parquet, corpora.parquet[:1], "format=megatron"
    cases, share = {}, text_bytes(one) / text_bytes(whole)
    for name in TOKENIZERS:
        case = f"encode-{name}"
        cases[case] = Case(partial(ours, name, whole, raw), case)
        plain_bpe = name in ("gpt2", "default")
        for encoder in ("gigatoken", "fastokens") if plain_bpe else ():
            cases[f"{case}-{encoder}"] = Case(partial(peer, encoder, name, whole), case)
        for encoder in ("tiktoken", "tokenizers") if plain_bpe else ("tokenizers",):
            cases[f"{case}-{encoder}"] = Case(partial(peer, encoder, name, one), case, share)
    case = "encode-default"
    return cases | {
        "encode-parquet": Case(lambda: ours("default", whole), case),
        "encode-shuffled": Case(lambda: ours("default", whole, raw, "shuffle=0"), case),
        "encode-ten-copies": Case(lambda: ours("default", corpora.ten_copies(), raw), case, 10),
    }


def plan_cases(corpora: Corpora, peers: str, work: Path) -> dict[str, Case]:
    def ours(files: list[Path], *keys: str) -> list[str]:
        fixed = [corpus_key(files), "vocab_size=32000", f"out={work}/out", "overwrite=true"]
        return [sys.executable, "-m", "tokenloom", "train", *fixed, *keys]

    def peer(name: str, files: list[Path]) -> list[str]:
        return [peers, str(Path(__file__).with_name("peers.py")), name, "32000", *map(str, files)]

    whole, gpt2, bounded = corpora.parquet, "pre_tokenizer=gpt2", "memory=1GB"
    return {
        "gpt2": Case(lambda: ours(whole, gpt2)),
        "gigabpe": Case(lambda: peer("gigabpe", corpora.plain_text())),
        "default": Case(lambda: ours(whole)),
        "own-pattern": Case(lambda: ours(whole, f"pre_tokenizer.pattern={OWN_PATTERN}")),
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
    parser.add_argument(
        "cases", nargs="*", help="the cases to run; all by default, and encode for its own"
    )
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
        if not corpora.parquet:
            parser.error(f"{options.corpus} holds no Parquet file")
        encoding = plan_encoding(corpora, options.peers, work)
        cases = plan_cases(corpora, options.peers, work) | encoding
        options.cases = [
            n for case in options.cases for n in (encoding if case == "encode" else [case])
        ]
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
        share = 1 if against == name else cases[name].share
        ratio = medians[name] / share / medians[against]
        print(
            f"| {name} | {len(runs)} | {medians[name]:.1f} | {min(seconds):.1f}–{max(seconds):.1f} "
            f"| {ratio:.2f} | {against} | {max(peaks) / 1e6:,.0f} |"
        )


def run_rounds(
    commands: dict[str, list[str]], rounds: int, patience: float
) -> dict[str, list[tuple[float, int]]]:
    first = {"quarter", "gpt2", "default", "256000", "nfc", "own-pattern"}
    for name in (first | {f"encode-{name}" for name in TOKENIZERS}) & set(commands):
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
