"""A private copy of what is to be sent, with local paths cut. It is this copy that is checked."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tokenloom.config.files import dump_config, read_config
from tokenloom.errors import UserError
from tokenloom.folder.public import public_config, public_manifest, public_settings
from tokenloom.hub.content import Content
from tokenloom.hub.names import CARD, RUN_CONFIG, is_weights, known_files
from tokenloom.hub.sources import PLAIN_CLASS, Source
from tokenloom.runtime.manifest import MANIFEST

_ANY_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{34}\b")
_HOME = re.compile(rb"(?<![\w.])(?:/home/|/Users/|/root/|[A-Z]:\\Users\\)[\w.-]+")


@dataclass(frozen=True)
class Parcel:
    folder: Path
    files: dict[str, Content]
    manifest: dict[str, Any] | None
    """Ours, in its public form."""
    config: dict[str, Any]
    """The stored config of the run that wrote it, with its local paths. Empty for a stranger's."""
    left_out: list[str]
    notes: list[str]


def pack(source: Source, folder: Path, login: str | None) -> Parcel:
    config = _stored_config(source.files[RUN_CONFIG]) if RUN_CONFIG in source.files else {}
    manifest = public_manifest(source.manifest, config) if source.manifest else None
    contents = {name: _public_form(name, path) for name, path in source.files.items()}
    if config:
        contents[RUN_CONFIG] = dump_config(public_config(config)).encode()
    if manifest:
        contents[MANIFEST] = as_json(manifest)
    if not contents.keys() & {"tokenizer_config.json", "config.json"}:
        contents["tokenizer_config.json"] = as_json(PLAIN_CLASS)  # AutoTokenizer needs a class
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            (folder / name).symlink_to(content.resolve())
        else:
            _refuse_tokens(name, content, login)
            (folder / name).write_bytes(content)
    files = {name: Content(folder / name) for name in contents}
    return Parcel(folder, files, manifest, config, source.left_out, _notes(source, config))


def as_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode() + b"\n"


def _stored_config(path: Path) -> dict[str, Any]:
    read_config(path)  # for its errors; it leaves values untyped
    config = yaml.safe_load(path.read_bytes()) or {}
    if not isinstance(config.get("corpus"), dict):
        raise UserError(
            f"{path} is no longer the record of a run, so its paths can't be told from Hub ids. "
            f"Restore it, or remove {MANIFEST} to publish without both."
        )
    return {key: value for key, value in config.items() if key != "version"}


def _public_form(name: str, path: Path) -> Path | bytes:
    """Weights stay where they are."""
    try:
        with path.open("rb") as file:
            if is_weights(name):
                return path
            content = file.read()
        if not name.endswith("config.json"):
            return content
        settings = json.loads(content)
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Check its owner.") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Mend or replace it.") from error
    public = public_settings(settings)
    as_it_was = public == settings and content.lstrip().startswith(b"{")  # loaders refuse a BOM
    return content if as_it_was else as_json(public)


def _refuse_tokens(name: str, content: bytes, login: str | None) -> None:
    own = login and login.startswith("hf_") and len(login) > 10 and login.encode() in content
    if own or _ANY_TOKEN.search(content):
        raise UserError(f"{name} holds a Hub token, so nothing was sent. Take the token out of it.")


def _notes(source: Source, config: dict[str, Any]) -> list[str]:
    notes = []
    if source.manifest and (unlisted := sorted(known_files(set(source.left_out)))):
        notes.append(
            f"{MANIFEST} doesn't list {', '.join(unlisted)}. To send all the tokenizer and model "
            f"files in the folder, remove {MANIFEST}."
        )
    if source.manifest and source.manifest["format"] == "tokenloom-tokenizer":
        now = hashlib.sha256(source.files["tokenizer.json"].read_bytes()).hexdigest()
        if now != source.manifest["fingerprint"]:
            notes.append("tokenizer.json changed after training, so the card's figures are stale.")
    if CARD in source.files and (path := _HOME.search(source.files[CARD].read_bytes())):
        notes.append(f"{CARD} is sent as you wrote it, and has the path {path[0].decode()}.")
    corpus = config.get("corpus") or {}
    if any(each.get("drop") for each in (corpus, *(corpus.get("sources") or {}).values())):
        notes.append(f"The patterns of corpus.drop are in {RUN_CONFIG} and the card.")
    return notes
