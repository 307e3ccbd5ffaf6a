"""A GGUF that holds a vocabulary and no tensors."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tokenloom.export.bpe import added_exceptions, require_plain_bpe
from tokenloom.export.format import Export, ExportFormat, Refusal, quoted
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.spec import Token

RUNTIME = "llama.cpp"
_MARK, _VERSION = "tokenloom.format_version", 1
_TYPES = {"piece": 1, "unknown": 2, "special": 3, "added": 4, "unused": 5, "fallback": 6}


def is_ours(target: Path) -> bool:
    """Look for no tensors, and our key among the first. It may be a whole model, so only peek."""
    with target.open("rb") as file:
        head = file.read(128)
    return head.startswith(b"GGUF") and not any(head[8:16]) and _MARK.encode() in head


def plan_gguf(source: LoadedTokenizer, files: Files | None) -> Export:
    from tokenloom.export import gguf_keys  # it imports Jinja

    spec, settings = source.spec, gguf_keys.read_settings(files)
    require_plain_bpe(spec.model, RUNTIME)
    tokens = spec.tokens
    size = max(max(tokens, default=0) + 1, settings.rows)  # llama.cpp wants a token for every row
    model = gguf_keys.byte_model(spec) if spec.maps_bytes else gguf_keys.character_model(spec, size)
    exceptions = model.exceptions + added_exceptions(source, RUNTIME, longest_first=True)
    ids = {token.spelling: index for index, token in tokens.items()}
    specials, notes = gguf_keys.special_keys(source, settings, ids)

    keys = model.keys | _token_keys(tokens, size, spec.model.unknown_id) | specials
    stored: dict[str, object] = {_MARK: _VERSION, "llama.vocab_size": size}
    stored |= {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    stored |= {f"tokenizer.{key}": v for key, v in gguf_keys.template_keys(source).items()}
    shown = [f"{key}={value}" for key, value in keys.items() if not isinstance(value, list)]
    facts = [f"Under tokenizer.ggml: {', '.join(shown)}."]
    if size > len(tokens):
        facts.append(f"{size - len(tokens):,} unused tokens stand for ids or rows without one.")
    return Export(partial(_write, stored), size, facts, exceptions, notes)


def _token_keys(tokens: Mapping[int, Token], size: int, unknown: int | None) -> dict[str, object]:
    texts = [f"[unused id {index}]" for index in range(size)]
    types = [_TYPES["unused"]] * size
    for index, token in tokens.items():
        if "\0" in token.spelling:
            raise Refusal(
                f"llama.cpp would cut the token {quoted(token.spelling)} short at its NUL.",
                r"Train without it, as with corpus.drop='[\x00]'.",
            )
        kind = "unknown" if index == unknown and token.kind == "special" else token.kind
        texts[index], types[index] = token.spelling, _TYPES[kind]
    return {"tokens": texts, "token_type": types}


def _write(keys: Mapping[str, object], target: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(target, "llama")
    add = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in keys.items():
        add[type(value)](key, value)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()

    fields = gguf.GGUFReader(target).fields
    for key, value in keys.items():
        if key not in fields or fields[key].contents() != value:
            raise RuntimeError(f"{key} doesn't read back as it was written.")


GGUF = ExportFormat("gguf", RUNTIME, plan_gguf, is_ours, library="gguf")
