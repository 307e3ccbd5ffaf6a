"""Extend a generated, sharded model, and print the peak memory of the whole process tree."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from compare import measure
from safetensors import safe_open
from safetensors.torch import save_file
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

SHARD_BYTES = 2e9  # each is larger than the bound, so holding one whole would show
BOUND = 1.5e9


def generate(folder: Path, size: float, hidden: int) -> int:
    """An untied bfloat16 Llama of at least `size` bytes, with SmolLM2's tokenizer."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    tokenizer.save_pretrained(folder)
    total, layers = 0, 0
    while total < size:
        layers += 1
        config = LlamaConfig(
            architectures=["LlamaForCausalLM"],
            vocab_size=len(tokenizer),
            hidden_size=hidden,
            intermediate_size=3 * hidden,
            num_hidden_layers=layers,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            dtype="bfloat16",
        )
        with torch.device("meta"):
            state = LlamaForCausalLM(config).state_dict()
        total = sum(2 * tensor.numel() for tensor in state.values())
    config.save_pretrained(folder)
    weight_map, written = {}, 0
    for name, tensor in state.items():
        weight_map[name] = f"model-{int(written // SHARD_BYTES) + 1:05}.safetensors"
        written += 2 * tensor.numel()
    for file in set(weight_map.values()):
        names = [name for name in state if weight_map[name] == file]
        shard = {name: noise(state[name].shape) for name in names}
        save_file(shard, folder / file, {"format": "pt"})
    index = {"metadata": {"total_size": total}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return total


def noise(shape: torch.Size) -> torch.Tensor:
    """A random stretch, repeated: drawing two billion numbers would take longer than the run."""
    stretch = (torch.randn(1_000_003) * 0.02).bfloat16()
    return stretch.repeat(shape.numel() // len(stretch) + 1)[: shape.numel()].reshape(shape)


def check(base: Path, out: Path, new_tokens: int) -> None:
    for file in base.glob("*.safetensors"):
        with safe_open(file, "pt") as before, safe_open(out / file.name, "pt") as after:
            for name in before.keys():  # noqa: SIM118 (it is not iterable)
                old, new = before.get_tensor(name), after.get_tensor(name)
                more = new_tokens if "embed_tokens" in name or "lm_head" in name else 0
                if len(new) != len(old) + more or not torch.equal(new[: len(old)], old):
                    sys.exit(f"{name} is not the base's with {more} more rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file or folder to learn the new tokens from")
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--hidden-size", type=int, default=4096)
    parser.add_argument("--new-tokens", type=int, default=4000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        base, out = Path(scratch, "base"), Path(scratch, "out")
        size = generate(base, options.gigabytes * 1e9, options.hidden_size)
        keys = [f"base={base}", f"corpus.path={options.corpus}", f"new_tokens={options.new_tokens}"]
        seconds, peak = measure(
            [sys.executable, "-m", "tokenloom", "extend", *keys, "measure=false", f"out={out}"]
        )
        check(base, out, options.new_tokens)
        shards = len(list(out.glob("*.safetensors")))
    print(f"{size / 1e9:.2f} GB in {shards} shards: {seconds:.0f} s, peak {peak / 1e6:,.0f} MB")
    sys.exit(peak >= BOUND)


if __name__ == "__main__":
    main()
