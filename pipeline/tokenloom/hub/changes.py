"""What one commit must add, replace and delete for a repository to serve a parcel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenloom.hub import names
from tokenloom.hub.cards import Card, card_to_send
from tokenloom.hub.content import Content
from tokenloom.hub.names import CARD, RUN_CONFIG
from tokenloom.hub.parcel import Parcel, as_json
from tokenloom.hub.repository import Snapshot
from tokenloom.runtime.manifest import MANIFEST


@dataclass(frozen=True)
class Changes:
    files: dict[str, Content]
    """All of ours that the repository is to hold, whether or not it does already."""
    added: list[str]
    replaced: list[str]
    deleted: list[str]
    kept: list[str]
    """The repository's files that stay, although the parcel has its own of that name."""

    def __bool__(self) -> bool:
        return bool(self.added or self.replaced or self.deleted)

    def missing_from(self, snapshot: Snapshot) -> list[str]:
        """The files in which `snapshot` is not what these changes lead to."""
        wrong = [n for n, file in self.files.items() if not file.matches(snapshot.files.get(n))]
        return wrong + [name for name in self.deleted if name in snapshot.files]


def plan_changes(parcel: Parcel, card: Card, stated: Mapping[str, Any], there: Snapshot) -> Changes:
    record = there.read_json(MANIFEST)
    is_our_record = str(record.get("format")).startswith("tokenloom-")
    earlier = {MANIFEST, *record.get("files", ())} if is_our_record else set()
    theirs = _theirs(set(parcel.files), there, earlier)
    files = {name: file for name, file in parcel.files.items() if name not in {*theirs, CARD}}

    spec = parcel.files.get("tokenizer.json")
    same = bool(spec and spec.matches(there.files.get("tokenizer.json")))
    if (content := card_to_send(card, stated, there, same_tokenizer=same)) is not None:
        files[CARD] = Content(content)
    else:
        theirs.add(CARD)
    if parcel.manifest and MANIFEST in files:
        listed = sorted(files.keys() - {MANIFEST})
        files[MANIFEST] = Content(as_json(parcel.manifest | {"files": listed}))

    outdated = earlier & {MANIFEST, RUN_CONFIG}  # they would describe another tokenizer
    deleted = [
        name
        for name in sorted(there.files.keys() - files.keys())
        if names.is_tokenizer_file(name)
        or names.shadows_model(name, set(files))
        or name in outdated
    ]
    differing = [name for name in sorted(files) if not files[name].matches(there.files.get(name))]
    return Changes(
        files,
        added=[name for name in differing if name not in there.files],
        replaced=[name for name in differing if name in there.files],
        deleted=deleted,
        kept=sorted(theirs & there.files.keys()),
    )


def _theirs(ours: set[str], there: Snapshot, earlier: set[str]) -> set[str]:
    """Those of our names that mean something else in this repository."""
    taken = (there.files.keys() & {MANIFEST, RUN_CONFIG}) - earlier
    if MANIFEST in taken:  # without it, nothing would mark the config as ours
        taken.add(RUN_CONFIG)
    if names.has_model(set(there.files)) and not names.has_model(ours):
        settings = filter(names.is_model_setting, there.files)
        taken |= {name for name in settings if not name.startswith("adapter_")}
    return taken & ours
