"""Rewrite a model's configs with only sizes and ids changed, and choose the files that go along."""

import json
import re
from typing import Any

from tokenloom.adapt.change import Change
from tokenloom.adapt.weights.model import (
    AdaptableModel,
    parse_config,
    quietly,
    resolve,
    size_entries,
    token_ids,
    unsupported,
)
from tokenloom.adapt.weights.rows import RowLayout
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigEntry, ConfigJson, KeyPath, entries, with_values
from tokenloom.tokenizer.files import Files

_LEGAL = re.compile(r"(licen[cs]e|notice|copying|use_policy)[\w.-]*", re.IGNORECASE)
_PROCESSORS = [f"{kind}processor_config.json" for kind in ("", "pre", "video_pre")]
_SENTENCE = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]


class IdRenumbering:
    """What becomes of the ids that a config names. `notes` gathers what was lost."""

    def __init__(self, model: AdaptableModel, layout: RowLayout) -> None:
        change = layout.change
        old, new = token_ids(model.tokenizer), token_ids(change.tokenizer)
        self._texts = {index: text for text, index in old.items()}
        self._old_roles = {r: old[t] for r, t in model.tokenizer.roles.items() if t in old}
        self.roles = {role: new[t] for role, t in change.tokenizer.roles.items() if t in new}
        self.changed_roles = {
            role
            for role, index in self.roles.items()
            if role not in self._old_roles or change.kept.get(index) != self._old_roles[role]
        }
        self._stops = [new[token] for token in change.stop_tokens]
        # These compute with the pad id; the others only need it where they are told to pad.
        self._pads = bool(
            model.resolved.get("is_encoder_decoder") or "text_config" in model.resolved
        )
        self.notes: dict[str, None] = {}

        # An old id goes to the token with its role, its row, both, or its text. The later wins.
        shared = sorted(self.roles.keys() & self._old_roles, key=lambda r: (r == "eos_token", r))
        by_role = [(self._old_roles[role], self.roles[role]) for role in shared]
        self._moved = dict(by_role) | layout.tokenless
        self._moved |= {was: now for now, was in sorted(change.kept.items(), reverse=True)}
        self._moved |= {was: now for was, now in by_role if change.kept.get(now) == was}
        self._moved |= {
            was: new[text] for text, was in old.items() if change.kept.get(new.get(text, -1)) == was
        }

    def value(self, entry: ConfigEntry) -> object:
        """The new value of a key that names tokens."""
        value, role = entry.value, re.sub(r"(_token)?_(id|index)$", "_token", entry.key)
        if isinstance(value, list | tuple):
            return self.stop_ids(entry) if role == "eos_token" else self._list(entry)
        if role in self.changed_roles and (entry.of_text or value is not None):
            return self.roles[role]
        if type(value) is not int or value < 0:
            return value
        if role in self.roles and (value == self._old_roles.get(role) or value not in self._moved):
            return self.roles[role]
        if value in self._moved:
            return self._moved[value]
        if role in ("bos_token", "eos_token") or (role == "pad_token" and not self._pads):
            self.notes[f"{entry.key} is now unset: the new tokenizer has no such token."] = None
            return None
        raise UserError(
            f"The model's {entry.name} is {self._texts.get(value, value)!r}, which the new "
            "tokenizer lacks. Give it that special token."
        )

    def stop_ids(self, entry: ConfigEntry) -> list[int]:
        """The end token, the old stop ids that are still there, and the new ones."""
        before = list(entry.ids())
        kept = [self._moved[index] for index in before if index in self._moved]
        end = self.roles.get("eos_token")
        follows = "eos_token" in self.changed_roles or self._old_roles.get("eos_token") in before
        all_gone = bool(before) and not kept
        if end is not None and end not in kept and (follows or all_gone):
            kept.insert(0, end)
        return list(dict.fromkeys([*kept, *self._stops]))

    def _list(self, entry: ConfigEntry) -> list[object] | None:
        """Renumber a list. An item goes with any of its tokens: part of a word is another word."""
        items: list[object] = []
        for item in entry.value:
            try:
                if entry.key == "forced_decoder_ids":
                    items.append([item[0], self._each(item[1])])
                elif entry.key == "sequence_bias":
                    items.append([self._each(item[0]), item[1]])
                else:
                    items.append(self._each(item))
            except KeyError:
                self.notes[f"{entry.key} lost the entries whose tokens are gone."] = None
        return items if items or not entry.value else None  # generate refuses an empty list

    def _each(self, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._each(item) for item in value]
        return self._moved[value] if type(value) is int and value >= 0 else value


def model_config(model: AdaptableModel, layout: RowLayout, ids: IdRenumbering) -> ConfigJson:
    """The new `config.json`."""

    def edits(config: ConfigJson) -> dict[KeyPath, object]:
        sizes = [(entry, layout.length(entry.value)) for entry in size_entries(config, model.rows)]
        return {e.path: size for e, size in sizes if size != e.value} | _id_edits(config, ids)

    def unmet(config: ConfigJson) -> dict[KeyPath, object]:
        read = {entry.path: entry.value for entry in entries(resolve(config))}
        return {path: value for path, value in wanted.items() if read.get(path) != value}

    _check_pad_stays(model, ids)
    wanted = edits(model.resolved)
    config = with_values(model.config, edits(model.config))
    config = with_values(config, unmet(config))  # those that the file left to defaults
    if ignored := unmet(config):
        raise unsupported(model.files.name, f"its {'.'.join(min(ignored))} can't be changed")
    return config


def generation_config(model: AdaptableModel, ids: IdRenumbering) -> ConfigJson | None:
    """The new `generation_config.json`. None if the base has none, and none is needed."""
    if model.generation is None and not model.skeleton.model.can_generate():
        return None
    implied = _implied_generation(model)
    before = implied if model.generation is None else model.generation
    after = with_values(before, _id_edits(before, ids))
    for role in sorted(ids.changed_roles & {"bos_token", "pad_token"}):
        after[f"{role}_id"] = ids.roles[role]

    stated = before.get("eos_token_id", implied.get("eos_token_id"))
    end = ConfigEntry(("eos_token_id",), stated)
    stops, plain = ids.stop_ids(end), ids.value(end)
    if stops and stops not in (plain, [plain]):
        after["eos_token_id"] = stops if len(stops) > 1 else stops[0]
        after.pop("_from_model_config", None)  # or transformers 4 may rebuild it from config.json
        return after
    if "eos_token" in ids.changed_roles:
        after["eos_token_id"] = plain
    return None if model.generation is None else after


def companion_files(model: AdaptableModel, change: Change, ids: IdRenumbering) -> dict[str, bytes]:
    """The other files that the model needs. Choosing by name keeps old vocabularies out."""
    files = model.files
    copied = [name for name in files.names() if _LEGAL.fullmatch(name)] + _sentence_files(files)
    # A processor's own template holds only as long as the tokenizer brings none.
    if not change.tokenizer.templates:
        copied.append("chat_template.json")
    found = {name: path.read_bytes() for name in copied if (path := files.fetch(name))}
    for name in _PROCESSORS:
        if (config := files.read_json(name)) is None:
            continue
        if change.tokenizer.templates:
            config.pop("chat_template", None)
        found[name] = json_bytes(with_values(config, _id_edits(config, ids)))
    return found


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def _id_edits(config: ConfigJson, ids: IdRenumbering) -> dict[KeyPath, object]:
    values = [(entry, ids.value(entry)) for entry in entries(config) if entry.names_tokens]
    return {entry.path: value for entry, value in values if value != entry.value}


def _check_pad_stays(model: AdaptableModel, ids: IdRenumbering) -> None:
    if (origin := model.skeleton.position_origin()) is None:
        return
    if (pad := ids.value(ConfigEntry(("pad_token_id",), origin))) != origin:
        raise UserError(
            f"{model.files.name} counts positions on from its pad id, so that must stay {origin}, "
            f"not become {pad}.\nUse a tokenizer whose pad token has id {origin}."
        )


def _implied_generation(model: AdaptableModel) -> ConfigJson:
    """What `generate` takes from `config.json` where there is no other file."""
    from transformers import GenerationConfig

    with quietly():
        known = GenerationConfig().to_dict().keys() - {"transformers_version"}
    text = parse_config(model.config).get_text_config(decoder=True).to_dict()
    defaults = {key: value for key, value in text.items() if key.endswith("_token_id")}
    stated = {key: value for key, value in model.config.items() if value is not None}
    return {k: v for k, v in (defaults | stated).items() if k in known and v is not None}


def _sentence_files(files: Files) -> list[str]:
    """The pooling and dense layers, without which sentence-transformers gives other results."""
    modules: Any = files.read_json("modules.json")
    if not modules:
        return []
    folders = [module["path"] for module in modules if re.fullmatch(r"\w+", module.get("path", ""))]
    inner = ("config.json", "model.safetensors")
    return [*_SENTENCE, *(f"{folder}/{name}" for folder in folders for name in inner)]
