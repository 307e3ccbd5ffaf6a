"""Train the same small language model on the same text with each tokenizer, and print its bits per
byte on held-out text. Every model sees the same passages in the same batches, so one that needs
fewer tokens gets no more text and no longer context: it only computes less."""

import argparse
import math
import random
import re
import statistics
import sys
import time
from dataclasses import dataclass

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils.rnn import pad_sequence
from transformers import LlamaConfig, LlamaModel, get_cosine_schedule_with_warmup

from tokenloom import UserError
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import plan_shards
from tokenloom.tokenizer.loading import load_each

PASSAGE = re.compile(r"(?s).{1,512}(?=\s|\Z)|.{512}")
PASSAGES_A_BATCH, HEAD_ROWS, PADDING = 8, 128, -1


@dataclass(frozen=True)
class Run:
    bits_per_byte: float
    parameters: int
    tokens: int
    seconds: float


def passages(path: str, megabytes: float) -> list[str]:
    """A seeded sample, from at most 100 times as much text."""
    corpus = CorpusConfig(path=path, max_bytes=int(megabytes * 1e8))
    shards = plan_shards(corpus, None, splits_cleanly=lambda left, right: True)
    batches = (batch for shard in shards for batch in shard.batches(ReadTally()))
    found = [
        p for batch in batches for text in batch.texts.to_pylist() for p in PASSAGE.findall(text)
    ]
    random.Random(0).shuffle(found)
    chosen, size = [], 0
    while found and size < megabytes * 1e6:
        chosen.append(found.pop())
        size += len(chosen[-1].encode())
    return chosen


class TiedLlama(torch.nn.Module):
    def __init__(self, config: LlamaConfig) -> None:
        super().__init__()
        self.body = LlamaModel(config)

    def forward(self, batch: list[torch.Tensor]) -> torch.Tensor:
        """The nats of the passages. Each begins with a start token, which is not predicted."""
        ids = pad_sequence(batch, batch_first=True, padding_value=PADDING).to(self.body.device)
        hidden = self.body(ids[:, :-1].clamp(min=0), use_cache=False).last_hidden_state
        # The head is most of the work. It skips the padding, and takes rows that fit the cache.
        real = ids[:, 1:] != PADDING
        rows, targets = hidden[real].split(HEAD_ROWS), ids[:, 1:][real].split(HEAD_ROWS)
        losses = [
            cross_entropy(linear(part, self.body.embed_tokens.weight), target, reduction="sum")
            for part, target in zip(rows, targets, strict=True)
        ]
        return torch.stack(losses).sum()


def in_batches(rows: list[torch.Tensor]) -> list[list[torch.Tensor]]:
    return [rows[at : at + PASSAGES_A_BATCH] for at in range(0, len(rows), PASSAGES_A_BATCH)]


def probe(tokenizer, train: list[str], test: list[str], seed: int, options) -> Run:
    start = tokenizer.get_vocab_size()
    training, testing = (
        [
            torch.tensor([start, *e.ids])
            for e in tokenizer.encode_batch_fast(t, add_special_tokens=False)
        ]
        for t in (random.Random(seed).sample(train, len(train)), test)
    )
    began, accelerator = time.perf_counter(), Accelerator()
    set_seed(seed)
    config = LlamaConfig(
        vocab_size=start + 1,
        hidden_size=options.width,
        intermediate_size=3 * options.width,
        num_hidden_layers=options.layers,
        num_attention_heads=max(options.width // 32, 1),
    )
    model = TiedLlama(config)
    parameters = model.body.num_parameters()
    optimizer = torch.optim.AdamW(model.parameters(), options.rate, betas=(0.9, 0.95))
    batches, ranks = in_batches(training), accelerator.num_processes
    steps = len(batches) // ranks
    schedule = get_cosine_schedule_with_warmup(optimizer, steps // 20, steps)
    model, optimizer = accelerator.prepare(model, optimizer)
    for batch in batches[accelerator.process_index :: ranks][:steps]:
        accelerator.backward(model(batch) / (512 * PASSAGES_A_BATCH))
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    seconds = time.perf_counter() - began
    with torch.no_grad():
        total = sum(model.eval()(batch).item() for batch in in_batches(testing))
    bits = total / math.log(2) / len("".join(test).encode())
    return Run(bits, parameters, sum(len(row) - 1 for row in training), seconds)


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
    train = passages(options.train, options.megabytes)
    test = passages(options.test, options.megabytes / 10)
    tokenizers = [each.spec.backend() for each in load_each(options.tokenizers)]
    for name, tokenizer in zip(options.tokenizers, tokenizers, strict=True):
        ids = [each.ids for each in tokenizer.encode_batch_fast(test, add_special_tokens=False)]
        if tokenizer.decode_batch(ids, skip_special_tokens=False) != test:
            raise UserError(
                f"{name} loses some of the text, so its bits per byte would flatter it."
            )

    show = Accelerator().print
    show("| tokenizer | bits per byte | each seed | parameters | tokens | TFLOP | s a seed |")
    show("| --- | ---: | --- | ---: | ---: | ---: | ---: |")
    for name, tokenizer in zip(options.tokenizers, tokenizers, strict=True):
        runs = [probe(tokenizer, train, test, seed, options) for seed in range(options.seeds)]
        bits, run = [each.bits_per_byte for each in runs], runs[0]
        spread = f" ± {statistics.stdev(bits):.3f}" if len(bits) > 1 else ""
        seeds = ", ".join(f"{each:.3f}" for each in bits)
        show(
            f"| {name} | {statistics.mean(bits):.3f}{spread} | {seeds} "
            f"| {run.parameters:,} | {run.tokens:,} | {6 * run.parameters * run.tokens / 1e12:.2f} "
            f"| {statistics.mean(each.seconds for each in runs):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
