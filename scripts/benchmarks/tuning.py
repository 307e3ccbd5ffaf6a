"""Give SmolLM2-135M 500 Cyrillic tokens, tune them, and print the table of docs/tuning.md.

The folders are measured by plain transformers in float32, on text that `extend` never saw.
Exits 1 unless tuning closes half of the gap on Russian and costs English under 0.2 %.
"""

import argparse
import json
import math
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import zstandard
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM
from transformers.utils import cached_file, logging

import tokenloom

BASE = "HuggingFaceTB/SmolLM2-135M"
PASSAGE_CHARS = 800


def passages(file: Path, count: int) -> list[str]:
    with zstandard.open(file, "rt", encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    every = [
        text[end - PASSAGE_CHARS : end]
        for text in texts
        for end in range(PASSAGE_CHARS, len(text), PASSAGE_CHARS)
    ]
    return random.Random(0).sample(every, count)


def bits_per_byte(model: Any, tokenizer: Tokenizer, texts: list[str]) -> float:
    nats = 0.0
    for encoded in tokenizer.encode_batch(texts):
        ids = torch.tensor([[model.config.bos_token_id, *encoded.ids]])
        nats += model(ids, labels=ids).loss.item() * len(encoded.ids)
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)


@torch.no_grad()
def measure(name: str, samples: list[list[str]], randomized: list[int]) -> list[float]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if randomized:
        rows = model.get_input_embeddings().weight  # the head is tied to them
        spread, mean = torch.std_mean(rows[: min(randomized)], dim=0)
        noise = torch.randn(rows[randomized].shape, generator=torch.Generator().manual_seed(0))
        rows[randomized] = mean + spread * noise
    tokenizer = Tokenizer.from_file(cached_file(name, "tokenizer.json"))
    return [bits_per_byte(model, tokenizer, texts) for texts in samples]


def extend(corpus: Path, out: Path, **keys: Any) -> dict[str, Any]:
    text = {"path": str(corpus / "train/ru.jsonl.zst")}
    if not out.exists():
        keys |= {"new_tokens": 500, "scripts": ["Cyrillic"]}
        tokenloom.extend(base=BASE, corpus=text, out=out, **keys)
    return json.loads((out / "manifest.json").read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="has train/ and test/, with LANG.jsonl.zst")
    parser.add_argument("--minutes", type=float, default=7.5)
    parser.add_argument("--passages", type=int, default=30, help="to measure, of each language")
    parser.add_argument("--work", type=Path, help="keep the folders here, and use those that are")
    options = parser.parse_args()
    logging.disable_progress_bar()
    samples = [
        passages(options.corpus / f"test/{language}.jsonl.zst", options.passages)
        for language in ("ru", "en")
    ]
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or scratch
        mean, tuned = Path(work, "mean"), Path(work, "tuned")
        new_ids = extend(options.corpus, mean)["new_ids"]
        run = extend(options.corpus, tuned, tune={"minutes": options.minutes})["tuning"]
        table = {
            "base": measure(BASE, samples, []),
            "random": measure(str(mean), samples, new_ids),
            "mean": measure(str(mean), samples, []),
            "tuned": measure(str(tuned), samples, []),
        }

    (base_ru, base_en), mean_ru = table["base"], table["mean"][0]
    closed = {rows: (mean_ru - ru) / (mean_ru - base_ru) for rows, (ru, _) in table.items()}
    worse = {rows: en / base_en - 1 for rows, (_, en) in table.items()}
    print("| rows | steps | Russian | gap closed | English | against the base |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for rows, (ru, en) in table.items():
        steps = run["steps"] if rows == "tuned" else 0
        cells = f"{ru:.3f} | {closed[rows]:.0%} | {en:.4f} | {worse[rows]:+.3%}"
        print(f"| {rows} | {steps:,} | {cells.replace('%', ' %')} |")
    print(f"\n{run['tokens']:,} tokens in {run['seconds']:.0f} s on {run['device']}")
    return int(not (closed["tuned"] >= 0.5 and worse["tuned"] < 0.002))


if __name__ == "__main__":
    sys.exit(main())
