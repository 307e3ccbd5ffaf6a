"""From a source's paths to its files, in name order."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.corpus.faults import reaching
from tokenloom.corpus.files import COMPRESSIONS, RECORD_FORMATS, File, Storage
from tokenloom.corpus.folders import choose_corpus, is_archive, is_binary_by_name, with_format
from tokenloom.corpus.hub import dataset_files
from tokenloom.corpus.local import expand_glob, local_file, walk
from tokenloom.corpus.remote import single_file, walk_url
from tokenloom.corpus.saved import saved_files
from tokenloom.corpus.sources import Source, as_tuple
from tokenloom.errors import UserError, suggest_path
from tokenloom.runtime.redact import redact

DATASET_KEYS = ("name", "split", "revision", "data_dir", "data_files")
_HUB_PREFIX = "hf://datasets/"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (*RECORD_FORMATS, *COMPRESSIONS, ".txt", ".zip")


@dataclass(frozen=True)
class Listing:
    files: list[File]
    ignored: int = 0


def list_files(source: Source) -> Listing:
    """A file that several paths name is read once."""
    listing = _joined(_list_path(path, source) for path in as_tuple(source.config.path))
    distinct = {(file.name if file.storage else "", file.path): file for file in listing.files}
    return Listing([distinct[place] for place in sorted(distinct)], listing.ignored)


def _joined(listings: Iterable[Listing]) -> Listing:
    listed = list(listings)
    files = [file for listing in listed for file in listing.files]
    return Listing(files, sum(listing.ignored for listing in listed))


def _list_path(typed: str, source: Source) -> Listing:
    if not typed:
        raise UserError(f"{source.key('path')} is empty. Name a file, a folder or a dataset.")
    if typed.startswith(_HUB_PREFIX) and _HUB_ID.fullmatch(dataset := typed[len(_HUB_PREFIX) :]):
        return _list_dataset(dataset, source, on_hub=True)
    if "://" in typed:
        return _list_url(typed, source)
    with reaching(typed):
        path = Path(typed).expanduser()
        exists = path.exists()
    if exists and path.is_dir():
        return _list_folder(path, source)
    if exists:
        source.refuse(DATASET_KEYS, f"the file {typed}")
        return _named(local_file(path), source)
    if glob.has_magic(typed):
        source.refuse(DATASET_KEYS, f"the pattern {typed}")
        return _chosen(expand_glob(path), typed, source)
    if _HUB_ID.fullmatch(typed) and not typed.endswith(_FILE_SUFFIXES) and not path.parent.is_dir():
        return _list_dataset(typed, source, on_hub=True)
    raise UserError(f"{source.key('path')}: there is no file or folder {typed}. {_advice(path)}")


def _advice(path: Path) -> str:
    otherwise = f"Check the path; a Hub dataset is owner/name or {_HUB_PREFIX}owner/name."
    return suggest_path(path) or otherwise


def _list_folder(folder: Path, source: Source) -> Listing:
    found = list(walk(folder))
    saved = saved_files(list(filter(None, found)), str(folder.absolute()), source, str(folder))
    if saved is not None:
        return _not_empty(Listing(saved), str(folder), source)
    source.refuse(["revision"], f"the folder {folder}")
    if any(map(source.sets, DATASET_KEYS)) or _shares_dataset(source):
        return _list_dataset(str(folder.absolute()), source, on_hub=False)
    # Inherited keys may be meant for the Hub datasets among the sources, but a split that this
    # folder has must not be mixed with its others.
    if _has_split(folder, found, source.config.split):
        config = replace(source.config, name=None, data_dir=None, data_files=None)
        return _list_dataset(str(folder.absolute()), replace(source, config=config), on_hub=False)
    return _chosen(found, str(folder), source)


def _shares_dataset(source: Source) -> bool:
    return "path" in source.inherited and any(getattr(source.config, key) for key in DATASET_KEYS)


def _has_split(folder: Path, found: list[File | None], split: str | None) -> bool:
    paths = (file.path.removeprefix(str(folder.absolute())) for file in filter(None, found))
    is_data = (path for path in paths if path.endswith(_FILE_SUFFIXES))
    return split is not None and any(split in re.split(r"[-_./\\ ]", path) for path in is_data)


def _list_dataset(dataset: str, source: Source, *, on_hub: bool) -> Listing:
    files = dataset_files(dataset, source, on_hub=on_hub)
    return _not_empty(_joined(_named(file, source) for file in files), dataset, source)


def _list_url(url: str, source: Source) -> Listing:
    storage, name = Storage(url), redact(url)
    if file := single_file(storage):
        source.refuse(DATASET_KEYS, f"the file {name}")
        return _named(file, source)
    found = list(walk_url(storage))
    saved = saved_files(list(filter(None, found)), storage.opened[1], source, name)
    if saved is not None:
        return _not_empty(Listing(saved), name, source)
    source.refuse(DATASET_KEYS, f"the URL {name}")
    return _chosen(found, name, source)


def _named(file: File, source: Source) -> Listing:
    if file.suffix == ".zip":
        outer = file.storage.fs.unstrip_protocol(file.path) if file.storage else file.path
        return _chosen(walk_url(Storage(f"zip://::{outer}")), file.name, source)
    if is_archive(file):
        raise UserError(f"{file.name} is an archive of files. Unpack it, and name the folder.")
    if is_binary_by_name(file) and not source.config.format:
        raise UserError(
            f"{file.name}: {file.suffix} files aren't read. Convert it to text, JSONL, CSV or "
            f"Parquet, or set {source.key('format')} if it is one of those."
        )
    return Listing([with_format(file, source.config.format)])


def _chosen(found: Iterable[File | None], name: str, source: Source) -> Listing:
    entries = list(found)
    files = choose_corpus(list(filter(None, entries)), source.config.format)
    return _not_empty(Listing(files, len(entries) - len(files)), name, source)


def _not_empty(listing: Listing, name: str, source: Source) -> Listing:
    if listing.files:
        return listing
    problem = "matches no file" if glob.has_magic(name) else "holds no file"
    if listing.ignored:
        problem += f" of text or records, only {listing.ignored:,} hidden, binary or other ones"
    raise UserError(f"{source.key('path')}: {name} {problem}. Check the path, or name the files.")
