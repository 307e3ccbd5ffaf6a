"""The figures of docs/methods.md, at 32,000 tokens. Each run is a whole process, measured once.

`table` compares the methods, `english` is SuperBPE on English alone, `unigram` and `parity` race
SentencePiece and ParityBpeTrainer, and `context` is SaGe's own objective on held-out text.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zstandard
from compare import measure
from tokenizers import Tokenizer

import tokenloom
from tokenloom.trainers.native import skipgram

HERE = Path(__file__).resolve().parent
METHODS = [
    *("bpe", "unigram", "pathpiece", "superbpe", "parity_bpe", "sage"),
    *("wordpiece", "word", "char", "byte"),
]


def documents(folder: Path, groups: str = "*") -> list[str]:
    texts = []
    for path in sorted(folder.glob(f"{groups}.jsonl.zst")):
        with zstandard.open(path, "rt", encoding="utf-8") as lines:
            texts += [json.loads(line)["text"] for line in lines]
    return texts


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    def run(self, name: str, command: list[str]) -> tuple[float, int]:
        """Seconds and peak MB. A run that `work` already has is not repeated."""
        record = self.work / f"{name}.json"
        if not record.exists():
            seconds, peak = measure([sys.executable, *command])
            record.write_text(json.dumps([seconds, round(peak / 1e6)]))
            print(name, record.read_text(), file=sys.stderr)
        return tuple(json.loads(record.read_text()))

    def train(
        self, name: str, model: str, corpus: Path | None = None, *keys: str
    ) -> tuple[float, int]:
        given = [f"model={model}", f"corpus.path={corpus or self.data / 'corpus/train'}", *keys]
        given += [f"model.parallel={self.data}/parallel/dev"] * (model == "parity_bpe")
        given += ["corpus.group_by=file", f"out={self.work / name}", "overwrite=true"]
        return self.run(name, ["-m", "tokenloom", "train", *given])

    def ids(self, name: str, texts: list[str]) -> list[list[int]]:
        tokenizer = Tokenizer.from_file(str(self.work / name / "tokenizer.json"))
        return [each.ids for each in tokenizer.encode_batch_fast(texts)]

    def tokens(self, name: str, texts: list[str]) -> int:
        return sum(map(len, self.ids(name, texts)))

    def evaluate(self, names: list[str], **keys: object) -> dict:
        folders = [self.work / name for name in names]
        out = self.work / "evaluation"
        return tokenloom.evaluate(tokenizers=folders, out=out, overwrite=True, **keys).metrics


def runtimes() -> dict[str, str]:
    """From the table that scripts/compatibility wrote: those that give the same ids."""
    table = (HERE.parents[1] / "docs/compatibility.md").read_text().split("<!-- designs -->")[1]
    header, _, *rows = (line.split("|")[1:-1] for line in table.splitlines() if line[:1] == "|")
    names = [
        re.sub(r"(?<=tiktoken|lama.cpp|rmers.js) .*|(?<=\.\d\d)\..*", "", n.strip()) for n in header
    ]
    return {
        label.strip(" `").replace("default", "model=bpe").removeprefix("model="): ", ".join(
            name
            for name, cell in zip(names[1:], cells, strict=True)
            if cell.split()[0] not in ("same", "named") and not name.startswith("sentencepiece")
        )
        for label, *cells in rows
    }


def table(bench: Bench) -> None:
    costs = [bench.train(name, name) for name in METHODS]
    test = {"path": bench.data / "corpus/test", "group_by": "file"}
    metrics = bench.evaluate(METHODS, corpus=test, parallel=bench.data / "parallel/test")
    totals, missing = metrics["totals"], runtimes()
    print("| model | bytes per token | tokens | Gini | typos | s | MB | not the same ids in |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
    for name, total, fair, cost in zip(METHODS, totals, metrics["fairness"], costs, strict=True):
        print(
            f"| `{name}`{' †' * total['lossy']} | {total['bytes_per_token']:.3f} "
            f"| {total['tokens'] / totals[0]['tokens'] - 1:+.1%} | {fair['gini']:.3f} "
            f"| {total['typos_change']:+.1%} | {cost[0]:.0f} | {cost[1]:,} | {missing[name]} |"
        )


def english(bench: Bench) -> None:
    texts, tokens = documents(bench.data / "corpus/test", "en"), []
    for model in ("bpe", "superbpe"):
        seconds, peak = bench.train(f"en-{model}", model, bench.data / "corpus/train/en.jsonl.zst")
        tokens.append(bench.tokens(f"en-{model}", texts))
        print(f"{model}: {tokens[-1]:,} tokens, {seconds:.0f} s, {peak:,} MB")
    print(f"{tokens[1] / tokens[0] - 1:+.1%}")


def unigram(bench: Bench) -> None:
    import sentencepiece

    train, test = (
        [line for text in documents(bench.data / part) for line in text.splitlines() if line]
        for part in ("corpus/train", "corpus/test")
    )
    # Ours takes each line as a document of JSON Lines, and SentencePiece as plain text.
    (plain := bench.work / "lines.txt").write_text("".join(f"{line}\n" for line in train), "utf-8")
    rows = "".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in train)
    (records := bench.work / "lines.jsonl").write_text(rows, "utf-8")
    ours = bench.train("lines-unigram", "unigram", records, "corpus.holdout=0")
    theirs = bench.run(
        "sentencepiece", [str(HERE / "peers.py"), "sentencepiece", "32000", str(plain)]
    )
    peer = sentencepiece.SentencePieceProcessor(model_file=f"{plain}.model")
    for name, (seconds, peak), tokens in (
        ("tokenloom", ours, bench.tokens("lines-unigram", test)),
        (f"SentencePiece {sentencepiece.__version__}", theirs, sum(map(len, peer.encode(test)))),
    ):
        print(f"| {name} | {seconds:.1f} | {seconds / ours[0]:.1f} | {peak:,} | {tokens:,} |")


def parity(bench: Bench) -> None:
    names, costs = ["bpe", "parity_bpe"], [bench.train(m, m) for m in ("bpe", "parity_bpe")]
    for part in ("dev", "test"):
        for name, fair in zip(
            names,
            bench.evaluate(names, parallel=bench.data / "parallel" / part)["fairness"],
            strict=True,
        ):
            tokens = sum(language["tokens"] for language in fair["languages"])
            print(f"{name} on parallel/{part}: Gini {fair['gini']:.4f}, {tokens:,} tokens")
    for group in ("*", "en", "code"):
        before, after = (
            bench.tokens(n, documents(bench.data / "corpus/test", group)) for n in names
        )
        print(f"corpus/test/{group}: {after / before - 1:+.1%}")
    peer = bench.run("parity-peer", [str(HERE / "peers.py"), "parity", "32000", str(bench.data)])
    print(f"ours {costs[1]}, ParityBpeTrainer {peer}: {peer[0] / costs[1][0]:.1f} times the time")


def context(bench: Bench) -> None:
    """Each vocabulary gets new vectors from the same quarter of the training text."""
    train, test = documents(bench.data / "corpus/train")[::4], documents(bench.data / "corpus/test")
    train = [train[index] for index in np.random.default_rng(0).permutation(len(train))]
    size = len("".join(test).encode())
    for name in ("sage", "unigram", "bpe"):
        bench.train(name, name)
        vectors, ids = skipgram.new_vectors(32000), bench.ids(name, train)
        skipgram.train_epoch(
            vectors, np.concatenate(ids).astype(np.int32), np.cumsum([*map(len, ids)])
        )
        held = bench.ids(name, test)
        total = sum(skipgram.log_likelihood(vectors, np.array(each, np.int32)) for each in held)
        nats = -total / skipgram.UNIT
        print(f"| {name} | {nats / size:.3f} | {nats / sum(map(len, held)):.3f} |")


def run_parts(description: str | None, *functions: Callable[[Bench], None]) -> None:
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds corpus/{train,test} and parallel/{dev,test}")
    parser.add_argument("work", type=Path, help="keeps the tokenizers and their times")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        parts[name](Bench(options.data.resolve(), options.work.resolve()))


if __name__ == "__main__":
    run_parts(__doc__, table, english, unigram, parity, context)
