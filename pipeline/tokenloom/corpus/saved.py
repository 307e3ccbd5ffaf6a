"""Folders that `save_to_disk` wrote. They are Arrow files, so `datasets` needn't be imported."""

import json
from collections.abc import Iterable
from typing import Any

from tokenloom.corpus.faults import reaching
from tokenloom.corpus.files import File
from tokenloom.corpus.folders import with_format
from tokenloom.corpus.sources import Source
from tokenloom.errors import UserError, suggest


def choose_split(splits: Iterable[str], source: Source, name: str) -> str:
    """The split that the user named, else train, else the only one."""
    splits = [str(split) for split in splits]
    wanted = source.config.split or (splits[0] if len(splits) == 1 else "train")
    if wanted in splits:
        return wanted
    if wanted.partition("[")[0] in splits:
        advice = "Name a whole split, and set corpus.max_bytes to read a part of it."
    else:
        advice = suggest(wanted, splits)
    raise UserError(f"{source.key('split')}: {name} has no split {wanted}. {advice}")


def saved_files(found: list[File], root: str, source: Source, name: str) -> list[File] | None:
    """The data of the dataset saved at `root`, or None if that is some other folder."""
    by_path = {file.path.replace("\\", "/"): file for file in found}
    root = root.replace("\\", "/").rstrip("/")
    if index := by_path.get(f"{root}/dataset_dict.json"):
        root += "/" + choose_split(_listed(index, "splits"), source, name)
    elif f"{root}/state.json" in by_path and f"{root}/dataset_info.json" in by_path:
        source.refuse(["split"], f"{name}, which is a single split")
    else:
        return None
    source.refuse(["name", "revision", "data_dir", "data_files", "format"], "a saved dataset")

    def member(filename: str) -> File:
        if file := by_path.get(f"{root}/{filename}"):
            return file
        raise UserError(f"{name} lacks its file {filename}. Save or copy the dataset again.")

    entries = _listed(member("state.json"), "_data_files")
    return [with_format(member(entry["filename"]), "arrow") for entry in entries]


def _listed(file: File, key: str) -> list[Any]:
    with reaching(file.name), file.open() as stream:
        return list(json.load(stream)[key])
