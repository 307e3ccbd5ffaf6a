"""`vocab.txt`, or `vocab.json` with `merges.txt`.

These don't say how text is cut, so a config beside them names the class of transformers that cuts
it as the tokenizer does.
"""

import json
from functools import partial
from pathlib import Path

from tokenloom.export import bpe
from tokenloom.export.differences import NOT_NFC, Difference, combining_marks, matching
from tokenloom.export.folders import is_marked, mark_folder
from tokenloom.export.format import Export, ExportFormat, Refusal, quoted
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import Json, write_json
from tokenloom.tokenizer.files import Files, tokenizer_config, write_templates
from tokenloom.tokenizer.loading import STANDARD_ROLES, LoadedTokenizer, auto_tokenizer
from tokenloom.tokenizer.pipeline import named_splits, split_name
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.tokenizer.spec import TokenizerSpec

RUNTIME = "transformers"
_KEEP_THE_FILE = "Use format=hf, whose tokenizer.json holds any split."
_CLASSES = {
    "gpt2": "GPT2Tokenizer",
    "smollm": "GPT2Tokenizer",
    "qwen2": "Qwen2Tokenizer",
    "qwen35": "Qwen2Tokenizer",
}


def plan_vocab(source: LoadedTokenizer, files: Files | None) -> Export:
    spec = with_every_id(source.spec)
    wordpiece = spec.model.kind == "WordPiece"
    settings, differences = _as_bert(spec) if wordpiece else _as_gpt2(spec, source.roles)
    added = {str(token.id): token.to_json() for token in spec.added_tokens}
    for entry in added.values():
        del entry["id"]
    settings |= {
        "added_tokens_decoder": added,
        "model_input_names": source.input_names,
        "model_max_length": source.max_length,
    }
    # A class invents a token for each role that it isn't told of, and takes its own defaults.
    config: Json = {f"{role}_token": None for role in STANDARD_ROLES}
    config |= tokenizer_config(spec, source.roles, settings, source)
    config |= {key: value for key, value in settings.items() if value is False}
    names = "vocab.txt" if wordpiece else "vocab.json and merges.txt"
    facts = [f"Whatever reads {names} must cut text as {settings['tokenizer_class']} does."]
    write = partial(_write, spec, config, source.templates)
    return Export(write, spec.model.size, facts, differences)


def _as_bert(spec: TokenizerSpec) -> tuple[Json, list[Difference]]:
    given = spec.normalizers[0].settings if len(spec.normalizers) == 1 else {}
    if (
        spec.splits != named_splits("bert")
        or spec.model.prefix != "##"
        or not given.get("clean_text")
    ):
        raise Refusal(
            "A vocab.txt is read with BERT's normalizer and split, and this WordPiece has others.",
            f"Train with recipe=bert. {_KEEP_THE_FILE}",
        )
    if len(set(spec.model.vocabulary.values())) < spec.model.size:
        raise Refusal("Tokens share an id, and in a vocab.txt none can.", _KEEP_THE_FILE)
    for token in spec.model.vocabulary:
        if "\n" in token or "\r" in token or token != token.rstrip():
            raise Refusal(f"The token {quoted(token)} can't be a line of a file.", _KEEP_THE_FILE)
    settings = {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": given["lowercase"],
        "strip_accents": given["strip_accents"],
        "tokenize_chinese_chars": given["handle_chinese_chars"],
    }
    if (longest := spec.model.max_word_length or 100) == 100:
        return settings, []
    limit = min(longest, 100)
    return settings, [matching(f"a word of over {limit} characters", rf"\S{{{limit}}}")]


def _as_gpt2(spec: TokenizerSpec, roles: dict[str, str]) -> tuple[Json, list[Difference]]:
    model = spec.model
    if model.kind != "BPE" or not spec.maps_bytes:
        raise Refusal(
            "These files are for a WordPiece or a BPE on bytes, and this is neither.",
            "Use format=sentencepiece or format=hf.",
        )
    bpe.require_plain_bpe(model, "GPT-2's reader")
    prefixed = [step.kind for step in spec.splits] == ["ByteLevel"] and spec.splits[
        0
    ].add_prefix_space
    unprefixed = [step.with_settings(add_prefix_space=False) for step in spec.splits]
    splits, _ = bpe.splits_of(
        spec.replace(splits=unprefixed) if prefixed else spec, "GPT-2's reader"
    )
    name = split_name(splits) if model.merges else "gpt2"
    if name not in _CLASSES:
        raise Refusal(
            "vocab.json and merges.txt can't hold a split, and no reader of them has this one.",
            f"Train with pre_tokenizer=gpt2, qwen2 or qwen35. {_KEEP_THE_FILE}",
        )
    spellings = (token.spelling for token in spec.ordinary_tokens.values())
    if model.ignore_merges and (stray := bpe.derive(spellings, model).unreachable):
        raise Refusal(f"No merge reaches the token {quoted(stray[0])}.", _KEEP_THE_FILE)
    differences = [NOT_NFC] if name.startswith("qwen") != bool(spec.normalizers) else []
    if name == "qwen35":  # its own class reads only a tokenizer.json
        differences.append(combining_marks())
    if name == "smollm":
        differences.append(matching("white space before a digit", r"\s\p{N}"))

    before, after = spec.wrapping
    roberta = name == "gpt2" and before == (roles.get("cls_token"),) and bool(after)
    return {
        "tokenizer_class": "RobertaTokenizer" if roberta else _CLASSES[name],
        "add_prefix_space": prefixed,
        **({} if roberta else {"add_bos_token": bool(before), "add_eos_token": bool(after)}),
    }, differences


def _write(spec: TokenizerSpec, config: Json, templates: dict[str, str], folder: Path) -> None:
    folder.mkdir()
    ids = dict(sorted(spec.model.entries, key=lambda entry: entry[1]))
    if spec.model.kind == "WordPiece":
        (folder / "vocab.txt").write_bytes("".join(f"{token}\n" for token in ids).encode())
    else:
        (folder / "vocab.json").write_bytes(json.dumps(ids, ensure_ascii=False).encode())
        lines = ["#version: 0.2", *map(" ".join, spec.model.merges), ""]
        (folder / "merges.txt").write_bytes("\n".join(lines).encode())
    write_json(folder / "tokenizer_config.json", config)
    write_templates(folder, templates)
    mark_folder(folder, "vocab")


def _encode(folder: Path, text: str) -> list[int]:
    with Child() as child:
        return child.call(_encode_here, folder, text)


def _encode_here(folder: Path, text: str) -> list[int]:
    return auto_tokenizer(folder)(text, verbose=False)["input_ids"]


VOCAB = ExportFormat(
    "vocab",
    RUNTIME,
    plan_vocab,
    partial(is_marked, name="vocab"),
    encode=_encode,
    wraps=True,
    is_folder=True,
)
