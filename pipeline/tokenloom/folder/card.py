"""The cards of a trained tokenizer and of an adapted model, and the wording that summaries share.

A card holds nothing that differs between two runs of one config.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from tokenloom.errors import UserError, plural
from tokenloom.folder import card_parts as parts
from tokenloom.folder.card_parts import cell, code, plain, table
from tokenloom.folder.model_manifest import ModelManifest
from tokenloom.folder.public import hub_metadata, is_language, languages_of, public_config
from tokenloom.folder.verdict import FigureRow, effect_rows, next_step, verdict
from tokenloom.protocol.specials import Specials
from tokenloom.runtime.budget import format_size
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer

# Of the base's metadata, what holds for any part of it, and what holds only with its weights.
_LICENCE = ("license", "license_name", "license_link")
_USE = ("pipeline_tag", "library_name")


def render_card(
    config: Mapping[str, Any], manifest: Mapping[str, Any], tokens: str, template: str | None
) -> str:
    """The card of a trained tokenizer. `config` is the stored config; `tokens` is a section."""
    groups = manifest["groups"]
    return parts.write_card(
        hub_metadata(config, [name for name, group in groups.items() if group["share"]]),
        [
            _heading(config, manifest),
            parts.usage(chat=bool(template)),
            tokens,
            parts.chat_template(template),
            _group_table(groups),
            parts.limits(manifest["limits"], config, lossless=manifest["lossless"]),
            parts.repeating("train", config),
        ],
    )


def adapted_card(
    tokenizer: LoadedTokenizer,
    config: Mapping[str, Any],
    manifest: ModelManifest,
    base: Files | None,
) -> str:
    """The card of an adapted model or tokenizer. `config` is the stored config."""
    weights, template = manifest["weights"], tokenizer.templates.get("default")
    groups = [name for name, group in manifest["groups"].items() if group["share"]]
    rows = [
        [plain(name), *cells(before, after)]
        for name, before, after in model_rows(manifest) + token_rows(manifest)
    ]
    sentences = [
        f"Made with tokenloom from {code(public_config(config)['base'])}.",
        f"{what_changed(manifest)}.",
    ]
    if manifest["new_ids"]:
        sentences.append("`new_ids` in `manifest.json` lists the ids whose rows are new.")
    if manifest["moved_ids"]:
        sentences.append("`id_map.json` gives the new id of each old one, or null.")
    model_class = weights["architecture"] if weights else None
    notes = [*filter(None, [training_advice(manifest)]), *manifest["notes"]]
    # Extending loses no language. Otherwise the corpus says which remain, if it names any.
    languages, stated = languages_of(groups), _stated_metadata(base)
    if manifest["command"] in ("extend", "tune") or not languages:
        languages = sorted({*languages, *filter(is_language, _texts(stated.get("language")))})
    effect = manifest["effect"]
    step = next_step(manifest, ".")
    return parts.write_card(
        hub_metadata(config, languages) | _carried_over(stated, config, has_weights=bool(weights)),
        [
            f"# An adapted {'model' if weights else 'tokenizer'} of {tokenizer.size:,} tokens",
            " ".join(sentences),
            plain(verdict(effect)) if effect else "",
            parts.usage(chat=bool(template), model_class=model_class),
            parts.special_tokens_of(tokenizer, manifest["stop_ids"]),
            parts.chat_template(template),
            f"## Figures\n\n{table(['', 'before:', 'after:', 'change:'], rows)}",
            "{}: {}".format(step.partition(": ")[0], code(step.partition(": ")[2])) if step else "",
            parts.limits(notes, config),
            parts.repeating(manifest["command"], config),
        ],
    )


def _stated_metadata(files: Files | None) -> Mapping[str, object]:
    """The metadata of a folder's card. A card that can't be read states none."""
    from huggingface_hub import metadata_load

    with suppress(UserError, ValueError, OSError, yaml.YAMLError):
        if card := files and files.fetch("README.md"):
            return metadata_load(card) or {}
    return {}


def _texts(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is str]


def _carried_over(
    stated: Mapping[str, object], config: Mapping[str, Any], *, has_weights: bool
) -> dict[str, object]:
    """What a base's card says that holds for the adapted folder too. Nothing is guessed."""
    ours = hub_metadata(config)
    keys = [*_LICENCE, *(_USE if has_weights else ())]
    if "base_model" not in ours:  # a local folder, which may know where it came from
        keys.append("base_model")
    carried: dict[str, object] = {key: stated[key] for key in keys if _texts(stated.get(key))}
    if has_weights and "sentence-transformers" in _texts(stated.get("tags")):
        carried["tags"] = [*ours["tags"], "sentence-transformers"]
    return carried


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
    limits = [parts.LOSSLESS] if manifest["lossless"] else []
    limits += map(plain, manifest["limits"])
    written = f"""{_heading(config, manifest)}
        ```python from transformers import AutoTokenizer
        tokenizer = AutoTokenizer.from_pretrained(".") # this folder, or its id on the Hub
        print(tokenizer("Hello, world!").input_ids) ```
        ## Special tokens | token | id | role | | --- | ---: | --- |
        {_group_table(manifest["groups"])} ## Limits {" ".join(f"- {limit}" for limit in limits)}
        ## Repeating the run ```sh tokenloom train --config config.yaml ```"""
    token_row = r"(?m)^\| (`.+` \| \d+ \| [\w ,\\]*|and [\d,]+ more \| \|) \|\s*$"
    return re.sub(token_row, "", body).split() == written.split()


def planned_tokens(specials: Specials, ids: Mapping[str, int]) -> str:
    """The section on special tokens, for a tokenizer that was just trained."""
    ends = {
        "end of document": specials.end_of_document,
        "end of turn": specials.chat.end_of_turn if specials.chat else None,
    }
    named = {**specials.roles, **{role: token for role, token in ends.items() if token}}
    return parts.special_tokens(ids, parts.roles_by_token(named, specials.stop_tokens))


def what_changed(manifest: ModelManifest) -> str:
    before, after = manifest["vocab_size_before"], manifest["vocab_size"]
    new = manifest["new_rows"]["made"]
    if manifest["command"] == "tune":
        tuned = manifest["new_rows"]["tuned"]
        return f"Tuned the rows of {plural(tuned, 'token')}; every one of the {after:,} ids stays"
    if manifest["command"] == "extend" and not new:
        return f"Changed without a new token; every one of the {after:,} ids stays"
    if manifest["command"] == "extend" and before == after:
        return f"Gave {new:,} of the {after:,} ids to new tokens"
    if manifest["command"] == "extend":
        ids = "the control tokens have new ids" if manifest["moved_ids"] else "every old id stays"
        return f"Extended from {before:,} to {after:,} tokens; {ids}"
    if manifest["command"] == "prune":
        return f"Pruned from {before:,} to {after:,} tokens"
    return f"Transplanted {after:,} tokens for {before:,}: {after - new:,} keep their rows"


def model_rows(manifest: ModelManifest) -> list[FigureRow]:
    """The size of the vocabulary and of the model, and the effect on it if that was measured."""
    rows: list[FigureRow] = [("vocabulary", manifest["vocab_size_before"], manifest["vocab_size"])]
    if weights := manifest["weights"]:
        rows.append(("parameters", weights["parameters_before"], weights["parameters_after"]))
    if effect := manifest["effect"]:
        rows += effect_rows(effect, manifest["effect_before_tuning"])
    return rows


def token_rows(manifest: ModelManifest) -> list[FigureRow]:
    """The tokens that each group's text takes, the largest group first."""
    rows: list[FigureRow] = []
    for name, group in sorted(manifest["groups"].items(), key=lambda row: -row[1]["bytes"]):
        unseen = group["held_out_documents"] or name in manifest["trial_groups"]
        text = "held-out" if unseen else "training"
        of = f" {name}" if len(manifest["groups"]) > 1 else ""
        before, after = group["before"], group["after"]
        rows.append((f"tokens of{of} {text} text", before["tokens"], after["tokens"]))
        if before["unknown_tokens"] or after["unknown_tokens"]:
            rows.append(("  unknown among them", before["unknown_tokens"], after["unknown_tokens"]))
    return rows


def cells(before: float, after: float) -> tuple[str, str, str]:
    """Two figures and the change between them, as text."""
    shown = [f"{each:,}" if isinstance(each, int) else f"{each:.3f}" for each in (before, after)]
    change = f"{after / before - 1:+.1%}" if before and shown[0] != shown[1] else ""
    return shown[0], shown[1], change


def training_advice(manifest: ModelManifest) -> str | None:
    """What the user has still to do before the model is usable, if anything."""
    new, history = len(manifest["new_ids"]), manifest["new_rows"]
    if not manifest["weights"]:
        moved = new or manifest["moved_ids"]
        return (
            "No weights were written, and the base's don't fit this tokenizer." if moved else None
        )
    if not new:
        return None
    rows = "The new row" if new == 1 else f"The {new:,} new rows"
    need = "needs" if new == 1 else "need"
    if (untuned := len(history["untuned_ids"])) < new:
        others = f", all but {untuned:,}," if untuned else ""
        return (
            f"{rows}{others} had {plural(history['steps'], 'step')} of tuning. To gain from them, "
            "the model still needs training as a whole."
        )
    return f"{rows} {need} training before the model is as good as it was."


def _group_table(groups: Mapping[str, Mapping[str, Any]]) -> str:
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
