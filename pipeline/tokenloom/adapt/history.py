"""Which rows of a folder the model was not pretrained with, carried from command to command."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from tokenloom.adapt.change import Change
from tokenloom.errors import UserError, listed, plural
from tokenloom.folder.model_manifest import NewRowsRecord
from tokenloom.runtime.manifest import FORMAT_VERSIONS, MANIFEST
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.spec import TokenizerSpec


@dataclass(frozen=True)
class RowHistory:
    """The fields of `NewRowsRecord`, with the ids that it is about."""

    new: frozenset[int] = frozenset()
    untuned: frozenset[int] = frozenset()
    steps: int = 0
    original: str | None = None

    def after(self, change: Change) -> "RowHistory":
        """In the new ids, and with the rows that `change` makes."""

        def carried(old: frozenset[int]) -> frozenset[int]:
            return frozenset(change.pieces).union(n for n, o in change.kept.items() if o in old)

        return replace(self, new=carried(self.new), untuned=carried(self.untuned))

    def losses(self, spec: TokenizerSpec, change: Change) -> list[str]:
        """A note on the tokens of `spec` that earlier commands added and `change` drops."""
        if not (gone := sorted(self.new.difference(change.kept.values()), reverse=True)):
            return []
        # The user's own terms have the last ids, and so are named first.
        texts = [repr(spec.tokens[i].data.decode(errors="replace")) for i in gone]
        return [f"This dropped {plural(len(gone), 'token')} added earlier: {listed(texts)}."]

    def tuned(self, ids: Collection[int], steps: int) -> "RowHistory":
        if not ids:
            return self
        return replace(self, untuned=self.untuned.difference(ids), steps=self.steps + steps)

    def record(self, made: int, tuned: int) -> NewRowsRecord:
        return {
            "made": made,
            "tuned": tuned,
            "untuned_ids": sorted(self.untuned),
            "steps": self.steps,
            "original": self.original,
        }


def read_history(files: Files | None, size: int) -> RowHistory:
    """What the manifest of an adapted folder with `size` tokens says. Any other has no new rows."""
    manifest = None
    with suppress(UserError):  # a stranger's file of that name may hold anything
        manifest = files.read_json(MANIFEST) if files else None
    if not files or not isinstance(manifest, dict) or manifest.get("format") != "tokenloom-model":
        return RowHistory()
    if manifest["format_version"] > FORMAT_VERSIONS["model"]:
        raise UserError(f"{files.name} is from a later tokenloom. Upgrade to adapt it.")
    if manifest["vocab_size"] != size:  # another tokenizer was saved over it
        return RowHistory()
    new = frozenset(manifest["new_ids"])
    if record := manifest.get("new_rows"):
        untuned = frozenset(record["untuned_ids"])
        return RowHistory(new, untuned, record["steps"], record["original"])
    steps = (manifest["tuning"] or {}).get("steps", 0)
    original = manifest["base"] if manifest["command"] == "transplant" else None
    return RowHistory(new, frozenset() if steps else new, steps, original)
