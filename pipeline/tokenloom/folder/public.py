"""Make a config or a manifest fit to publish: local paths become file names, and logins go."""

import re
from collections.abc import Mapping
from typing import Any

from tokenloom.runtime.redact import redact

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_ROOT = r"(?:~\w*[/\\]|/|[A-Za-z]:[/\\]|\\\\)"
_LOCATION = re.compile(rf"{_ROOT}[^/\\]+[/\\]|[\w+.:-]+://")
_FOLDERS_IN_PROSE = re.compile(rf"(?:file://|(?<![\w/:<.\\])){_ROOT}(?:[^\s/\\]+[/\\])+")
_REMOTE = re.compile(r"(?!file:|local:)[a-z][\w+.-]*://")

# Stored as absolute paths, so a value such as owner/name is a Hub id.
_PATHS_OR_IDS = {"path", "base", "tokenizer", "tokenizers", "against"}
_PATHS = {"counts", "parallel", "first_shards"}
_FILES_OR_LISTS = {"words", "keep"}
_TEXTS = {"specials", "pattern", "steps", "drop", "where", "end_of_turn", "files"}


def is_hub_id(location: str) -> bool:
    return bool(_HUB_ID.fullmatch(location))


def file_name(location: str) -> str:
    """A local path's last part. A URL stays, without its credentials."""
    hops = redact(location).split("::")  # fsspec chains locations, as in zip://a.txt::/data/b.zip
    return "::".join(
        hop if _REMOTE.match(hop) else re.split(r"[/\\]", hop.rstrip("/\\"))[-1] for hop in hops
    )


def public_config(config: Mapping[str, Any]) -> dict[str, Any]:
    return _public(config, "", {})


def public_manifest(manifest: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest without local paths. `config` tells which paths its notes may hold."""
    names: dict[str, str] = {}
    _public(config, "", names)
    public = _public(manifest, "", names)
    for key in public.keys() & {"notes", "limits"}:
        public[key] = [_public_prose(note, names) for note in manifest[key]]
    return public


def public_settings(value: Any, key: str = "") -> Any:
    """A config of transformers without the paths and the login that it was loaded with."""
    if isinstance(value, dict):
        return {k: public_settings(v, k) for k, v in value.items() if not _is_login(k, v)}
    if isinstance(value, str) and key.endswith(("_path", "_file", "_dir")):
        return value if is_hub_id(value) and key.endswith("name_or_path") else file_name(value)
    return value


def _is_login(key: str, value: Any) -> bool:
    return key in ("token", "use_auth_token") and isinstance(value, str) and value.startswith("hf_")


def _public_prose(text: str, names: Mapping[str, str]) -> str:
    for path in sorted(names, key=len, reverse=True):
        text = text.replace(path, names[path])
    return _FOLDERS_IN_PROSE.sub("", redact(text))


def _public(value: Any, key: str, names: dict[str, str]) -> Any:
    """Each path that is cut is entered in `names`."""
    if key == "broken_examples":
        return []
    if key == "cluster":
        return None
    if key in _TEXTS and not isinstance(value, Mapping):
        return value
    if isinstance(value, Mapping):
        # A source may be named like a key, and every value under specials is a token.
        return {
            name: _public(each, key if key == "specials" else _role(key, name), names)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [each if key in _FILES_OR_LISTS else _public(each, key, names) for each in value]
    if not isinstance(value, str) or not _is_location(value, key):
        return value
    names[value] = file_name(value)
    return names[value]


def _role(parent: str, name: str) -> str:
    return "" if parent in ("sources", "groups", "weights") else name


def _is_location(value: str, key: str) -> bool:
    if key in _PATHS_OR_IDS:
        return not is_hub_id(value)
    if key == "template":
        return "{" not in value
    return key in _PATHS | _FILES_OR_LISTS or bool(_LOCATION.match(value))
