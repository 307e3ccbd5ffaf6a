"""The card of an adapted model."""

from collections.abc import Mapping
from typing import Any

from tokenloom.adapt.wording import cells, model_rows, token_rows, training_advice, what_changed
from tokenloom.folder import card_parts as parts
from tokenloom.folder.card_metadata import hub_metadata
from tokenloom.folder.markdown import code, plain, table
from tokenloom.folder.public import public_config
from tokenloom.tokenizer.loading import Pretrained

_ID_MAP = "`id_map.json` gives the new id of each old one, or null."
_NEW_IDS = "`new_ids` in `manifest.json` lists the ids whose rows are new."


def render_card(
    tokenizer: Pretrained, config: Mapping[str, Any], manifest: Mapping[str, Any]
) -> str:
    """`config` is the stored config."""
    weights, template = manifest["weights"], tokenizer.templates.get("default")
    groups = [name for name, group in manifest["groups"].items() if group["share"]]
    rows = [
        [plain(name), *cells(*pair)] for name, *pair in model_rows(manifest) + token_rows(manifest)
    ]
    sentences = [
        f"Made with tokenloom from {code(public_config(config)['base'])}.",
        f"{what_changed(manifest)}.",
        *[_NEW_IDS] * bool(manifest["new_ids"]),
        *[_ID_MAP] * (manifest["command"] != "extend"),
    ]
    notes = [*filter(None, [training_advice(manifest)]), *manifest["notes"]]
    return parts.write_card(
        hub_metadata(config, groups),
        [
            f"# An adapted {'model' if weights else 'tokenizer'} of {tokenizer.size:,} tokens",
            " ".join(sentences),
            parts.usage(chat=bool(template), model_class=weights and weights["architecture"]),
            parts.special_tokens_of(tokenizer, manifest["stop_ids"]),
            parts.chat_template(template),
            f"## Figures\n\n{table(['', 'before:', 'after:', 'change:'], rows)}",
            parts.limits(notes, config),
            parts.repeating(manifest["command"], config),
        ],
    )
