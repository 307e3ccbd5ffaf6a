"""The keys of a GGUF for special tokens and chat templates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokenloom.config.files import read_config
from tokenloom.export.format import Refusal
from tokenloom.pretrained.config import generation_stop_ids, read_model_config, stated_rows
from tokenloom.protocol.chat_check import check_template
from tokenloom.protocol.specials import base_specials
from tokenloom.runtime.manifest import MANIFEST, is_ours
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.formats.gguf import ROLE_KEYS
from tokenloom.tokenizer.loading import LoadedTokenizer


@dataclass(frozen=True)
class FolderSettings:
    """What the files beside a tokenizer say of it."""

    stop_ids: Sequence[int] = ()
    fim: Sequence[str] = ()
    """Prefix, middle and suffix, if they have names of their own. llama.cpp knows the usual."""
    rows: int = 0
    """How many embedding rows the model has."""


def read_settings(source: LoadedTokenizer, files: Files | None) -> FolderSettings:
    if not files:
        return FolderSettings()
    stop_ids, fim = generation_stop_ids(files) or source.stop_ids, None
    if files.folder and is_ours(files.folder):
        stop_ids = [*(files.read_json(MANIFEST) or {}).get("stop_ids", ()), *stop_ids]
        if stored := files.fetch("config.yaml"):
            fim = read_config(stored).get("specials", {}).get("fim")
    return FolderSettings(
        [index for index in stop_ids if isinstance(index, int)],
        fim if isinstance(fim, list) else (),
        stated_rows(read_model_config(files)) or 0,
    )


def special_keys(
    source: LoadedTokenizer, settings: FolderSettings, ids: Mapping[str, int]
) -> tuple[dict[str, object], list[str]]:
    """The keys under `tokenizer.ggml.`, and notes."""
    before, after = source.spec.wrapping
    if source.spec.model.kind == "WordPiece":
        return _bert_keys(source, ids), []
    bos, eos = _added_at("bos", before, source), _added_at("eos", after, source)
    end_of_turn, end_of_document = _end_of_turn(source), base_specials(source).eod
    # Without these keys llama.cpp would take ordinary tokens for them.
    eos = eos or end_of_turn or end_of_document
    named = {"bos": bos or end_of_document or eos, "eos": eos, "eot": end_of_turn}
    named |= {key: source.roles.get(f"{role}_token") for role, key in ROLE_KEYS.items()}
    named |= dict(zip(("fim_pre", "fim_mid", "fim_suf"), settings.fim, strict=False))
    found = {key: ids[text] for key, text in named.items() if text and text in ids}

    # Generation ends at eos, eot and eom alike, so further stop ids take the free places.
    texts = {index: text for text, index in ids.items()}
    stops = dict.fromkeys([*settings.stop_ids, ids.get(end_of_document or "", -1)])
    waiting = [i for i in stops if i in texts and i not in (found.get("eos"), found.get("eot"))]
    for key in ("eos", "eot", "eom"):
        if waiting and key not in found:
            found[key] = waiting.pop(0)
    if (unknown := source.spec.model.unknown_id) is not None:
        found["unknown"] = unknown
    notes = [f"A GGUF has no key left to make {texts[index]} a stop token." for index in waiting]
    if "eos" not in found:
        notes.append("There is no eos_token, so llama.cpp will end texts at an ordinary token.")
    keys = {f"{key}_token_id": index for key, index in found.items()}
    return keys | {"add_bos_token": bool(before), "add_eos_token": bool(after)}, notes


def _bert_keys(source: LoadedTokenizer, ids: Mapping[str, int]) -> dict[str, object]:
    """Its WordPiece always puts one token before a text and one after it."""
    before, after = source.spec.wrapping
    if len(before) != 1 or len(after) != 1:
        raise Refusal(
            "llama.cpp's WordPiece always wraps a text as BERT does, and this one doesn't.",
            "Train with specials.cls=[CLS] and specials.sep=[SEP].",
        )
    named = {key: source.roles.get(f"{role}_token") for role, key in ROLE_KEYS.items()}
    named |= {"bos": before[0], "eos": after[0], "seperator": after[0]}
    found = {key: ids[text] for key, text in named.items() if text and text in ids}
    keys = {**found, "unknown": source.spec.model.unknown_id}
    return {f"{key}_token_id": index for key, index in keys.items()} | {"add_bos_token": True}


def template_keys(source: LoadedTokenizer) -> dict[str, object]:
    """The keys under `tokenizer.`."""
    keys: dict[str, object] = {}
    for name, template in source.templates.items():
        suffix = "" if name == "default" else "." + re.sub("[^A-Za-z0-9]", "_", name)
        keys[f"chat_template{suffix}"] = _for_llama_cpp(template, source.roles)
    others = [key.partition(".")[2] for key in keys if "." in key]
    return keys | ({"chat_templates": others} if others else {})


def _for_llama_cpp(template: str, roles: Mapping[str, str]) -> str:
    """Change a template so that llama.cpp renders what transformers does."""
    # It always supplies a date_string and a bos_token.
    template = re.sub(r"\bdate_string\b", "given_date", template)
    if "bos_token" in template and "bos_token" not in roles:
        template = "{%- set bos_token = '' -%}" + template
    # Its `in` fails on an undefined value, which our templates of the first release give it.
    return template.replace("and content[0].type in [", "and (content[0].type or '') in [")


def _added_at(role: str, added: tuple[str, ...], source: LoadedTokenizer) -> str | None:
    token = source.roles.get(f"{role}_token", added[0] if added else None)
    if added not in ((), (token,)):
        raise Refusal(
            f"encode adds {' '.join(added)} to a text, where llama.cpp can add only {role}_token.",
            f"Train with specials.add_{role} in place of that.",
        )
    return token


def _end_of_turn(source: LoadedTokenizer) -> str | None:
    if "default" not in source.templates:
        return None
    added = source.spec.added_texts
    return check_template(
        source.templates["default"], origin="", tokens=added, roles=source.roles, end_of_turn=None
    ).end_of_turn
