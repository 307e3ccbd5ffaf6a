"""The files that describe a model folder: its manifest, its card, its config and its map of ids."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenloom.adapt.card import render_card
from tokenloom.adapt.change import Change
from tokenloom.config.files import dump_config
from tokenloom.runtime.manifest import write_json, write_manifest
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.legacy import vocabulary_of

ID_MAP = "id_map.json"
ID_MAP_VERSION = 1


def write_id_map(folder: Path, change: Change, old_ids: int) -> None:
    """For each old id, the new id that has its rows, or null."""
    old_to_new: list[int | None] = [None] * old_ids
    for new, old in change.kept.items():
        old_to_new[old] = new
    contents = {"format": "tokenloom-id-map", "format_version": ID_MAP_VERSION}
    write_json(folder / ID_MAP, contents | {"old_to_new": old_to_new})


def stop_ids(folder: Path, change: Change) -> list[int]:
    """Those at which the folder's model stops generating, or without one, should."""
    stated = (Files(str(folder)).read_json("generation_config.json") or {}).get("eos_token_id")
    if stated is not None:
        return stated if isinstance(stated, list) else [stated]
    tokenizer = change.tokenizer
    stops = dict.fromkeys([tokenizer.roles.get("eos_token"), *change.stop_tokens])
    ids = vocabulary_of(tokenizer.spec)
    return [ids[token] for token in stops if token]


def describe_folder(
    folder: Path, change: Change, config: Mapping[str, Any], facts: Mapping[str, Any]
) -> dict[str, Any]:
    """`config` is the stored config. Returns the manifest."""
    contents = {
        "base": config["base"],
        "fingerprint": hashlib.sha256((folder / "tokenizer.json").read_bytes()).hexdigest(),
        **facts,
        "new_ids": sorted(change.pieces),
    }
    (folder / "config.yaml").write_bytes(dump_config(config).encode())
    (folder / "README.md").write_bytes(render_card(change.tokenizer, config, contents).encode())
    return write_manifest(folder, "model", contents)
