"""The card of a trained tokenizer. It holds nothing that differs between two runs of one config."""

import re
from collections.abc import Mapping
from typing import Any

from tokenloom.folder import card_parts as parts
from tokenloom.folder.card_metadata import hub_metadata
from tokenloom.folder.markdown import cell, code, plain, table
from tokenloom.protocol.specials import Specials
from tokenloom.runtime.budget import format_size


def render_card(
    config: Mapping[str, Any], manifest: Mapping[str, Any], tokens: str, template: str | None
) -> str:
    """`config` is the stored config, and `tokens` the part on special tokens."""
    groups = manifest["groups"]
    return parts.write_card(
        hub_metadata(config, [name for name, group in groups.items() if group["share"]]),
        [
            _heading(config, manifest),
            parts.usage(chat=bool(template)),
            tokens,
            parts.chat_template(template),
            figures(groups),
            parts.limits(manifest["limits"], config, lossless=manifest["lossless"]),
            parts.repeating("train", config),
        ],
    )


def is_training_record(config: Mapping[str, Any], manifest: Mapping[str, Any]) -> bool:
    """Whether these are enough for `render_card`. A user may have edited the config."""
    sections = [config.get(name) for name in ("normalizer", "pre_tokenizer", "chat", "model")]
    return (
        manifest.get("format") == "tokenloom-tokenizer"
        and all(isinstance(section, dict) and "name" in section for section in sections)
        and "alphabet" in config["model"]
    )


def is_first_edition(body: str, config: Mapping[str, Any], manifest: Mapping[str, Any]) -> bool:
    """Whether this is, unedited, the card that was written before cards ended in a digest."""
    limits = ["`decode(encode(text))` gives back any text exactly."] * manifest["lossless"]
    limits += map(plain, manifest["limits"])
    written = f"""{_heading(config, manifest)}
        ```python from transformers import AutoTokenizer
        tokenizer = AutoTokenizer.from_pretrained(".") # this folder, or its id on the Hub
        print(tokenizer("Hello, world!").input_ids) ```
        ## Special tokens | token | id | role | | --- | ---: | --- |
        {figures(manifest["groups"])} ## Limits {" ".join(f"- {limit}" for limit in limits)}
        ## Repeating the run ```sh tokenloom train --config config.yaml ```"""
    token_row = r"(?m)^\| (`.+` \| \d+ \| [\w ,\\]*|and [\d,]+ more \| \|) \|\s*$"
    return re.sub(token_row, "", body).split() == written.split()


def _heading(config: Mapping[str, Any], manifest: Mapping[str, Any]) -> str:
    size = format_size(sum(group["bytes"] for group in manifest["groups"].values()))
    normalizer, split, chat = (
        code(config[section]["name"]) for section in ("normalizer", "pre_tokenizer", "chat")
    )
    return (
        f"# A {config['model']['name']} tokenizer of {manifest['vocab_size']:,} tokens\n\n"
        f"Trained with tokenloom on {size} of text, with the alphabet "
        f"{code(config['model']['alphabet'])}, normalizer {normalizer}, split {split}, "
        f"chat template {chat}."
    )


def planned_tokens(specials: Specials, ids: Mapping[str, int]) -> str:
    ends = {
        "end of document": specials.end_of_document,
        "end of turn": specials.chat.end_of_turn if specials.chat else None,
    }
    named = {**specials.roles, **{role: token for role, token in ends.items() if token}}
    return parts.special_tokens(ids, parts.roles_by_token(named, specials.stop_tokens))


def figures(groups: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [
        [
            cell(name),
            format_size(group["bytes"]),
            f"{group['bytes_per_token']:.3f}",
            f"{'held-out' if group['held_out_documents'] else 'training'} text",
        ]
        for name, group in groups.items()
    ]
    return f"## Figures\n\n{table(['group', 'text:', 'bytes per token:', 'measured on'], rows)}"
