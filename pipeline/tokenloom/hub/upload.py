"""Choose the files to publish, stage a copy of them with local paths cut, and check that copy."""

import hashlib
import io
import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import yaml
from huggingface_hub import CommitOperationAdd
from huggingface_hub.hf_api import RepoFile

from tokenloom.config.files import dump_config, read_config
from tokenloom.config.schema import GIVEN_IN_PYTHON
from tokenloom.errors import UserError, suggest_path
from tokenloom.folder.public import is_hub_id, public_config, public_manifest, public_settings
from tokenloom.hub.connection import MAIN, Connection
from tokenloom.hub.names import (
    CARD,
    RUN_CONFIG,
    is_tokenizer_file,
    is_vocabulary,
    is_weights,
    known_files,
)
from tokenloom.measure.checks.examine import examine_in_child
from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.vocab_table.file import VOCAB_TABLE
from tokenloom.pretrained.tensors import INDEX, weight_files
from tokenloom.runtime.manifest import (
    MANIFEST,
    Json,
    Kind,
    file_sha256,
    is_ours,
    json_bytes,
    read_manifest,
    write_json,
)
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer, load_pretrained

PLAIN_CLASS = {"tokenizer_class": "PreTrainedTokenizerFast"}
_TEMPLATES = "additional_chat_templates"
_ANY_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{34}\b")
_HOME = re.compile(rb"(?<![\w.])(?:/home/|/Users/|/root/|[A-Z]:\\Users\\)[\w.-]+")


class UploadFile:
    """A file to send, which can tell whether a repository has it already."""

    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        self.size = len(source) if isinstance(source, bytes) else source.stat().st_size

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    @cached_property
    def sha256(self) -> str:
        return self._digest("sha256", b"")

    def matches(self, remote: RepoFile | None) -> bool:
        if remote is None or remote.size != self.size:
            return False
        if remote.lfs:
            return remote.lfs.sha256 == self.sha256
        algorithm = "sha256" if len(remote.blob_id) == 64 else "sha1"
        return remote.blob_id == self._digest(algorithm, b"blob %d\0" % self.size)

    def addition(self, name: str) -> CommitOperationAdd:
        operation = CommitOperationAdd(name, self.source)
        operation.upload_info.sha256 = bytes.fromhex(self.sha256)  # saves reading weights again
        return operation

    def _digest(self, algorithm: str, prefix: bytes) -> str:
        source = self.source
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, prefix)).hexdigest()


@dataclass(frozen=True)
class ChosenFiles:
    files: dict[str, Path]
    left_out: list[str]
    manifest: Json | None
    """Only if tokenloom wrote it."""


@dataclass(frozen=True)
class StagedUpload:
    """A private copy of what is to be sent. It is this copy that is checked."""

    folder: Path
    files: dict[str, UploadFile]
    manifest: Json | None
    """Ours, in its public form."""
    config: Json
    """The stored config of the run that wrote it, with its local paths. Empty for a stranger's."""
    left_out: list[str]
    notes: list[str]


def choose_files(name: str, progress: Progress) -> ChosenFiles:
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
        # Its counts tell more of the corpus than the tokenizer does.
        wanted = {*manifest["files"], MANIFEST} - {VOCAB_TABLE}
    else:
        wanted = known_files(present)
        wanted |= set(weight_files(files)) if INDEX in wanted else set()
    if not any(map(is_vocabulary, wanted)):
        raise UserError(f"{name} holds no tokenizer. Give a tokenizer or model folder.")
    found = _fetched(files, wanted)
    unremarkable = {f"{_TEMPLATES}/", ".gitattributes", ".cache/"}  # a download has the last two
    return ChosenFiles(found, sorted(present - wanted - unremarkable), manifest)


def save_loaded(tokenizer: object, folder: Path) -> None:
    """Save a loaded tokenizer so that transformers 4 loads it, without its last call's padding."""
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


def stage_upload(source: ChosenFiles, folder: Path, login: str | None) -> StagedUpload:
    config = _stored_config(source.files[RUN_CONFIG]) if RUN_CONFIG in source.files else {}
    manifest = public_manifest(source.manifest, config) if source.manifest else None
    contents = {name: _public_form(name, path) for name, path in source.files.items()}
    if config:
        contents[RUN_CONFIG] = dump_config(public_config(config)).encode()
    if manifest:
        contents[MANIFEST] = json_bytes(manifest)
    if not contents.keys() & {"tokenizer_config.json", "config.json"}:
        contents["tokenizer_config.json"] = json_bytes(PLAIN_CLASS)  # AutoTokenizer needs a class
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            _link(folder / name, content.resolve())
        else:
            _refuse_tokens(name, content, login)
            (folder / name).write_bytes(content)
    files = {name: UploadFile(folder / name) for name in contents}
    return StagedUpload(folder, files, manifest, config, source.left_out, _notes(source, config))


def _link(link: Path, target: Path) -> None:
    """Windows lets few users make a symbolic link, and a hard one can't cross drives."""
    for make in (link.symlink_to, link.hardlink_to):
        with suppress(OSError):
            return make(target)
    shutil.copyfile(target, link)


def _names_in(folder: Path) -> set[str]:
    """List a folder. A folder within counts as one name, since it may be huge, as .git is."""
    entries = [*folder.iterdir(), *folder.glob(f"{_TEMPLATES}/*")]
    return {
        each.relative_to(folder).as_posix() + ("/" if each.is_dir() else "") for each in entries
    }


def _names_on_hub(name: str, progress: Progress) -> set[str]:
    hub = Connection(name, progress)
    # A mistyped path mustn't turn into a stranger's repository.
    could_be = is_hub_id(name) and not name.endswith(".json") and not Path(name).parent.is_dir()
    if not (snapshot := could_be and hub.retrying(lambda: hub.take_snapshot(MAIN))):
        remedy = suggest_path(Path(name)) or "Give a folder, a file or a Hub id."
        raise UserError(f"There is no tokenizer at {name}. {remedy}")
    return set(snapshot.files)


def _manifest(files: Files) -> Json | None:
    path = files.fetch(MANIFEST)
    if not path or not is_ours(path.parent):
        return None
    written = (files.read_json(MANIFEST) or {}).get("format")
    kinds: dict[object, Kind] = {"tokenloom-tokenizer": "tokenizer", "tokenloom-model": "model"}
    if written not in kinds:
        raise UserError(
            f"{files.name} is a {written} folder. Those hold corpus text, and are never "
            "published. Give a tokenizer or model folder."
        )
    return read_manifest(path.parent, kinds[written])


def _fetched(files: Files, wanted: set[str]) -> dict[str, Path]:
    found = {}
    for name in sorted(wanted):
        inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
        if inside and (path := files.fetch(name)):
            found[name] = path
        elif name != CARD:
            raise UserError(f"{files.name} is incomplete: it lacks {name}. Restore that file.")
    return found


def _stored_config(path: Path) -> Json:
    read_config(path)  # for its errors; it leaves values untyped
    config = yaml.safe_load(path.read_bytes()) or {}
    if not isinstance(config.get("corpus"), dict):
        raise UserError(
            f"{path} is no longer the record of a run, so its paths can't be told from Hub ids. "
            f"Restore it, or remove {MANIFEST} to publish without both."
        )
    return {key: value for key, value in config.items() if key != "version"}


def _public_form(name: str, path: Path) -> Path | bytes:
    """A file's content with local paths cut. Weights are not read, and stay where they are."""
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
    return content if as_it_was else json_bytes(public)


def _refuse_tokens(name: str, content: bytes, login: str | None) -> None:
    own = login and login.startswith("hf_") and len(login) > 10 and login.encode() in content
    if own or _ANY_TOKEN.search(content):
        raise UserError(f"{name} holds a Hub token, so nothing was sent. Take the token out of it.")


def _notes(source: ChosenFiles, config: Json) -> list[str]:
    notes = []
    if source.manifest and (unlisted := sorted(known_files(set(source.left_out)))):
        notes.append(
            f"{MANIFEST} doesn't list {', '.join(unlisted)}. To send all the tokenizer and model "
            f"files in the folder, remove {MANIFEST}."
        )
    if source.manifest and source.manifest["format"] == "tokenloom-tokenizer":
        now = file_sha256(source.files["tokenizer.json"])
        if now != source.manifest["fingerprint"]:
            notes.append("tokenizer.json changed after training, so the card's figures are stale.")
    if CARD in source.files and (path := _HOME.search(source.files[CARD].read_bytes())):
        notes.append(f"{CARD} is sent as you wrote it, and has the path {path[0].decode()}.")
    corpus = config.get("corpus") or {}
    if any(each.get("drop") for each in (corpus, *(corpus.get("sources") or {}).values())):
        notes.append(f"The patterns of corpus.drop are in {RUN_CONFIG} and the card.")
    if config.get("ban"):
        notes.append(f"The patterns of ban are in {RUN_CONFIG} and the card.")
    return notes


def check_upload(
    upload: StagedUpload, name: str, *, force: bool
) -> tuple[LoadedTokenizer, list[str]]:
    """The upload's tokenizer, and what to warn of. `name` is what the user calls it."""

    def as_named(text: str) -> str:
        return text.replace(str(upload.folder), name)

    try:
        examined = examine_in_child(str(upload.folder))
    except UserError as error:
        raise UserError(as_named(str(error))) from None
    errors = [each for each in examined.findings if each.severity == "error"]
    if examined.pretrained is None:
        raise UserError(as_named(f"{name} doesn't load: {errors[0].example}.\n{errors[0].remedy}"))
    inherited = _inherited(errors, upload.config.get("base"))
    own = [each for each in errors if each not in inherited]
    if own and not force:
        more = f" (and {len(own) - 1} more)" if len(own) > 1 else ""
        raise UserError(
            as_named(f"{name} fails the check {own[0].name}{more}: {own[0].message}\n")
            + f"{own[0].remedy} tokenloom check shows the details, and force=true publishes anyway."
        )
    warnings = [each for each in examined.findings if each.severity == "warning"]
    return examined.pretrained, [
        as_named(f"{prefix}{each.name}: {each.message}")
        for prefix, some in (("Forced past ", own), ("As in the base, ", inherited), ("", warnings))
        for each in some
    ]


def _inherited(errors: list[Finding], base: str | None) -> list[Finding]:
    if not errors or base is None or base == GIVEN_IN_PYTHON:
        return []
    try:
        faults = {(each.name, each.subject) for each in examine_in_child(base).findings}
    except UserError:  # the base is gone, so nothing shows whose faults these are
        return []
    return [each for each in errors if (each.name, each.subject) in faults]
