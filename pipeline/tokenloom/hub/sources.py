"""From what the user named to the files that may be sent, chosen by a list and never by default."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tokenloom.errors import UserError, suggest_path
from tokenloom.folder.public import is_hub_id
from tokenloom.hub.connection import Connection
from tokenloom.hub.names import CARD, is_tokenizer_file, is_vocabulary, known_files
from tokenloom.hub.repository import MAIN, take_snapshot
from tokenloom.pretrained.tensors import INDEX, weight_files
from tokenloom.runtime.manifest import MANIFEST, Kind, is_ours, read_manifest, write_json
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import load_pretrained

PLAIN_CLASS = {"tokenizer_class": "PreTrainedTokenizerFast"}
_TEMPLATES = "additional_chat_templates"


@dataclass(frozen=True)
class Source:
    files: dict[str, Path]
    left_out: list[str]
    manifest: dict[str, Any] | None
    """Only if tokenloom wrote it."""


def open_source(name: str, progress: Progress) -> Source:
    files, path = Files(name), Path(name).expanduser()
    if files.folder:
        present = _names_in(files.folder)
    elif path.is_file():
        present = {"tokenizer.json"}
    else:
        present = _names_on_hub(name, progress)
    manifest = _manifest(files) if MANIFEST in present else None
    if path.is_file() and (not manifest or manifest["format"] != "tokenloom-tokenizer"):
        # Who names a model's tokenizer.json doesn't mean its weights.
        manifest, wanted = None, {*filter(is_tokenizer_file, present), *present & {"config.json"}}
    elif manifest:
        wanted = {*manifest["files"], MANIFEST}
    else:
        wanted = known_files(present)
        wanted |= set(weight_files(files)) if INDEX in wanted else set()
    if not any(map(is_vocabulary, wanted)):
        raise UserError(f"{name} holds no tokenizer. Give a tokenizer or model folder.")
    found = _fetched(name, wanted, files.fetch)
    unremarkable = {f"{_TEMPLATES}/", ".gitattributes", ".cache/"}  # a download has the last two
    return Source(found, sorted(present - wanted - unremarkable), manifest)


def save_loaded(tokenizer: Any, folder: Path) -> None:
    """In a form that transformers 4 loads too, and without the padding that its last call left."""
    backend = load_pretrained(tokenizer).spec.backend()
    folder.mkdir()
    if hasattr(tokenizer, "save_pretrained"):
        tokenizer.save_pretrained(folder)
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        if settings.get("tokenizer_class") == "TokenizersBackend":
            settings |= PLAIN_CLASS
        if isinstance(settings.get("extra_special_tokens"), list):
            settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
        write_json(folder / "tokenizer_config.json", settings)
    (folder / "tokenizer.json").write_bytes(backend.to_str(pretty=True).encode())


def _names_in(folder: Path) -> set[str]:
    """A folder within counts as one name, since it may be a huge one such as .git."""
    entries = [*folder.iterdir(), *folder.glob(f"{_TEMPLATES}/*")]
    return {each.relative_to(folder).as_posix() + "/" * each.is_dir() for each in entries}


def _names_on_hub(name: str, progress: Progress) -> set[str]:
    hub = Connection(name, progress)
    # A mistyped path mustn't turn into a stranger's repository.
    could_be = is_hub_id(name) and not name.endswith(".json") and not Path(name).parent.is_dir()
    if not (snapshot := could_be and hub.retrying(lambda: take_snapshot(hub, MAIN))):
        remedy = suggest_path(Path(name)) or "Give a folder, a file or a Hub id."
        raise UserError(f"There is no tokenizer at {name}. {remedy}")
    return set(snapshot.files)


def _manifest(files: Files) -> dict[str, Any] | None:
    path = files.fetch(MANIFEST)
    if not path or not is_ours(path.parent):
        return None
    written = (files.read_json(MANIFEST) or {}).get("format")
    kinds: dict[Any, Kind] = {"tokenloom-tokenizer": "tokenizer", "tokenloom-model": "model"}
    if written not in kinds:
        raise UserError(
            f"{files.name} is a {written} folder. Those hold corpus text, and are never "
            "published. Give a tokenizer or model folder."
        )
    return read_manifest(path.parent, kinds[written])


def _fetched(source: str, names: set[str], fetch: Callable[[str], Path | None]) -> dict[str, Path]:
    found = {}
    for name in sorted(names):
        inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
        if inside and (path := fetch(name)):
            found[name] = path
        elif name != CARD:
            raise UserError(f"{source} is incomplete: it lacks {name}. Restore that file.")
    return found
