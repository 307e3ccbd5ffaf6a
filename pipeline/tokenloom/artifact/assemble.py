"""Put a design and a learned vocabulary together as the files that `AutoTokenizer` reads."""

import json
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tokenloom.artifact.design import Design
from tokenloom.config.schema import SpecialsConfig
from tokenloom.errors import UserError
from tokenloom.protocol.inherit import base_specials
from tokenloom.protocol.post_processor import (
    build_processor,
    renumbered,
    wanted_wrapping,
    wrapping_of,
)
from tokenloom.protocol.specials import STANDARD_ROLES
from tokenloom.runtime.manifest import write_json
from tokenloom.text.byte_level import is_byte_spelling, to_chars
from tokenloom.text.layout import LONGEST_SAGE_WORD, STORED_AS, replace_step
from tokenloom.text.parts import Step, chain
from tokenloom.trainers.request import Vocabulary


def write_tokenizer(folder: Path, design: Design, vocabulary: Vocabulary) -> None:
    spec, chat = tokenizer_json(design, vocabulary), design.specials.chat
    others = design.base.templates if design.base and chat and chat.name == "base" else {}
    templates = {**others, "default": chat.template} if chat else {}
    write_files(folder, spec, _tokenizer_config(design, spec), templates)


def write_files(
    folder: Path, spec: Mapping[str, Any], settings: Mapping[str, Any], templates: Mapping[str, str]
) -> None:
    """Not through `save_pretrained`: what transformers 5 writes, 4.57 can't load."""
    # The library writes the file, so it is in the library's own spelling.
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str(pretty=True).encode())
    write_json(folder / "tokenizer_config.json", settings)
    for name, template in templates.items():
        if name == "default":
            (folder / "chat_template.jinja").write_bytes(template.encode())
        elif re.fullmatch(r"[\w-]+", name):
            (folder / "additional_chat_templates").mkdir(exist_ok=True)
            (folder / f"additional_chat_templates/{name}.jinja").write_bytes(template.encode())


def tokenizer_json(design: Design, vocabulary: Vocabulary) -> dict[str, Any]:
    specials = design.specials
    first, last = ([token["content"] for token in end] for end in (specials.first, specials.last))
    # Added tokens are in the model's vocabulary too; otherwise loading may renumber them.
    ids = {token: index for index, token in enumerate((*first, *vocabulary.tokens, *last))}
    added = [token | {"id": ids[token["content"]]} for token in (*specials.first, *specials.last)]
    return {
        "added_tokens": added,
        "normalizer": chain(design.pipeline.normalizers, "normalizers"),
        "pre_tokenizer": chain(design.layout.splits, "pretokenizers"),
        "post_processor": _post_processor(design, ids),
        "decoder": chain(_decoders(design, vocabulary), "decoders"),
        "model": _model(design, vocabulary, ids),
    }


def _model(design: Design, vocabulary: Vocabulary, ids: Mapping[str, int]) -> dict[str, Any]:
    model, layout = design.config.model, design.layout
    unk = design.specials.roles.get("unk_token")
    kind = STORED_AS[model.name]
    if kind == "WordLevel":
        return {"type": kind, "vocab": ids, "unk_token": unk}
    if kind == "WordPiece":
        return {
            "type": "WordPiece",
            "vocab": ids,
            "unk_token": unk,
            "continuing_subword_prefix": layout.continuation_prefix,
            "max_input_chars_per_word": LONGEST_SAGE_WORD
            if layout.on_bytes
            else model.max_word_length,
        }
    if kind == "Unigram":
        # Special and byte tokens score below their own spelling, so plain text never becomes one.
        worst = min(vocabulary.scores.values())
        scores = [(t, vocabulary.scores.get(t, round(worst * len(t)) - 10.0)) for t in ids]
        return {
            "type": "Unigram",
            "vocab": scores,
            "unk_id": ids[design.specials.roles["unk_token"]],
            "byte_fallback": layout.byte_fallback,
        }
    inherited = design.base.spec["model"] if design.base else {}
    return {
        "type": "BPE",
        "vocab": ids,
        "merges": vocabulary.merges,
        "unk_token": None if layout.on_bytes else unk,
        "fuse_unk": inherited.get("fuse_unk", False),
        "byte_fallback": layout.byte_fallback,
        "ignore_merges": layout.on_bytes and inherited.get("ignore_merges", False),
        "continuing_subword_prefix": layout.continuation_prefix or None,
        "end_of_word_suffix": layout.end_of_word_suffix or None,
    }


def _decoders(design: Design, vocabulary: Vocabulary) -> list[Step]:
    if not design.layout.on_bytes:
        return list(design.layout.decoders)
    learned = {left + right for left, right in vocabulary.merges} | set(vocabulary.scores)
    return guarded_decoders(design.layout.decoders, design.specials.texts, learned)


def guarded_decoders(
    steps: Iterable[Step], specials: Iterable[str], learned: Container[str]
) -> list[Step]:
    """A byte-level decoder would garble a special such as <|système|>, so that is respelt first."""
    decoders = list(steps)
    for text in filter(is_byte_spelling, specials):
        if len(text) == 1 or text in learned:
            raise UserError(
                f"The special token {text} is also how this vocabulary spells other bytes. "
                f"Choose another, such as <|{text}|>."
            )
        step = replace_step({"Regex": rf"\A{re.escape(text)}\z"}, to_chars(text.encode()))
        if step not in decoders:
            decoders.insert(0, step)
    return decoders


def _post_processor(design: Design, ids: Mapping[str, int]) -> Step | None:
    config, roles = design.config.specials, design.specials.roles
    wrapping = wanted_wrapping(config, roles)
    if base := design.base:
        inherited = base.spec["post_processor"]
        as_in_base = SpecialsConfig(**base_specials(base))
        if wrapping == wanted_wrapping(as_in_base, base.roles):
            before, after = wrapping_of(inherited)
            if missing := [token for token in before + after if token not in design.specials.texts]:
                raise UserError(f"The base adds {missing[0]} to texts. Put it in specials.extra.")
            return renumbered(inherited, ids)
    return build_processor(wrapping, ids, segments=bool(config.cls and config.sep))


def _tokenizer_config(design: Design, spec: Mapping[str, Any]) -> dict[str, Any]:
    config, specials, base = design.config, design.specials, design.base
    segments = ["token_type_ids"] if config.specials.cls and config.specials.sep else []
    settings = {
        "model_input_names": base.input_names
        if base
        else ["input_ids", *segments, "attention_mask"],
        "model_max_length": config.model_max_length,
        "padding_side": base.padding_side if base else None,
        "response_template": specials.chat.response_template if specials.chat else None,
    }
    return tokenizer_config(spec, specials.roles, settings)


def tokenizer_config(
    spec: Mapping[str, Any], roles: Mapping[str, str], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """A `tokenizer_config.json` that both versions of transformers read alike."""
    standard = {f"{role}_token" for role in STANDARD_ROLES}
    unnamed = [
        token["content"]
        for token in spec["added_tokens"]
        if token["special"] and token["content"] not in roles.values()
    ]
    entries = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{role: token for role, token in roles.items() if role in standard},
        "additional_special_tokens": unnamed,
        # Only as a mapping do both versions read this key.
        "extra_special_tokens": {k: v for k, v in roles.items() if k not in standard},
        # Without it, 4.57 takes the prefix space out of the pre-tokenizer.
        "add_prefix_space": (spec["pre_tokenizer"] or {}).get("add_prefix_space"),
        **settings,
    }
    cleans = bool(settings.get("clean_up_tokenization_spaces"))
    return {k: v for k, v in entries.items() if v} | {"clean_up_tokenization_spaces": cleans}
