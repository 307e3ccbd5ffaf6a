"""Read a Hub repository, by calls that end in a result, a few retries or a `UserError`."""

import hashlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from json import JSONDecodeError
from typing import Any, TypeVar
from urllib.parse import quote

from huggingface_hub import HfApi, get_session, get_token, hf_hub_url
from huggingface_hub.errors import (
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars

from tokenloom.corpus.faults import network_fault
from tokenloom.corpus.rate_limits import asked_wait
from tokenloom.errors import TransientError, UserError, causes, redact, shortened, with_retries
from tokenloom.runtime.manifest import Json
from tokenloom.runtime.progress import Progress

Result = TypeVar("Result")

LOGIN = "Run hf auth login, or set HF_TOKEN, with a token that may write."
MOST_SECONDS_WAITED = 330
"""The seconds that a run waits for rate limits in all. The Hub counts in windows of 300."""
TIMEOUTS = {"connect": 30.0, "read": 300.0, "write": 300.0}
MAIN = "main"
SIGNATURE = "Publish with tokenloom"
"""How the titles of our commits and pull requests begin."""


class Connection:
    def __init__(self, repo: str, progress: Progress) -> None:
        self.repo, self.token, self.api = repo, get_token(), HfApi()
        self._progress = progress
        self._refusal: Any = None
        self._waited = self._pause = 0

    def retrying(self, attempt: Callable[[], Result]) -> Result:
        """Run `attempt`, which must be safe to repeat whether or not it reached the Hub."""

        def after_pause() -> Result:
            pause, self._pause = self._pause, 0
            time.sleep(pause)
            return attempt()

        return with_retries(after_pause, repeatable=True)

    @contextmanager
    def asking(self) -> Iterator[HfApi]:
        """The client, with its errors turned into ours."""
        with self._watched():
            try:
                yield self.api
            except Exception as error:  # each HTTP client and Xet have their own
                ours = (cause for cause in causes(error) if isinstance(cause, UserError))
                raise next(ours, None) or self._explain(error) from None

    def take_snapshot(self, revision: str) -> "Snapshot | None":
        """None if there is no such repository or revision, as far as this login can see."""
        with self.asking() as api:
            try:
                info = api.model_info(self.repo, revision=revision)
            except (RepositoryNotFoundError, RevisionNotFoundError) as error:
                if error.response.status_code == 403:  # gated
                    raise
                return None
            entries = api.list_repo_tree(self.repo, revision=info.sha, recursive=True)
            files = {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
        return Snapshot(self, info.sha, files, info.private)

    def check_card(self, card: bytes) -> None:
        """Have the Hub judge a card's metadata, as it will on the commit."""
        with self.asking() as api:
            response = get_session().post(
                f"{api.endpoint}/api/validate-yaml",
                json={"content": card.decode("utf-8-sig"), "repoType": "model"},
                headers=build_hf_headers(),
            )
            if response.status_code == 401 and not self.token:  # a dry run needs no login
                return None
            if response.status_code != 400:
                return hf_raise_for_status(response)
            answer = response.json()
        errors = [each.get("message") for each in answer.get("errors", ())] or [answer.get("error")]
        said = shortened(" ".join(str(errors[0]).split()), 300).rstrip(".")
        raise UserError(
            f"The Hub would refuse the card: {said}.\nNothing was sent. "
            "Check license, languages and the metadata of README.md."
        )

    def check_login(self, *, creates: bool, proposes: bool) -> None:
        """Refuse a login that may not write there. A pull request needs no such right."""
        with self.asking() as api:
            response = get_session().get(
                f"{api.endpoint}/api/whoami-v2", headers=build_hf_headers()
            )
            if response.status_code == 404:  # a mirror need not know users
                return
            hf_raise_for_status(response)
            user = response.json()
        owner = self.repo.partition("/")[0].lower()
        own = {str(each.get("name")).lower() for each in (user, *user.get("orgs", ()))}
        role = user.get("auth", {}).get("accessToken", {}).get("role")
        if role == "read":
            raise _no_permission(self.repo, "your token may only read")
        # A fine-grained token's rights show only when it is used.
        if role == "write" and owner not in own and (creates or not proposes):
            problem = f"you are {user.get('name')}, and no member of {owner}"
            raise _no_permission(self.repo, problem)

    def check_not_ignored(self, sizes: Mapping[str, int], branch: str, *, create_pr: bool) -> None:
        """Ask, by their names and sizes alone, whether the `.gitignore` shuts out any files."""
        files = [{"path": name, "size": size, "sample": ""} for name, size in sizes.items()]
        with self.asking() as api:
            response = get_session().post(
                f"{api.endpoint}/api/models/{self.repo}/preupload/{quote(branch, safe='')}",
                json={"files": files},
                params={"create_pr": "1"} if create_pr else None,
                headers=build_hf_headers(),
            )
            hf_raise_for_status(response)
            ignored = [
                each["path"] for each in response.json()["files"] if each.get("shouldIgnore")
            ]
        if ignored:
            raise UserError(f"The .gitignore of {self.repo} shuts out {ignored[0]}. Change it.")

    def branches_and_tags(self) -> tuple[set[str], set[str]]:
        with self.asking() as api:
            refs = api.list_repo_refs(self.repo)
        return {ref.name for ref in refs.branches}, {ref.name for ref in refs.tags}

    def open_pull_requests(self, title: str) -> Iterator[tuple[int, "Snapshot"]]:
        """The open pull requests of that title, by number."""
        with self.asking() as api:
            found = api.get_repo_discussions(
                self.repo, discussion_type="pull_request", discussion_status="open"
            )
            numbers = [each.num for each in found if each.title == title and each.status == "open"]
        for number in numbers:
            if snapshot := self.take_snapshot(f"refs/pr/{number}"):
                yield number, snapshot

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Give the client timeouts and silence its log, which shows signed URLs."""
        hooks, logger = get_session().event_hooks, logging.getLogger("huggingface_hub")
        with ExitStack() as stack:
            for event, hook in (("request", _bound_waiting), ("response", self._note)):
                hooks[event].append(hook)
                stack.callback(hooks[event].remove, hook)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
            if not sys.stderr.isatty():
                stack.enter_context(disable_progress_bars())
            yield

    def _note(self, response: Any) -> None:
        self._refusal = response if response.status_code >= 400 else None
        if not (wait := _asked_wait(response)):
            return
        if self._waited + wait > MOST_SECONDS_WAITED:
            raise UserError(
                f"The Hub's rate limit is reached, and it asks to wait {wait:,} s. "
                "Run the same command after that."
            )
        self._waited += wait
        if wait >= 10:
            self._progress.warn(f"Waiting {wait} s for the Hub's rate limit.")

    def _explain(self, error: Exception) -> UserError:
        responses = [getattr(cause, "response", None) for cause in causes(error)]
        if isinstance(error, JSONDecodeError):  # the client parses some replies before their status
            responses.append(self._refusal)
        response = next((each for each in responses if each is not None), None)
        status, said = getattr(response, "status_code", None), self._words_of(error)
        if isinstance(error, OfflineModeIsEnabled):
            return UserError("The Hub can't be reached in offline mode. Unset HF_HUB_OFFLINE.")
        if status == 401:
            return UserError(f"The Hub doesn't accept your login for {self.repo}.\n{LOGIN}")
        if status == 403:
            return _no_permission(self.repo, said)
        if status in (409, 412):
            return TransientError(f"{self.repo} keeps changing meanwhile. Run the command again.")
        if status and _may_pass(status):
            self._pause = _asked_wait(response)
            what = "rate limit is reached" if status == 429 else "server failed"
            return TransientError(f"The Hub's {what} ({status}). Run the same command later.")
        if not status and (passing := network_fault(error, f"Reaching {self.repo} on the Hub")):
            return passing
        if not status and isinstance(error, RuntimeError | JSONDecodeError):
            return TransientError(f"The transfer failed: {said}. Run the command again.")
        keys = "license, languages and the card" if "metadata" in said else "repo, revision and tag"
        return UserError(f"The Hub refused {self.repo}: {said}.\nCheck {keys}.")

    def _words_of(self, error: Exception) -> str:
        text = getattr(error, "server_message", None) or str(error) or type(error).__name__
        if self.token:
            text = text.replace(self.token, "<token>")
        return " ".join(redact(text).split())[:300].rstrip(".")


def _no_permission(repo: str, reason: str) -> UserError:
    return UserError(
        f"You have no permission for {repo}: {reason}.\nUse a token that may write there, choose "
        "a repo of your own, or propose the change with create_pr=true."
    )


def _bound_waiting(request: Any) -> None:
    given = request.extensions.get("timeout", {})
    request.extensions["timeout"] = given | {k: v for k, v in TIMEOUTS.items() if not given.get(k)}


def _may_pass(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def _asked_wait(response: Any) -> int:
    return (asked_wait(response.headers) or 0) if _may_pass(response.status_code) else 0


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
