"""Train the same small language model on the same text with each tokenizer, and print its bits per
byte as a Markdown table. It is `tokenloom probe equal=text`."""

import argparse
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tokenloom


def main() -> None:
    parser = argparse.ArgumentParser("scripts/probe", description=__doc__)
    parser.add_argument("tokenizers", nargs="+", help="folders, tokenizer.json files or Hub ids")
    parser.add_argument("--train", required=True, help="a corpus, as corpus.path takes it")
    parser.add_argument("--test", required=True, help="other text, which no tokenizer has seen")
    parser.add_argument("--megabytes", type=float, default=1, help="to train on; a tenth is tested")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--rate", type=float, default=5e-3)
    options = parser.parse_args()
    budget = round(options.megabytes * 1e6)
    with TemporaryDirectory() as folder:
        totals = tokenloom.probe(
            tokenizers=options.tokenizers,
            corpus={"path": options.train, "max_bytes": 100 * budget},
            test_path=options.test,
            budget=budget,
            test_bytes=budget // 10,
            equal="text",
            seeds=options.seeds,
            hidden_size=options.width,
            layers=options.layers,
            learning_rate=options.rate,
            out=Path(folder, "probe"),
        ).metrics["totals"]
    if inexact := [total["tokenizer"] for total in totals if not total["exact"]]:
        raise tokenloom.UserError(
            f"{inexact[0]} loses some of the text, so its bits per byte would flatter it."
        )

    print("| tokenizer | bits per byte | each seed | parameters | tokens | TFLOP | s a seed |")
    print("| --- | ---: | --- | ---: | ---: | ---: | ---: |")
    for total in totals:
        bits = total["seeds"]
        spread = f" ± {statistics.stdev(bits):.3f}" if len(bits) > 1 else ""
        print(
            f"| {total['tokenizer']} | {total['bits_per_byte']:.3f}{spread} "
            f"| {', '.join(f'{each:.3f}' for each in bits)} | {total['parameters']:,} "
            f"| {total['trained_tokens']:,} | {total['flops'] / 1e12:.2f} "
            f"| {total['seconds']:.0f} |"
        )


if __name__ == "__main__":
    try:
        main()
    except tokenloom.UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
