"""The model card. It holds nothing that differs between two runs of one config."""

import re
from collections.abc import Mapping
from typing import Any

from tokenloom.artifact.design import Design
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.printable import printable

_SHOWN_TOKENS = 40


def render_card(design: Design, manifest: Mapping[str, Any], ids: Mapping[str, int]) -> str:
    config, groups = design.config, manifest["groups"]
    size = format_size(sum(group["bytes"] for group in groups.values()))
    lines = [
        "---\nlibrary_name: transformers\ntags: [tokenizer, tokenloom]\n---\n",
        f"# A {config.model.name} tokenizer of {manifest['vocab_size']:,} tokens\n",
        f"Trained with tokenloom on {size} of text, with the alphabet `{config.model.alphabet}`, "
        f"normalizer `{config.normalizer.name}`, split `{config.pre_tokenizer.name}`, "
        f"chat template `{config.chat.name}`.\n",
        "```python\nfrom transformers import AutoTokenizer\n",
        'tokenizer = AutoTokenizer.from_pretrained(".")  # this folder, or its id on the Hub',
        'print(tokenizer("Hello, world!").input_ids)\n```\n',
        "## Special tokens\n",
        "| token | id | role |\n| --- | ---: | --- |",
        *_token_rows(design, ids),
        "\n## Figures\n",
        "| group | text | bytes per token | measured on |\n| --- | ---: | ---: | --- |",
        *(
            f"| {_cell(name)} | {format_size(group['bytes'])} | {group['bytes_per_token']:.3f} | "
            f"{'held-out' if group['held_out_documents'] else 'training'} text |"
            for name, group in groups.items()
        ),
        "\n## Limits\n",
        *(["- `decode(encode(text))` gives back any text exactly."] * manifest["lossless"]),
        *(f"- {_plain(note)}" for note in manifest["limits"]),
        "\n## Repeating the run\n",
        "```sh\ntokenloom train --config config.yaml\n```",
    ]
    return "\n".join(lines) + "\n"


def _token_rows(design: Design, ids: Mapping[str, int]) -> list[str]:
    specials = design.specials
    roles: dict[str | None, list[str]] = {}
    for role, token in specials.roles.items():
        roles.setdefault(token, []).append(_plain(role.removesuffix("_token")))
    roles.setdefault(specials.end_of_document, []).append("end of document")
    roles.setdefault(specials.chat.end_of_turn if specials.chat else None, []).append("end of turn")
    for token in specials.stop_tokens:
        roles[token].append("stops generation")
    shown = sorted(specials.texts, key=lambda token: token not in roles)[:_SHOWN_TOKENS]
    rows = [
        f"| {_cell(token)} | {ids[token]} | {', '.join(roles.get(token, []))} |"
        for token in sorted(shown, key=ids.__getitem__)
    ]
    more = len(specials.texts) - len(shown)
    return rows + [f"| and {more:,} more | | |"] * bool(more)


def _cell(text: str) -> str:
    """A code span that no text can end early."""
    text = printable(text).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`*", text))))
    padding = " " * bool(text.strip(" ") and (len(fence) > 1 or text != text.strip(" ")))
    return f"{fence}{padding}{text}{padding}{fence}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~!#$]", r"\\\g<0>", printable(text))
