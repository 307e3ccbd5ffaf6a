"""Extend and prune real models, and compare each result with its base. Exits 1 on a difference."""

import argparse
import io
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
import zstandard
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tokenloom

MODELS = {
    "EleutherAI/pythia-70m": "AutoModelForCausalLM",
    "HuggingFaceTB/SmolLM2-135M": "AutoModelForCausalLM",
    "openai-community/gpt2": "AutoModelForCausalLM",
    "google-bert/bert-base-uncased": "AutoModelForMaskedLM",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "FacebookAI/xlm-roberta-base": "AutoModelForMaskedLM",
}
# The same rows, in a matrix of another height, are multiplied in another order.
TOLERANCE = 1e-5


def documents(file: Path, count: int) -> list[str]:
    with io.TextIOWrapper(zstandard.open(file), encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in itertools.islice(lines, count)]


def load(name: str, kind: str) -> Any:
    loader = getattr(transformers, kind)
    model, report = loader.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"]:
        sys.exit(f"{name} lacks {report['missing_keys']}")
    return model


@torch.no_grad()
def logits(model: Any, ids: list[int]) -> torch.Tensor:
    inputs = {"input_ids": torch.tensor([ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([[model.config.decoder_start_token_id, *ids]])
    return model(**inputs).logits[0]


def compare(name: str, out: Path, texts: list[str]) -> tuple[list[str], bool]:
    """A row of the table, and whether all is well."""
    old = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    new = Tokenizer.from_file(str(out / "tokenizer.json"))
    auto = transformers.AutoTokenizer.from_pretrained(out)
    differing = sum(auto(text)["input_ids"] != new.encode(text).ids for text in texts)

    before, after = load(name, MODELS[name]), load(str(out), MODELS[name])
    old_ids, new_ids = old.get_vocab(), new.get_vocab()
    surviving = sorted(old_ids.keys() & new_ids.keys())
    old_columns, new_columns = ([ids[token] for token in surviving] for ids in (old_ids, new_ids))
    encoded = [(old.encode(text[:80]), new.encode(text[:80])) for text in texts]
    unchanged = [(was.ids, now.ids) for was, now in encoded if was.tokens == now.tokens][:8]
    worst = 0.0
    for was, now in unchanged:
        expected, found = logits(before, was)[:, old_columns], logits(after, now)[:, new_columns]
        worst = max(worst, float((expected - found).abs().max() / expected.abs().max()))

    highest = sorted(new_ids.values())[-32:]  # after an extension these are new
    runs = bool(logits(after, highest).isfinite().all())
    row = [
        f"{before.config.vocab_size:,} → {after.config.vocab_size:,}",
        f"{differing} of {len(texts)}",
        f"{worst:.0e} on {len(unchanged)}",
        "yes" if runs else "NO",
    ]
    return row, runs and not differing and bool(unchanged) and worst < TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="has train/ and test/, of LANG.jsonl.zst")
    parser.add_argument("models", nargs="*", default=list(MODELS), help="all six by default")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    train, test = options.corpus / "train", options.corpus / "test"
    languages = ("en", "de", "ru", "zh", "code")
    texts = [text for each in languages for text in documents(test / f"{each}.jsonl.zst", 40)]
    runs = {
        "extend": (documents(train / "de.jsonl.zst", 500), {"new_tokens": 1000}),
        "prune": (documents(train / "en.jsonl.zst", 500), {"vocab_size": 20_000}),
    }
    print("| model | command | rows | AutoTokenizer differs | logits differ by | forward pass |")
    print("| --- | --- | --- | --- | --- | --- |")
    sound = True
    for name, (command, (data, keys)) in itertools.product(options.models, runs.items()):
        with tempfile.TemporaryDirectory() as scratch:
            result = getattr(tokenloom, command)(data, base=name, out=f"{scratch}/out", **keys)
            row, good = compare(name, Path(result.path), texts)
        print("|", " | ".join([name, command, *row]), "|", flush=True)
        sound &= good
    sys.exit(not sound)


if __name__ == "__main__":
    main()
