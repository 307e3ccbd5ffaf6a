"""Read a Hub repository. Nothing here writes, and nothing comes from a cache."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from huggingface_hub import get_session, hf_hub_url
from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokenloom.hub.connection import Connection
from tokenloom.runtime.manifest import Json

MAIN = "main"
SIGNATURE = "Publish with tokenloom"
"""How the titles of our commits and pull requests begin."""


@dataclass(frozen=True)
class Snapshot:
    """The files of one commit, or of none where there is no repository yet."""

    hub: Connection
    commit: str | None
    files: Mapping[str, RepoFile]
    private: bool | None = None

    @property
    def is_bare(self) -> bool:
        """As the Hub creates a repository."""
        return self.files.keys() <= {".gitattributes"}

    def read(self, name: str) -> bytes:
        with self.hub.asking():
            return b"".join(self._blocks(name))

    def read_json(self, name: str) -> Json:
        """Empty unless the file is there, and is a JSON object."""
        with suppress(ValueError):
            if name in self.files and isinstance(value := json.loads(self.read(name)), dict):
                return value
        return {}

    def downloaded_sha256(self, name: str) -> str:
        digest = hashlib.sha256()
        with self.hub.asking():
            for block in self._blocks(name):
                digest.update(block)
        return digest.hexdigest()

    def came_from_us(self, name: str) -> bool:
        """Whether it was `publish` that last changed this top-level file."""
        with self.hub.asking() as api:
            entries = api.list_repo_tree(self.hub.repo, revision=self.commit, expand=True)
            last = next((entry.last_commit for entry in entries if entry.path == name), None)
        return bool(last and last.title.startswith(SIGNATURE))

    def _blocks(self, name: str) -> Iterator[bytes]:
        url = hf_hub_url(self.hub.repo, name, revision=self.commit)
        with get_session().stream(
            "GET", url, headers=build_hf_headers(), follow_redirects=True
        ) as response:
            hf_raise_for_status(response)
            yield from response.iter_bytes()


def take_snapshot(hub: Connection, revision: str) -> Snapshot | None:
    """None if there is no such repository or revision, as far as this login can see."""
    with hub.asking() as api:
        try:
            info = api.model_info(hub.repo, revision=revision)
        except (RepositoryNotFoundError, RevisionNotFoundError) as error:
            if error.response.status_code == 403:  # gated
                raise
            return None
        entries = api.list_repo_tree(hub.repo, revision=info.sha, recursive=True)
        files = {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
    return Snapshot(hub, info.sha, files, info.private)


def branches_and_tags(hub: Connection) -> tuple[set[str], set[str]]:
    with hub.asking() as api:
        refs = api.list_repo_refs(hub.repo)
    return {ref.name for ref in refs.branches}, {ref.name for ref in refs.tags}


def open_pull_requests(hub: Connection, title: str) -> Iterator[tuple[int, Snapshot]]:
    """The open pull requests of that title, by number."""
    with hub.asking() as api:
        found = api.get_repo_discussions(
            hub.repo, discussion_type="pull_request", discussion_status="open"
        )
        numbers = [each.num for each in found if each.title == title and each.status == "open"]
    for number in numbers:
        if snapshot := take_snapshot(hub, f"refs/pr/{number}"):
            yield number, snapshot
