"""List the files of a Hub dataset, or of a folder that is laid out or saved like one.

`datasets` only says which files make up a configuration and split. Our readers then read them.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tokenloom.corpus.faults import network_fault, read_errors, redacted_reason
from tokenloom.corpus.files import File, Storage
from tokenloom.corpus.folders import local_file, remote_file, single_file, with_format
from tokenloom.corpus.formats.table import CORPUS_FORMATS
from tokenloom.corpus.sources import CorpusSource, as_tuple, choose_split
from tokenloom.errors import TransientError, UserError, suggest

if TYPE_CHECKING:
    from datasets import DatasetBuilder


def dataset_files(dataset: str, source: CorpusSource, *, on_hub: bool) -> list[File]:
    """The files of a Hub dataset, pinned to a commit, or of a folder that is laid out like one."""
    with _quiet_datasets() as datasets:
        try:
            builder = _builder(datasets, dataset, source, on_hub)
        except UserError:
            raise
        except Exception as error:
            raise _explain(error, dataset, source) from None
    if builder.name not in CORPUS_FORMATS:
        raise UserError(
            f"{dataset} is stored as {builder.name}, which tokenloom doesn't read itself.\n"
            f"In Python, pass load_dataset({dataset!r}, streaming=True) to tokenloom.train."
        )
    splits = builder.config.data_files
    return list(_files_at(splits[choose_split(splits, source, dataset)]))


def saved_files(found: list[File], root: str, source: CorpusSource, name: str) -> list[File] | None:
    """The Arrow files that `save_to_disk` wrote at `root`, or None for any other folder."""
    by_path = {file.path.replace("\\", "/"): file for file in found}
    root = root.replace("\\", "/").rstrip("/")
    if index := by_path.get(f"{root}/dataset_dict.json"):
        root += "/" + choose_split(_json_list(index, "splits"), source, name)
    elif f"{root}/state.json" in by_path and f"{root}/dataset_info.json" in by_path:
        source.refuse(["split"], f"{name}, which is a single split")
    else:
        return None
    source.refuse(["name", "revision", "data_dir", "data_files", "format"], "a saved dataset")

    def member(filename: str) -> File:
        if file := by_path.get(f"{root}/{filename}"):
            return file
        raise UserError(f"{name} lacks its file {filename}. Save or copy the dataset again.")

    entries = _json_list(member("state.json"), "_data_files")
    return [with_format(member(entry["filename"]), "arrow") for entry in entries]


@contextmanager
def _quiet_datasets() -> Iterator[ModuleType]:
    """Import `datasets`, and turn off its download counts, viewer requests and progress bars."""
    import datasets
    from huggingface_hub.utils.tqdm import disable_progress_bars

    config = datasets.config
    before = config.HF_UPDATE_DOWNLOAD_COUNTS, config.USE_PARQUET_EXPORT
    had_bars = datasets.is_progress_bar_enabled()
    config.HF_UPDATE_DOWNLOAD_COUNTS = config.USE_PARQUET_EXPORT = False
    datasets.disable_progress_bars()
    try:
        with disable_progress_bars():
            yield datasets
    finally:
        config.HF_UPDATE_DOWNLOAD_COUNTS, config.USE_PARQUET_EXPORT = before
        if had_bars:
            datasets.enable_progress_bars()


def _builder(
    datasets: ModuleType, dataset: str, source: CorpusSource, on_hub: bool
) -> "DatasetBuilder":
    config = source.config
    revision = None
    if on_hub:
        from huggingface_hub import HfApi

        # Asked first, so that a network fault can't make `datasets` fall back on a stale cache.
        info = HfApi().dataset_info(dataset, revision=config.revision, expand=["sha"], timeout=60)
        revision = info.sha
    return datasets.load_dataset_builder(
        dataset,
        name=config.name,
        revision=revision,
        data_dir=config.data_dir,
        data_files=list(as_tuple(config.data_files)) or None,
    )


def _explain(error: Exception, dataset: str, source: CorpusSource) -> UserError:
    kind, message = type(error).__name__, str(error)
    if network_fault(error, dataset) or kind == "OfflineModeIsEnabled":
        return TransientError(
            f"{dataset} is not a file or folder, and the Hub can't be reached to look for such a "
            f"dataset ({kind}). Check {source.key('path')} and the network."
        )
    if kind == "GatedRepoError":
        return UserError(f"{dataset} is gated. Ask for access on the Hub, and run: hf auth login")
    if kind == "RepositoryNotFoundError":
        return UserError(
            f"{source.key('path')}: {dataset} is neither a file, a folder nor a dataset on the "
            "Hub. Check the spelling; for a private dataset, run: hf auth login"
        )
    if kind == "RevisionNotFoundError":
        return UserError(
            f"{source.key('revision')}: {dataset} has no revision {source.config.revision}. "
            "Name a branch, a tag or a commit."
        )
    # `datasets` gives the configurations only as part of its messages.
    if names := re.search(r"(?:Available|available configs): \[(.*?)\]", message):
        name = source.config.name
        problem = f"has no configuration {name}" if name else "has several configurations"
        advice = suggest(str(name or ""), re.findall(r"'([^']*)'", names[1]))
        return UserError(f"{source.key('name')}: {dataset} {problem}. {advice}")
    keys = [source.key(key) for key in ("data_dir", "data_files") if source.sets(key)]
    advice = " and ".join(keys or [source.key("path")])
    return UserError(
        f"Can't list the files of {dataset}: {redacted_reason(error)}.\nCheck {advice}."
    )


def _files_at(urls: list[str]) -> Iterator[File]:
    """The files with their sizes, at one request for each folder on the Hub."""
    by_folder = defaultdict(list)
    for url in urls:
        if url.startswith("hf://"):
            by_folder[url.rpartition("/")[0]].append(url.removeprefix("hf://"))
        elif "://" in url:
            yield from filter(None, [single_file(Storage(url))])
        else:
            yield local_file(Path(url))
    for folder, paths in by_folder.items():
        storage = Storage(folder)
        with read_errors(folder):
            infos = {info["name"]: info for info in storage.fs.ls(folder, detail=True)}
            files = [remote_file(storage, infos[path]) for path in paths]
        yield from files


def _json_list(file: File, key: str) -> list[Any]:
    with read_errors(file.name), file.open() as stream:
        return list(json.load(stream)[key])
