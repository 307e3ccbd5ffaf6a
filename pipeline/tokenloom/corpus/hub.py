"""Ask `datasets` which files make up a configuration and split. Our readers then read them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokenloom.corpus.faults import first_line, network_fault, reaching
from tokenloom.corpus.files import File, Storage
from tokenloom.corpus.local import local_file
from tokenloom.corpus.remote import remote_file, single_file
from tokenloom.corpus.saved import choose_split
from tokenloom.corpus.sources import Source, as_tuple
from tokenloom.errors import TransientError, UserError, suggest

_BUILDERS = ("arrow", "csv", "json", "parquet", "text")


def dataset_files(dataset: str, source: Source, *, on_hub: bool) -> list[File]:
    """The files of a Hub dataset, pinned to a commit, or of a folder that is laid out like one."""
    with _discreet_datasets() as datasets:
        try:
            builder = _builder(datasets, dataset, source, on_hub)
        except UserError:
            raise
        except Exception as error:
            raise _explain(error, dataset, source) from None
    if builder.name not in _BUILDERS:
        raise UserError(
            f"{dataset} is stored as {builder.name}, which tokenloom doesn't read itself.\n"
            f"In Python, pass load_dataset({dataset!r}, streaming=True) to tokenloom.train."
        )
    splits = builder.config.data_files
    return list(_described(splits[choose_split(splits, source, dataset)]))


@contextmanager
def _discreet_datasets() -> Iterator[Any]:
    """`datasets` without its download counts, viewer requests and progress bars, for a while."""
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


def _builder(datasets: Any, dataset: str, source: Source, on_hub: bool) -> Any:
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


def _explain(error: Exception, dataset: str, source: Source) -> UserError:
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
    if listed := re.search(r"(?:Available|available configs): \[(.*?)\]", message):
        name = source.config.name
        problem = f"has no configuration {name}" if name else "has several configurations"
        advice = suggest(str(name or ""), re.findall(r"'([^']*)'", listed[1]))
        return UserError(f"{source.key('name')}: {dataset} {problem}. {advice}")
    keys = [source.key(key) for key in ("data_dir", "data_files") if source.sets(key)]
    advice = " and ".join(keys or [source.key("path")])
    return UserError(f"Can't list the files of {dataset}: {first_line(error)}.\nCheck {advice}.")


def _described(urls: list[str]) -> Iterator[File]:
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
        with reaching(folder):
            infos = {info["name"]: info for info in storage.fs.ls(folder, detail=True)}
            files = [remote_file(storage, infos[path]) for path in paths]
        yield from files
