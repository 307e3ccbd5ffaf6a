"""A change of vocabulary, as `extend`, `prune` and `transplant` each hand it to the weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat import Chat
from tokenloom.runtime.manifest import write_json

ID_MAP = "id_map.json"
ID_MAP_VERSION = 1


@dataclass(frozen=True)
class Change:
    """A new tokenizer, and where its embedding rows come from. Each id is in `kept` or `pieces`."""

    tokenizer: ConfiguredTokenizer
    """The new tokenizer."""
    kept: Mapping[int, int]
    """From a new id to the old id whose rows it keeps."""
    pieces: Mapping[int, tuple[int, ...]]
    """From a new id to the old ids whose mean it starts as; with none, the mean of all rows."""
    stop_tokens: tuple[str, ...] = ()
    """Tokens that end generation, beside those that did so before and are still there."""
    notes: tuple[str, ...] = ()
    chat: Chat | None = None
    """The chat template, if it was chosen in this run."""

    def stop_ids(self) -> list[int]:
        """The ids at which a model with the new tokenizer should stop generating."""
        stops = dict.fromkeys([self.tokenizer.roles.get("eos_token"), *self.stop_tokens])
        return [self.tokenizer.spec.model.vocabulary[token] for token in stops if token]


@dataclass(frozen=True)
class TokenTensor:
    """A stored tensor that has one slice for each token."""

    name: str
    file: str
    axis: int
    parameters: tuple[str, ...]
    """The names of the parameters that it fills in the loaded model; tied ones share a tensor."""


def write_id_map(folder: Path, change: Change, old_ids: int) -> None:
    """Write, for each old id, the new id that has its rows, or null."""
    old_to_new: list[int | None] = [None] * old_ids
    for new, old in change.kept.items():
        old_to_new[old] = new
    contents = {"format": "tokenloom-id-map", "format_version": ID_MAP_VERSION}
    write_json(folder / ID_MAP, contents | {"old_to_new": old_to_new})
