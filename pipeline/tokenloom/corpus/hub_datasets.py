"""The files of a Hub dataset, or of a folder that is laid out like one.

`datasets` only says which files make up a split. Our readers then read them.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tokenloom.corpus.faults import (
    gated_dataset,
    kinds_of,
    network_fault,
    read_errors,
    redacted_reason,
)
from tokenloom.corpus.files import File, Storage
from tokenloom.corpus.folders import local_file, remote_file, single_file
from tokenloom.corpus.formats.table import CORPUS_FORMATS
from tokenloom.corpus.rate_limits import MOST_WAITS, asked_wait, patiently, wait
from tokenloom.corpus.sources import CorpusSource, as_tuple, choose_split
from tokenloom.errors import TransientError, UserError, suggest

if TYPE_CHECKING:
    from datasets import DatasetBuilder
    from fsspec import AbstractFileSystem

_SETTINGS = threading.Lock()


def find_commit(dataset: str, source: CorpusSource) -> tuple[str, str]:
    """The dataset's full id, and the commit of the source's revision.

    It is asked first, so that a network fault can't make `datasets` fall back on a stale cache.
    """
    from huggingface_hub import HfApi

    key = ("commit", dataset, source.config.revision)
    if key not in source.lookups:
        ask = partial(HfApi().dataset_info, dataset, revision=key[2], expand=["sha"], timeout=60)
        with _explained(dataset, source):
            info = patiently(ask, dataset)
        source.lookups[key] = dataset if "/" in dataset else info.id, info.sha
    return source.lookups[key]


def dataset_files(dataset: str, source: CorpusSource, commit: str | None) -> list[File]:
    """The files of the source's split. Without a `commit`, `dataset` is a local folder."""
    with _quiet_datasets() as datasets, _patient_hub(dataset), _explained(dataset, source):
        kind, splits = _splits(datasets, dataset, source, commit)
    if kind not in CORPUS_FORMATS:
        raise UserError(
            f"{dataset} is stored as {kind}, which tokenloom doesn't read itself.\n"
            f"In Python, pass load_dataset({dataset!r}, streaming=True) to tokenloom.train."
        )
    return list(_files_at(splits[choose_split(splits, source, dataset)]))


def _splits(
    datasets: ModuleType, dataset: str, source: CorpusSource, commit: str | None
) -> tuple[str, Mapping[str, list[str]]]:
    """The kind of its files, and their URLs by split. The card is read once for all its names."""
    config, key = source.config, ("builder", dataset, commit)
    by_name_alone = commit and config.name and not (config.data_dir or config.data_files)
    builder: DatasetBuilder | None = source.lookups.get(key) if by_name_alone else None
    if builder and config.name in builder.builder_configs:
        if (listed := ("listed", dataset, commit)) not in source.lookups:
            _hub_files().find(builder.base_path)  # Every pattern is then matched in its cache.
            source.lookups[listed] = True
        named = builder.builder_configs[config.name]
        if hasattr(splits := named.data_files, "resolve"):
            folder = f"{builder.base_path}/{named.data_dir or ''}".rstrip("/")
            splits = splits.resolve(folder, datasets.DownloadConfig())
        return builder.name, splits
    builder = datasets.load_dataset_builder(
        dataset,
        name=config.name,
        revision=commit,
        data_dir=config.data_dir,
        data_files=list(as_tuple(config.data_files)) or None,
    )
    if by_name_alone:
        source.lookups[key] = builder
    return builder.name, builder.config.data_files


def _hub_files() -> "AbstractFileSystem":
    """The Hub's file system as `datasets` opens it, so with the listings that it has cached."""
    from datasets.config import HF_ENDPOINT
    from huggingface_hub import HfFileSystem

    return HfFileSystem(endpoint=HF_ENDPOINT, token=None)


def _files_at(urls: list[str]) -> Iterator[File]:
    """The files with their sizes."""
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
            found = patiently(partial(storage.fs.ls, folder, detail=True), folder)
            infos = {info["name"]: info for info in found}
            files = [remote_file(storage, infos[path]) for path in paths]
        yield from files


@contextmanager
def _quiet_datasets() -> Iterator[ModuleType]:
    """Import `datasets`, and turn off its download counts, viewer requests and progress bars."""
    import datasets
    from huggingface_hub.utils.tqdm import disable_progress_bars

    config = datasets.config
    with _SETTINGS:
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


@contextmanager
def _patient_hub(dataset: str) -> Iterator[None]:
    """Have each request of the Hub's client wait out a rate limit. `datasets` would give up."""
    from huggingface_hub import get_session

    session: Any = get_session()
    send = session.send

    def send_patiently(request: object, **options: object) -> object:
        for _ in range(MOST_WAITS):
            response = send(request, **options)
            if response.status_code != 429 or (seconds := asked_wait(response.headers)) is None:
                return response
            response.close()
            wait(seconds, dataset)
        return send(request, **options)

    session.send = send_patiently
    try:
        yield
    finally:
        del session.send


@contextmanager
def _explained(dataset: str, source: CorpusSource) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise _explain(error, dataset, source) from None


def _explain(error: Exception, dataset: str, source: CorpusSource) -> UserError:
    kinds, message = kinds_of(error), str(error)
    if (passing := network_fault(error, dataset)) or "OfflineModeIsEnabled" in kinds:
        if passing and "rate limit" in str(passing):
            return passing
        return TransientError(
            f"{dataset} is not a file or folder, and the Hub can't be reached to look for such a "
            f"dataset ({type(error).__name__}). Check {source.key('path')} and the network."
        )
    if "GatedRepoError" in kinds or "is a gated dataset" in message:
        return gated_dataset(dataset)
    if "RepositoryNotFoundError" in kinds:
        return UserError(
            f"{source.key('path')}: {dataset} is neither a file, a folder nor a dataset on the "
            f"Hub.\nCheck the spelling. {_if_private()}"
        )
    if "RevisionNotFoundError" in kinds:
        return UserError(
            f"{source.key('revision')}: {dataset} has no revision {source.config.revision}. "
            "Name a branch, a tag or a commit."
        )
    if "scripts are no longer supported" in message:
        return UserError(
            f"{dataset} has a loading script, and scripts are no longer supported.\nIf the Hub has "
            f"made a Parquet branch of it, set {source.key('revision')}=refs/convert/parquet, and "
            f"give the configuration as {source.key('data_dir')}."
        )
    # `datasets` gives the configurations only as part of its messages.
    if names := re.search(r"(?:Available|available configs): \[(.*?)\]", message):
        name = source.config.name
        problem = f"has no configuration {name}" if name else "has several configurations"
        advice = suggest(str(name or ""), re.findall(r"'([^']*)'", names[1]))
        if name and names[1] == "'default'":
            advice = f"It has only one. To read one of its folders, set {source.key('data_dir')}."
        return UserError(f"{source.key('name')}: {dataset} {problem}. {advice}")
    keys = [source.key(key) for key in ("data_dir", "data_files") if source.sets(key)]
    advice = " and ".join(keys or [source.key("path")])
    return UserError(
        f"Can't list the files of {dataset}: {redacted_reason(error)}.\nCheck {advice}."
    )


def _if_private() -> str:
    from huggingface_hub import get_token

    if get_token():
        return "If it is private, your token may not read it; to use another, run: hf auth login"
    return "If it is private, log in first: run hf auth login, or set HF_TOKEN."
