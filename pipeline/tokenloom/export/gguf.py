"""A GGUF that holds a vocabulary. `gguf_weights.py` adds a model's tensors to one."""

import json
import shutil
import subprocess
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tokenloom.export.bpe import added_differences, require_no_nul
from tokenloom.export.format import Export, ExportFormat, Refusal
from tokenloom.export.gguf_models import RUNTIME, plan_model
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.formats.gguf_file import read_keys
from tokenloom.tokenizer.loading import LoadedTokenizer

MARK, VERSION = "tokenloom.format_version", 1
SIZE_MARK = "tokenloom.file_size"
"""Of a whole model. llama-quantize copies our keys, but what it writes has another size."""


@dataclass(frozen=True)
class GgufVocabulary:
    keys: dict[str, object]
    """Those under `tokenizer.`, by their whole names."""
    export: Export


def is_ours(target: Path) -> bool:
    """Our keys are among the first. It may be a large model, so only peek."""
    with target.open("rb") as file:
        head = file.read(256)
    if not head.startswith(b"GGUF") or MARK.encode() not in head:
        return False
    return not any(head[8:16]) or target.stat().st_size.to_bytes(8, "little") in head


def plan_vocabulary(source: LoadedTokenizer, files: Files | None) -> GgufVocabulary:
    from tokenloom.export import gguf_keys  # it imports Jinja

    spec, settings = source.spec, gguf_keys.read_settings(source, files)
    tokens = spec.tokens
    size = max(max(tokens, default=0) + 1, settings.rows)  # llama.cpp wants a token for every row
    model = plan_model(spec, size)
    require_no_nul(spec, RUNTIME)
    texts = [piece.text for piece in model.pieces]
    if len(set(texts)) < size:
        raise Refusal("Two tokens have the same text in a GGUF.", "Leave one of them out.")
    added = added_differences(source, RUNTIME, spec.added_tokens, longest_first=True)
    ids = {token.spelling: index for index, token in tokens.items()}
    specials, notes = gguf_keys.special_keys(source, settings, ids)

    types = [int(piece.type) for piece in model.pieces]
    keys = model.keys | {"tokens": texts, "token_type": types} | specials
    stored = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    stored |= {f"tokenizer.{key}": v for key, v in gguf_keys.template_keys(source).items()}
    shown = [f"{key}={v}" for key, v in keys.items() if not isinstance(v, list | bytes)]
    facts = [f"Under tokenizer.ggml: {', '.join(shown)}."]
    if size > len(tokens):
        facts.append(f"{size - len(tokens):,} unused tokens stand for ids or rows without one.")
    write = partial(write_keys, {MARK: VERSION, "llama.vocab_size": size} | stored)
    return GgufVocabulary(stored, Export(write, size, facts, model.differences + added, notes))


def add_keys(writer: Any, keys: Mapping[str, object]) -> None:
    add = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
        bytes: writer.add_array,
    }
    for key, value in keys.items():
        add[type(value)](key, value)


def require_read_back(keys: Mapping[str, object], target: Path) -> None:
    found = read_keys(target)
    for key, value in keys.items():
        if isinstance(value, bytes):
            value = list(value)
        elif key.endswith(".scores") and isinstance(value, list):
            value = array("f", value).tolist()
        if found.get(key) != value:
            raise RuntimeError(f"{key} doesn't read back as it was written.")


def run_llama_cpp(program: str, model: Path, *options: str, text: str = "") -> bytes | None:
    """What one of its programs prints. None if that isn't installed."""
    if not shutil.which(program):
        return None
    command = [program, "-m", str(model), *options]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        cause = next((line for line in said if "error" in line.lower()), said[-1])
        raise Refusal(f"{program} can't run it: {cause[:200]}", "Try a newer llama.cpp.")
    return done.stdout


def write_keys(keys: Mapping[str, object], target: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(target, "llama")
    add_keys(writer, keys)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
    require_read_back(keys, target)


def _encode(path: Path, text: str) -> list[int] | None:
    options = "--stdin", "--ids", "--no-escape", "--no-bos"
    printed = run_llama_cpp("llama-tokenize", path, *options, text=text)
    return None if printed is None else json.loads(printed)


GGUF = ExportFormat(
    "gguf",
    RUNTIME,
    lambda source, files: plan_vocabulary(source, files).export,
    is_ours,
    extra="gguf",
    encode=_encode,
)
