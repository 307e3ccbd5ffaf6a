"""The ways to name a Hub dataset, and the same names pinned to the commits that a run read."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

from tokenloom.config.schema import CorpusConfig, SourceConfig
from tokenloom.corpus.sources import as_tuple

Source = TypeVar("Source", bound=SourceConfig)

HUB_PREFIX = "hf://datasets/"

_ID = r"\w[\w.-]*/\w[\w.-]*"
_REVISION = r"refs/(?:convert|pr)/[^/]+|[^/]+"
_SITES = ("https://huggingface.co", "https://www.huggingface.co", "https://hf.co")
_BARE = re.compile(rf"({_ID})(?:@(\S+))?", re.ASCII)
_URL = re.compile(rf"{HUB_PREFIX}({_ID})(?:@({_REVISION}))?(/.*)?", re.ASCII)
_PAGE = re.compile(
    rf"(?P<id>{_ID}|\w[\w.-]*)(?:/(?P<view>tree|blob|resolve)/(?P<revision>{_REVISION})"
    r"(?:/(?P<inner>.+))?|/(?:embed/)?viewer(?:/(?P<name>[^/]+)(?:/(?P<split>[^/]+))?)?)?"
)
_PINNED = re.compile(r"(.*)@([0-9a-f]{40})")


@dataclass(frozen=True)
class HubAddress:
    dataset: str
    revision: str | None = None
    files: str | None = None
    """A path or a glob within it, from its slash on. None for the dataset as its card has it."""
    data_dir: str | None = None
    name: str | None = None
    split: str | None = None

    def url(self, commit: str) -> str:
        return f"{HUB_PREFIX}{self.dataset}@{commit}{self.files or ''}"


@dataclass(frozen=True)
class Pin:
    """The commit that one path of a source stood for."""

    typed: str
    address: HubAddress
    commit: str

    @property
    def path(self) -> str:
        """A path that says both."""
        if self.address.files is not None:
            return self.address.url(self.commit)
        if self.typed.startswith("http"):
            return f"{self.typed.removesuffix(f'@{self.commit}')}@{self.commit}"
        return f"{self.address.dataset}@{self.commit}"


def bare_address(typed: str) -> HubAddress | None:
    """`owner/name` or `owner/name@revision`, which may as well be a local path."""
    return HubAddress(match[1], match[2]) if (match := _BARE.fullmatch(typed)) else None


def hub_address(typed: str) -> HubAddress | None:
    """What an `hf://` URL or a web address names on the Hub, if anything."""
    if match := _URL.fullmatch(typed):
        dataset, revision, files = match.groups()
        return HubAddress(dataset, revision and unquote(revision), files or (revision and ""))
    pinned = _PINNED.fullmatch(typed)
    url = urlsplit(pinned[1] if pinned else typed) if typed.startswith("http") else None
    if not url or not (page := _PAGE.fullmatch(_within_datasets(url.netloc + url.path))):
        return None
    part = {key: value and unquote(value) for key, value in page.groupdict().items()}
    revision = pinned[2] if pinned else part["revision"]
    if part["view"] in ("blob", "resolve"):
        return HubAddress(part["id"], revision, f"/{part['inner']}") if part["inner"] else None
    query = {key: values[0] for key, values in parse_qs(url.query).items()}
    name, split = part["name"] or query.get("config"), part["split"] or query.get("split")
    return HubAddress(part["id"], revision, None, part["inner"], name, split)


def _within_datasets(place: str) -> str:
    for site in (*_SITES, os.environ.get("HF_ENDPOINT", "").rstrip("/")):
        if place.startswith(prefix := f"{site.partition('://')[2]}/datasets/"):
            return place.removeprefix(prefix).rstrip("/")
    return ""


def without_commit(url: str) -> str:
    return re.sub(r"@[0-9a-f]{40}(?=/)", "", url)


def pinned_corpus(corpus: CorpusConfig, pins: Iterable[tuple[str, Pin]]) -> CorpusConfig:
    """The keys that read the same commits again. Each pin comes with its source's name."""
    found = {(source, pin.typed): pin for source, pin in pins}
    if not corpus.sources:
        return _pinned(corpus, [found.get(("", path)) for path in as_tuple(corpus.path)])
    sources = {
        name: _pinned(source, [found.get((name, path)) for path in as_tuple(source.path)])
        for name, source in corpus.sources.items()
    }
    # A source that inherits the path has to go on doing so.
    heirs = [name for name, source in corpus.sources.items() if source.path == corpus.path]
    return replace(corpus, path=sources[heirs[0]].path if heirs else corpus.path, sources=sources)


def _pinned(source: Source, pins: list[Pin | None]) -> Source:
    if not any(pins):
        return source
    first = pins[0]
    if first and len(pins) == 1 and first.address.files is None and not first.address.revision:
        return replace(source, revision=first.commit)
    paths = [
        pin.path if pin else path for pin, path in zip(pins, as_tuple(source.path), strict=True)
    ]
    return replace(source, path=paths[0] if isinstance(source.path, str) else tuple(paths))
