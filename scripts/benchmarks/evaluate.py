"""Time `evaluate` beside bare `encode_batch_fast`, and see its memory on ten times the text."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from compare import measure

# It gets its text ready in memory, and times the calls alone: no start-up, reading or ids.
_BARE = """
import sys, time
import pyarrow.parquet as pq
from tokenizers import Tokenizer
tokenizer, seconds = Tokenizer.from_file(sys.argv[1]), 0
tokenizer.no_truncation(), tokenizer.no_padding()
for batch in pq.ParquetFile(sys.argv[2]).iter_batches(1000):
    texts = batch[0].to_pylist()
    began = time.perf_counter()
    tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    seconds += time.perf_counter() - began
open(sys.argv[3], "w").write(str(seconds))
"""


def write_corpus(source: Path, target: Path, size: int) -> int:
    """An equal part from the start of each Parquet file. Returns the bytes of text."""
    files, written = sorted(source.glob("*.parquet")), 0
    if not files:
        sys.exit(f"{source} holds no Parquet file")
    schema = pq.read_table(files[0], columns=["text"]).schema
    with pq.ParquetWriter(target, schema) as writer:
        for file in files:
            table = pq.read_table(file, columns=["text"])
            filled = pc.cumulative_sum(pc.binary_length(table["text"])).to_numpy()
            rows = min(int(filled.searchsorted(size / len(files))) + 1, len(table))
            writer.write_table(table.slice(0, rows), row_group_size=1000)
            written += int(filled[rows - 1])
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of Parquet files with a text column")
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a folder or Hub id")
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=10, help="for the memory run; 0 skips it")
    options = parser.parse_args()
    from tokenloom.tokenizer.files import Files

    file = Files(options.tokenizer).fetch("tokenizer.json")
    with tempfile.TemporaryDirectory() as scratch:
        text, timing, many = (Path(scratch, name) for name in ("text.parquet", "timing", "many"))
        size = write_corpus(options.corpus, text, int(options.megabytes * 1e6))

        def evaluate(corpus: Path) -> tuple[float, int]:
            keys = [f"tokenizers=[{options.tokenizer}]", f"corpus.path={corpus}", "overwrite=true"]
            command = [sys.executable, "-m", "tokenloom", "evaluate", *keys, f"out={scratch}/out"]
            return measure(command)

        def bare() -> tuple[float, int]:
            _, peak = measure([sys.executable, "-c", _BARE, str(file), str(text), str(timing)])
            return float(timing.read_text()), peak

        runs = [(bare(), evaluate(text)) for _ in range(options.rounds)]
        cases = {
            "`encode_batch_fast`, the calls alone": (size, [run[0] for run in runs]),
            "`evaluate`, the whole process": (size, [run[1] for run in runs]),
        }
        if options.copies:
            many.mkdir()
            for copy in range(options.copies):
                (many / f"{copy}.parquet").hardlink_to(text)
            cases[f"`evaluate`, {options.copies} copies"] = options.copies * size, [evaluate(many)]

    per_byte = statistics.median(run[0][0] for run in runs) / size
    print("| case | text MB | runs | median s | ratio for each byte | peak MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, (read, results) in cases.items():
        seconds, peak = statistics.median(s for s, _ in results), max(p for _, p in results)
        print(
            f"| {name} | {read / 1e6:,.0f} | {len(results)} | {seconds:.1f} "
            f"| {seconds / read / per_byte:.2f} | {peak / 1e6:,.0f} |"
        )


if __name__ == "__main__":
    main()
