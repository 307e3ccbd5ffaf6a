"""A whole model as a GGUF: our vocabulary, and tensors by the `gguf` tables or the converter."""

import math
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import gguf
import numpy as np

from tokenloom.errors import UserError
from tokenloom.export import gguf as vocabulary
from tokenloom.export.format import Export, Refusal
from tokenloom.export.gguf_architectures import USE_THE_CONVERTER, Architecture, plan_architecture
from tokenloom.pretrained.config import read_model_config
from tokenloom.pretrained.tensors import (
    StoredTensor,
    embeddings_of,
    read_rows,
    read_stored_rows,
    stored_tensors,
    weight_files,
)
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer

_SCRIPT = "convert_hf_to_gguf.py"
# Buffers that old checkpoints saved, and the heads that BERT has only for its pretraining.
_NOT_RUN = re.compile(r"\.(inv_freq|position_ids)$|^(pooler|cls)\.")
# llama.cpp adds these to 32-bit numbers.
_ALWAYS_32_BITS = ("position_embd", "token_types")
_FILE_TYPES = {"F32": 0, "F16": 1, "BF16": 32}


def plan_whole_model(source: LoadedTokenizer, files: Files | None, converter: str | None) -> Export:
    if not files or not (config := read_model_config(files)):
        raise UserError(
            "weights=true needs a model, with its config.json and its weights.\n"
            "Give the model's folder or id as tokenizer, or leave weights out."
        )
    planned = vocabulary.plan_vocabulary(source, files)
    keys = planned.keys
    if "type_vocab_size" in config:
        keys = keys | {"tokenizer.ggml.token_type_count": config["type_vocab_size"]}
    if converter:
        write = partial(_convert, _script_in(converter), files, keys)
        fact = "The weights were converted by llama.cpp's converter."
    else:
        architecture = plan_architecture(config, files)
        tensors = _named_tensors(architecture, files, tied=config.get("tie_word_embeddings"))
        write = partial(_write, architecture, tensors, keys)
        weights = sum(math.prod(tensor.shape) for tensor in tensors.values())
        fact = f"With {weights:,} weights of a {architecture.name} model."
    rows = [tensor.shape[0] for tensor in embeddings_of(files).values()]
    if rows and rows[0] != planned.export.size:
        raise Refusal(
            f"The model has {rows[0]:,} rows for {planned.export.size:,} tokens.",
            "Mend the folder; tokenloom check shows how.",
        )
    return replace(planned.export, write=write, facts=[fact, *planned.export.facts])


def _named_tensors(
    architecture: Architecture, files: Files, *, tied: bool | None
) -> dict[str, StoredTensor]:
    """By their names in a GGUF."""
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture.name)
    table = gguf.get_tensor_name_map(number, architecture.keys["block_count"])
    named = {}
    for stored, tensor in stored_tensors(files).items():
        name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", stored))
        name = name.removeprefix("bert.")
        if _NOT_RUN.search(name) or (tied and name == "lm_head.weight"):
            continue
        found = (table.get_name(each, (".weight", ".bias")) for each in (name, f"model.{name}"))
        theirs = next(filter(None, found), None)
        if not theirs or theirs.startswith("cls") or tensor.dtype not in _FILE_TYPES:
            raise Refusal(f"tokenloom has no place for the tensor {stored}.", USE_THE_CONVERTER)
        named[theirs] = tensor
    return named


def _write(
    architecture: Architecture,
    tensors: Mapping[str, StoredTensor],
    keys: Mapping[str, object],
    target: Path,
) -> None:
    """One tensor is in memory at a time. Matrices keep their type, and so every bit."""
    writer, made = gguf.GGUFWriter(target, architecture.name), architecture.made_tensors
    vocabulary.add_keys(writer, {vocabulary.MARK: vocabulary.VERSION})
    writer.add_uint64(vocabulary.SIZE_MARK, 0)
    writer.add_file_type(_FILE_TYPES[tensors["token_embd.weight"].dtype])
    own = {**architecture.keys, "vocab_size": tensors["token_embd.weight"].shape[0]}
    vocabulary.add_keys(writer, {f"{architecture.name}.{key}": v for key, v in own.items()})
    vocabulary.add_keys(writer, keys)

    widened = {n for n, t in tensors.items() if len(t.shape) == 1 or n.startswith(_ALWAYS_32_BITS)}
    for name, tensor in tensors.items():
        kind = gguf.GGMLQuantizationType["F32" if name in widened else tensor.dtype]
        size = math.prod(tensor.shape) * 4 if name in widened else tensor.size
        writer.add_tensor_info(name, tensor.shape, np.dtype("f4"), size, raw_dtype=kind)
    for name, values in made.items():
        writer.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            values = read_rows(tensor) if name in widened else read_stored_rows(tensor)
            if heads := architecture.interleaved_heads.get(name.split(".")[-2]):
                order = np.arange(len(values)).reshape(heads, 2, -1).transpose(0, 2, 1)
                values = values[order.ravel()]
            writer.write_tensor_data(values)
        for values in made.values():
            writer.write_tensor_data(values)
    finally:
        writer.close()
    _finish(keys, target)

    once = "-p", "a", "-c", "64", "--no-warmup", "-ngl", "0"
    if architecture.embeds:
        vocabulary.run_llama_cpp("llama-embedding", target, *once)
    else:
        vocabulary.run_llama_cpp("llama-completion", target, *once, "-n", "1", "-no-cnv")


def _script_in(converter: str) -> Path:
    path = Path(converter).expanduser()
    if not (script := path / _SCRIPT if path.is_dir() else path).is_file():
        raise UserError(f"converter={converter} has no {_SCRIPT}. Give a checkout of llama.cpp.")
    return script.resolve()


def _convert(script: Path, files: Files, keys: Mapping[str, object], target: Path) -> None:
    """It runs in a process of its own, since it brings its own version of `gguf`."""
    for name in ("modules.json", "1_Pooling/config.json", *weight_files(files)):
        files.fetch(name)
    config = files.fetch("config.json")
    assert config
    alone = target.with_name(f"vocabulary-{target.name}")
    vocabulary.write_keys(keys, alone)
    driver = Path(__file__).with_name("run_converter.py")
    marks = vocabulary.MARK, str(vocabulary.VERSION), vocabulary.SIZE_MARK
    arguments = script, alone, *marks, config.parent, "--outfile", target
    done = subprocess.run([sys.executable, "-P", driver, *arguments], capture_output=True)
    alone.unlink()
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        raise Refusal(
            f"llama.cpp's converter failed: {said[-1][:300]}",
            "Update that checkout, and install its requirements.txt beside tokenloom.",
        )
    _finish(keys, target)


def _finish(keys: Mapping[str, object], target: Path) -> None:
    """Enter the file's size, which is known only now, and read the vocabulary back."""
    with target.open("r+b") as file:
        mark = vocabulary.SIZE_MARK.encode()
        file.seek(file.read(256).index(mark) + len(mark) + 4)  # past the value's type
        file.write(target.stat().st_size.to_bytes(8, "little"))
    vocabulary.require_read_back(keys, target)
