"""What one commit must add, replace and delete, and whether that endangers a model's weights."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.errors import UserError, listed
from tokenloom.hub import names
from tokenloom.hub.cards import Card, card_to_send
from tokenloom.hub.connection import Snapshot
from tokenloom.hub.names import CARD, RUN_CONFIG
from tokenloom.hub.upload import StagedUpload, UploadFile
from tokenloom.measure.comparison import compare
from tokenloom.pretrained.config import stated_rows
from tokenloom.runtime.manifest import MANIFEST, json_bytes
from tokenloom.tokenizer.loading import LoadedTokenizer, load_pretrained


@dataclass(frozen=True)
class Changes:
    files: dict[str, UploadFile]
    """All of ours that the repository is to hold, whether or not it does already."""
    added: list[str]
    replaced: list[str]
    deleted: list[str]
    kept: list[str]
    """The repository's files that stay, although the upload has its own of that name."""
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.replaced or self.deleted)

    def missing_from(self, snapshot: Snapshot) -> list[str]:
        """The files in which `snapshot` is not what these changes lead to."""
        wrong = [n for n, file in self.files.items() if not file.matches(snapshot.files.get(n))]
        return wrong + [name for name in self.deleted if name in snapshot.files]


@dataclass(frozen=True)
class Proposal:
    """What the user wants a repository to serve."""

    upload: StagedUpload
    tokenizer: LoadedTokenizer
    card: Card
    stated: Mapping[str, object]
    """The card's metadata that keys gave."""
    force: bool

    def changes_to(self, remote: Snapshot) -> Changes:
        """What that takes. Changes that would break the repository's model are refused."""
        changes = _plan_changes(self.upload, self.card, self.stated, remote)
        objections, notes = _weigh_risks(self.tokenizer, changes, remote)
        if objections and not self.force:
            raise UserError(
                f"{objections[0]}\nIds are bound to weights. Choose another repo, adapt "
                "the model with extend or transplant, or pass force=true."
            )
        return replace(changes, notes=(*(f"Forced: {each}" for each in objections), *notes))


def _plan_changes(
    upload: StagedUpload, card: Card, stated: Mapping[str, object], remote: Snapshot
) -> Changes:
    record = remote.read_json(MANIFEST)
    is_our_record = str(record.get("format")).startswith("tokenloom-")
    earlier = {MANIFEST, *record.get("files", ())} if is_our_record else set()
    theirs = _theirs(set(upload.files), remote, earlier)
    files = {name: file for name, file in upload.files.items() if name not in {*theirs, CARD}}

    spec = upload.files.get("tokenizer.json")
    same = bool(spec and spec.matches(remote.files.get("tokenizer.json")))
    if (content := card_to_send(card, stated, remote, same_tokenizer=same)) is not None:
        files[CARD] = UploadFile(content)
    else:
        theirs.add(CARD)
    if upload.manifest and MANIFEST in files:
        sent = sorted(files.keys() - {MANIFEST})
        files[MANIFEST] = UploadFile(json_bytes(upload.manifest | {"files": sent}))

    outdated = earlier & {MANIFEST, RUN_CONFIG}  # they would describe another tokenizer
    deleted = [
        name
        for name in sorted(remote.files.keys() - files.keys())
        if names.is_tokenizer_file(name)
        or names.shadows_model(name, set(files))
        or name in outdated
    ]
    differing = [name for name in sorted(files) if not files[name].matches(remote.files.get(name))]
    return Changes(
        files,
        added=[name for name in differing if name not in remote.files],
        replaced=[name for name in differing if name in remote.files],
        deleted=deleted,
        kept=sorted(theirs & remote.files.keys()),
    )


def _theirs(ours: set[str], remote: Snapshot, earlier: set[str]) -> set[str]:
    """Those of our names that mean something else in this repository."""
    taken = (remote.files.keys() & {MANIFEST, RUN_CONFIG}) - earlier
    if MANIFEST in taken:  # without it, nothing would mark the config as ours
        taken.add(RUN_CONFIG)
    if names.has_model(set(remote.files)) and not names.has_model(ours):
        settings = filter(names.is_model_setting, remote.files)
        taken |= {name for name in settings if not name.startswith("adapter_")}
    return taken & ours


def _weigh_risks(
    tokenizer: LoadedTokenizer, changes: Changes, remote: Snapshot
) -> tuple[list[str], list[str]]:
    """Objections, which only `force` overrides, and notes. Ids are bound to weights."""
    objections: list[str] = []
    notes, repo = [], remote.hub.repo
    weights = sorted(filter(names.is_weights, remote.files))
    touched = [*changes.added, *changes.replaced, *changes.deleted]
    replaces_model = names.has_model(set(changes.files))
    others = [name for name in weights if name not in {*changes.files, *changes.deleted}]
    if others and replaces_model and any(map(names.is_checkpoint_file, touched)):
        notes.append(f"These older weights stay as they are: {listed(others, 5, rest='')}.")
    if not weights or not any(map(names.is_tokenizer_file, touched)):
        return objections, notes

    holds = f"{repo} holds weights ({weights[0]})"
    old_size = 0
    if files := _download_tokenizer(remote):
        if not (old := _load(files)):
            objections.append(f"{holds}, and its tokenizer can't be loaded for comparison.")
            return objections, notes
        old_size, found = old.size, compare(tokenizer, old, ("yours", "the repository's"))
        if found.verdict == "incompatible" or found.extension == "b":
            objections.append(
                f"{holds} and a tokenizer that yours is incompatible with. {found.differences[0]}"
            )
        elif found.verdict == "equivalent":
            notes += found.differences
    elif not replaces_model:
        notes.append(f"{holds} but no tokenizer, so nothing shows that this one fits them.")

    if not replaces_model and tokenizer.size > old_size:
        rows = stated_rows(remote.read_json("config.json"))
        if tokenizer.size > (rows or old_size or tokenizer.size):
            objections.append(
                f"{holds} for {rows or old_size:,} ids, and your tokenizer has {tokenizer.size:,}."
            )
    return objections, notes


def _download_tokenizer(remote: Snapshot) -> dict[str, bytes]:
    own = list(filter(names.is_tokenizer_file, remote.files))
    if not any(map(names.is_vocabulary, own)):
        return {}
    return {name: remote.read(name) for name in [*own, *remote.files.keys() & {"config.json"}]}


def _load(files: Mapping[str, bytes]) -> LoadedTokenizer | None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        # A model with code of its own doesn't load here, but its tokenizer.json still tells.
        lone = Path(folder, "lone.json")
        lone.write_bytes(files.get("tokenizer.json", b""))
        for source in (folder, str(lone)):
            try:
                return load_pretrained(source)
            except UserError:
                continue
    return None
