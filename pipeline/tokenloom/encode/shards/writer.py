"""Cuts a stream of tokens into shards, and finishes each as its format wants it.

A shard grows in a folder of its own under `open/`. Its files move to `shards/` when they are whole,
and what the manifest will say of it is in `records/`.
"""

import json
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tokenloom.encode.formats.raw import END_TYPE, Layout, RawShard
from tokenloom.encode.formats.table import import_function
from tokenloom.encode.shards.tokens import Tokens
from tokenloom.errors import UserError
from tokenloom.runtime.manifest import Json, file_sha256, write_json
from tokenloom.runtime.workspace import flush_file

SPLITS = ("train", "validation")
ENDS_FOLDER = "documents"
_DIGITS = 5


@dataclass
class _Split:
    closed: int = 0
    """The number of its shards that are full, and so that of the open one."""
    tokens: int = 0
    documents: int = 0
    unclosed: int = 0
    """The tokens so far of a document whose end is still to come."""


class ShardWriter:
    """`state` is what an earlier one had when it was last saved, or empty."""

    def __init__(self, root: Path, layout: Layout, state: Json) -> None:
        self._root, self._layout = root, layout
        self._splits = {name: _Split(**state.get(name, {})) for name in SPLITS}
        self._touched: set[Path] = set()
        for name in ("open", "records", f"shards/{ENDS_FOLDER}"):
            (root / name).mkdir(parents=True, exist_ok=True)
        self.closed = [
            (name, self._shard(name, number))
            for name, split in self._splits.items()
            for number in range(split.closed)
        ]
        """Each full shard with its split. It may be finished once the state has been saved."""
        begun = {self._shard(name, s.closed): s for name, s in self._splits.items() if s.tokens}
        kept = {shard.folder for shard in (*begun, *(shard for _, shard in self.closed))}
        for later in set((root / "open").iterdir()) - kept:
            shutil.rmtree(later)
        for shard, split in begun.items():
            for file, size in self._sizes(shard, split).items():
                os.truncate(file, size)

    def add(self, tokens: Tokens) -> None:
        held = tokens.rows["validation"]
        for name, members in zip(SPLITS, (~held, held), strict=True):
            if members.any():
                own = tokens if members.all() else tokens.take(np.flatnonzero(members))
                (self._pack if self._layout.sequence_length else self._place)(name, own)

    def close(self) -> None:
        for name, split in self._splits.items():
            if split.tokens:
                self._close(name)

    def save(self) -> tuple[Json, list[Path]]:
        """Its state, and the files that must be on the disk before that is."""
        touched, self._touched = self._touched, set()
        return {name: asdict(split) for name, split in self._splits.items()}, list(touched)

    def _place(self, name: str, tokens: Tokens) -> None:
        """A document goes into the next shard, unless it fits in this one or this one is empty."""
        split, limit = self._splits[name], self._layout.shard_tokens
        edges, closes, row = tokens.edges, tokens.rows["closes"], 0
        while row < len(closes):
            stop = len(closes)
            if limit:
                stop = int(edges.searchsorted(edges[row] + limit - split.tokens, "right")) - 1
            if stop <= row and split.tokens and not split.unclosed:
                self._close(name)
                continue
            stop = max(stop, row + 1)
            ends = edges[row + 1 : stop + 1][closes[row:stop]]
            bounds = np.concatenate([[edges[row] - split.unclosed], ends, [edges[stop]]])
            self._check_length(int(np.diff(bounds).max()))
            split.unclosed = int(bounds[-1] - bounds[-2])
            self._append(name, tokens, slice(edges[row], edges[stop]), ends)
            row = stop

    def _pack(self, name: str, tokens: Tokens) -> None:
        split, limit = self._splits[name], self._layout.shard_tokens
        ends, start = tokens.edges[1:][tokens.rows["closes"]], 0
        while start < len(tokens.ids):
            stop = min(start + limit - split.tokens, len(tokens.ids)) if limit else len(tokens.ids)
            own = ends[slice(*ends.searchsorted([start, stop], "right"))]
            self._append(name, tokens, slice(start, stop), own)
            if split.tokens == limit:
                self._close(name)
            start = stop

    def _append(self, name: str, tokens: Tokens, span: slice, ends: np.ndarray) -> None:
        split = self._splits[name]
        shard = self._shard(name, split.closed)
        if not split.tokens:
            shard.folder.mkdir(exist_ok=True)
            shard.ids_file.write_bytes(bytes(self._layout.format.header_bytes))
        arrays = tokens.ids[span], (ends - span.start + split.tokens).astype(END_TYPE)
        for path, array in zip(
            self._sizes(shard, split), (*arrays, tokens.mask[span]), strict=False
        ):
            with path.open("ab") as file:
                file.write(array.data)
            self._touched.add(path)
        split.tokens, split.documents = split.tokens + len(arrays[0]), split.documents + len(ends)

    def _close(self, name: str) -> None:
        split = self._splits[name]
        if split.closed >= 10**_DIGITS:  # their names would no longer sort
            raise UserError(f"There would be over {10**_DIGITS:,} shards. Raise shard_size.")
        self.closed.append((name, self._shard(name, split.closed)))
        split.closed, split.tokens, split.documents = split.closed + 1, 0, 0

    def _check_length(self, tokens: int) -> None:
        if tokens > (most := self._layout.format.longest_row):
            raise UserError(
                f"A document has over {most:,} tokens, the most that a row of format="
                f"{self._layout.format.name} holds. Set sequence_length, or use format=npy."
            )

    def _shard(self, split: str, number: int) -> RawShard:
        name = self._layout.format.validation if split == "validation" else split
        name += f"-{number:0{_DIGITS}}" if self._layout.shard_tokens else ""
        return RawShard(self._root / "open" / name, self._layout)

    def _sizes(self, shard: RawShard, split: _Split) -> dict[Path, int]:
        layout = self._layout
        return {
            shard.ids_file: layout.format.header_bytes + split.tokens * layout.dtype.itemsize,
            shard.ends_file: split.documents * END_TYPE.itemsize,
            **({shard.mask_file: split.tokens} if layout.masked else {}),
        }


def finish_shard(split: str, shard: RawShard) -> Json:
    """Returns its entry in the manifest. It may be cut short anywhere, and run again."""
    root = shard.folder.parents[1]
    stored = root / "records" / f"{shard.folder.name}.json"
    if not stored.exists():
        write_json(draft := shard.folder / "record", _complete(split, shard))
        flush_file(draft)
        draft.replace(stored)
    record: Json = json.loads(stored.read_bytes())
    for name in record["sha256"]:
        if (file := shard.folder / Path(name).name).exists():
            file.replace(root / "shards" / name)
    shutil.rmtree(shard.folder, ignore_errors=True)
    return record


def _complete(split: str, shard: RawShard) -> Json:
    shard_format = shard.layout.format
    if shard_format.finisher:
        import_function(shard_format.finisher)(shard)
    replaced = {shard.ids_file, shard.mask_file} if shard_format.reader else set()
    checksums = {}
    for file in sorted(set(shard.folder.glob(f"{shard.folder.name}.*")) - replaced):
        flush_file(file)
        name = f"{ENDS_FOLDER}/{file.name}" if file == shard.ends_file else file.name
        checksums[name] = file_sha256(file)
    return {
        "name": shard.folder.name,
        "split": split,
        "tokens": shard.tokens,
        "documents": shard.ends_file.stat().st_size // END_TYPE.itemsize,
        "sha256": checksums,
    }
