"""From a source's paths to its files, in name order."""

import glob
import json
import os
import re
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenloom.corpus import folders
from tokenloom.corpus.faults import read_errors
from tokenloom.corpus.files import COMPRESSIONS, File, Storage
from tokenloom.corpus.folders import with_format
from tokenloom.corpus.formats.table import FORMAT_OF_ENDING
from tokenloom.corpus.hub_addresses import HUB_PREFIX, HubAddress, Pin, bare_address, hub_address
from tokenloom.corpus.hub_datasets import dataset_files, find_commit
from tokenloom.corpus.sources import CorpusSource, as_tuple, choose_split
from tokenloom.errors import UserError, plural, redact, suggest_path

_DATASET_KEYS = ("name", "split", "revision", "data_dir", "data_files")
_FILE_SUFFIXES = (*FORMAT_OF_ENDING, *COMPRESSIONS, ".tar", ".txt", ".zip")

_TAR_FORMATS = ("tar", "webdataset")
_IDENTIFIED_ARCHIVES = 8

_NOT_LIBRARY = frozenset({"dist-packages", "idle_test", "site-packages", "test", "tests"})


@dataclass(frozen=True)
class Listing:
    files: list[File]
    ignored: int = 0
    """How many other entries the folders held."""
    notes: tuple[str, ...] = ()
    pins: tuple[Pin, ...] = ()


def list_files(source: CorpusSource) -> Listing:
    """The source's files. One that several paths name is listed once."""
    if source.config.path is None:
        source.refuse([*_DATASET_KEYS, "format"], "the default corpus, which corpus.path replaces")
        return Listing(_standard_library())
    listing = _joined(_list_path(path, source) for path in as_tuple(source.config.path))
    distinct = {(file.name if file.storage else "", file.path): file for file in listing.files}
    return replace(listing, files=_identified([distinct[at] for at in sorted(distinct)], source))


def _identified(files: list[File], source: CorpusSource) -> list[File]:
    """The files, with a format for each tar archive. Many shards are taken to be like the first."""
    archives = [file for file in files if file.format.is_archive]
    if not archives:
        return files
    from tokenloom.corpus.formats.tar import identify

    known = {file: identify(file, source.config.format) for file in archives[:_IDENTIFIED_ARCHIVES]}
    first = known[archives[0]]
    for file in archives[_IDENTIFIED_ARCHIVES:]:
        known[file] = replace(file, format=first.format, members=first.members)
    return [known.get(file, file) for file in files]


def _joined(listings: Iterable[Listing]) -> Listing:
    listed = list(listings)
    files = [file for listing in listed for file in listing.files]
    notes = tuple(note for listing in listed for note in listing.notes)
    pins = tuple(pin for listing in listed for pin in listing.pins)
    return Listing(files, sum(listing.ignored for listing in listed), notes, pins)


def _list_path(typed: str, source: CorpusSource) -> Listing:
    if not typed:
        raise UserError(f"{source.key('path')} is empty. Name a file, a folder or a dataset.")
    if address := hub_address(typed):
        return _list_hub(typed, address, source)
    if "://" in typed:
        return _list_url(typed, source)
    with read_errors(typed):
        path = Path(typed).expanduser()
        exists = path.exists()
    if exists and path.is_dir():
        return _list_folder(path, source)
    if exists:
        source.refuse(_DATASET_KEYS, f"the file {typed}")
        return _list_file(folders.local_file(path), source)
    if glob.has_magic(typed):
        source.refuse(_DATASET_KEYS, f"the pattern {typed}")
        return _list_found(folders.expand_glob(path), typed, source)
    address = bare_address(typed)
    if address and not typed.endswith(_FILE_SUFFIXES) and not Path(address.dataset).parent.is_dir():
        return _list_hub(typed, address, source)
    raise UserError(f"{source.key('path')}: there is no file or folder {typed}. {_advice(path)}")


def _advice(path: Path) -> str:
    otherwise = f"Check the path; a Hub dataset is owner/name or {HUB_PREFIX}owner/name."
    return suggest_path(path) or otherwise


def _list_folder(folder: Path, source: CorpusSource) -> Listing:
    found = list(folders.walk(folder))
    saved = saved_files(list(filter(None, found)), str(folder.absolute()), source, str(folder))
    if saved is not None:
        return _not_empty(Listing(saved), str(folder), source)
    source.refuse(["revision"], f"the folder {folder}")
    if any(map(source.sets, _DATASET_KEYS)) or _shares_dataset(source):
        return _list_dataset(str(folder.absolute()), source)
    # Inherited keys may be meant for the Hub datasets among the sources, but a split that this
    # folder has must not be mixed with its others.
    if _has_split(folder, found, source.config.split):
        config = replace(source.config, name=None, data_dir=None, data_files=None)
        return _list_dataset(str(folder.absolute()), replace(source, config=config))
    return _list_found(found, str(folder), source)


def _shares_dataset(source: CorpusSource) -> bool:
    return "path" in source.inherited and any(getattr(source.config, key) for key in _DATASET_KEYS)


def _has_split(folder: Path, found: list[File | None], split: str | None) -> bool:
    paths = (file.path.removeprefix(str(folder.absolute())) for file in filter(None, found))
    is_data = (path for path in paths if path.endswith(_FILE_SUFFIXES))
    return split is not None and any(split in re.split(r"[-_./\\ ]", path) for path in is_data)


def _list_hub(typed: str, address: HubAddress, source: CorpusSource) -> Listing:
    """The files at an address, at one commit. Keys come before what a page's address says."""
    config = source.config
    if address.files is not None:
        source.refuse(_DATASET_KEYS, f"the URL {redact(typed)}")
        config = replace(config, revision=None)
    # A branch in the address is what the user happened to look at. A commit is meant.
    is_meant = "@" in typed or not config.revision
    own = replace(
        source,
        config=replace(
            config,
            revision=address.revision if address.revision and is_meant else config.revision,
            data_dir=config.data_dir or address.data_dir,
            name=config.name or address.name,
            split=config.split or address.split,
        ),
    )
    dataset, commit = find_commit(address.dataset, own)
    address = replace(address, dataset=dataset)
    if address.files is None:
        listing = _list_dataset(dataset, own, commit)
    else:
        listing = _list_url(address.url(commit), source)
    return replace(listing, pins=(Pin(typed, address, commit),))


def _list_dataset(dataset: str, source: CorpusSource, commit: str | None = None) -> Listing:
    files = dataset_files(dataset, source, commit)
    return _not_empty(_joined(_list_file(file, source) for file in files), dataset, source)


def _list_url(url: str, source: CorpusSource) -> Listing:
    storage, name = Storage(url), redact(url)
    if file := folders.single_file(storage):
        source.refuse(_DATASET_KEYS, f"the file {name}")
        if source.config.format != "text" and folders.is_web_page(file):
            raise UserError(
                f"{source.key('path')}: {name} answers with a web page, not a file of text.\nGive "
                f"the address of the raw file, or set {source.key('format')}=text to read the HTML."
            )
        return _list_file(file, source)
    found = list(folders.walk_url(storage))
    saved = saved_files(list(filter(None, found)), storage.opened[1], source, name)
    if saved is not None:
        return _not_empty(Listing(saved), name, source)
    source.refuse(_DATASET_KEYS, f"the URL {name}")
    return _list_found(found, name, source)


def _list_file(file: File, source: CorpusSource) -> Listing:
    if file.suffix == ".zip":
        outer = file.storage.fs.unstrip_protocol(file.path) if file.storage else file.path
        return _list_found(folders.walk_url(Storage(f"zip://::{outer}")), file.name, source)
    if file.suffix == ".tar" or source.config.format in _TAR_FORMATS:
        return Listing([with_format(file, "tar")])
    if file.suffix in folders.ARCHIVE_ENDINGS:
        raise UserError(f"{file.name} is an archive of files. Unpack it, and name the folder.")
    if file.suffix in folders.BINARY_ENDINGS and not source.config.format:
        raise UserError(
            f"{file.name}: {file.suffix} files aren't read. Convert it to text, JSONL, CSV or "
            f"Parquet, or set {source.key('format')} if it is one of those."
        )
    return Listing([folders.with_format(file, source.config.format)])


def _list_found(found: Iterable[File | None], name: str, source: CorpusSource) -> Listing:
    entries = list(found)
    present, notes = list(filter(None, entries)), []
    archives = [file for file in present if file.suffix == ".tar"]
    if source.config.format in _TAR_FORMATS or folders.only_archives(present):
        files = [with_format(file, "tar") for file in archives]
    else:
        files = folders.choose_corpus(present, source.config.format)
        if sum(file.size or 0 for file in archives) > sum(file.size or 0 for file in files):
            notes.append(
                f"Left out, as other text lies beside them: {plural(len(archives), 'tar file')}. "
                f"To read those, end {source.key('path')} in *.tar*."
            )
    return _not_empty(Listing(files, len(entries) - len(files), tuple(notes)), name, source)


def _not_empty(listing: Listing, name: str, source: CorpusSource) -> Listing:
    if listing.files:
        return listing
    problem = "matches no file" if glob.has_magic(name) else "holds no file"
    if listing.ignored:
        problem += f" of text or records, only {listing.ignored:,} hidden, binary or other ones"
    raise UserError(f"{source.key('path')}: {name} {problem}. Check the path, or name the files.")


def _standard_library() -> list[File]:
    """The default corpus: Python's own modules. `pydoc_data` holds the prose of `help()`."""
    root = sysconfig.get_path("stdlib")
    files = []
    for folder, subfolders, names in os.walk(root):
        # The config folder and _sysconfigdata describe the machine that built this Python.
        subfolders[:] = filter(str.isidentifier, set(subfolders) - _NOT_LIBRARY)
        files += [
            folders.local_file(path)
            for name in names
            if name.endswith(".py") and not name.startswith(("_sysconfigdata", "sitecustomize"))
            if (path := Path(folder, name)).is_file()
        ]
    if not files:
        raise UserError(f"This Python keeps no source of its library in {root}. Set corpus.path.")
    return sorted(files, key=lambda file: file.path)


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


def _json_list(file: File, key: str) -> list[Any]:
    with read_errors(file.name), file.open() as stream:
        return list(json.load(stream)[key])
