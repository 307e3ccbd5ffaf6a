"""What is made public of a run: the Hub's metadata, and its config and manifest.

Local paths become file names, logins go, and nothing is guessed, least of all a licence.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tokenloom.errors import redact

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_ON_THE_HUB = re.compile(r"(?:hf:/|https://(?:huggingface|hf)\.co)/datasets/([^/]+/[^/@?#]+)")
_ROOT = r"(?:~\w*[/\\]|/|[A-Za-z]:[/\\]|\\\\)"
_LOCATION = re.compile(rf"{_ROOT}[^/\\]+[/\\]|[\w+.:-]+://")
_FOLDERS_IN_PROSE = re.compile(rf"(?:file://|(?<![\w/:<.\\])){_ROOT}(?:[^\s/\\]+[/\\])+")
_REMOTE = re.compile(r"(?!file:|local:)[a-z][\w+.-]*://")

# Stored as absolute paths, so a value such as owner/name is a Hub id.
_PATHS_OR_IDS = {"path", "base", "tokenizer", "tokenizers", "against"}
_PATHS = {"counts", "parallel", "first_shards"}
_FILES_OR_LISTS = {"words", "keep", "ban"}
_TEXTS = {"specials", "pattern", "steps", "drop", "where", "end_of_turn", "files"}
_ISO_639_1 = frozenset(
    re.findall(
        r"\w\w",
        """aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy
        da de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu
        hy hz ia id ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb
        lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om
        or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw
        ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu""",
    )
)
_NOT_LANGUAGES = ("code", "multilingual")
"""The Hub takes these among the languages too."""
# Three letters alone are no sign of a language: all, web and law are ISO 639-3 codes.
_LANGUAGE_GROUP = re.compile(
    r"([a-z]{2})(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}))*|([a-z]{3})[-_]"
    r"(?:Arab|Armn|Beng|Cyrl|Deva|Ethi|Geor|Grek|Gujr|Guru|Han[gist]|Hebr|Jpan|Khmr|Knda|Kore|Laoo"
    r"|Latn|Mlym|Mymr|Orya|Sinh|Taml|Telu|Tfng|Thaa|Thai|Tibt)"
)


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
        return not is_hub_id(value.partition("@")[0] if key == "path" else value)
    if key == "template":
        return "{" not in value
    return key in _PATHS | _FILES_OR_LISTS or bool(_LOCATION.match(value))


def hub_metadata(config: Mapping[str, Any], groups: Iterable[str] = ()) -> dict[str, Any]:
    """A card's YAML header, from a stored config (whose local paths are absolute)."""
    base = config.get("base") or ""
    on_hub = is_hub_id(base) or re.fullmatch(r"\w[\w.-]*(?<!\.json)", base, re.ASCII)
    metadata = {
        "library_name": "transformers",
        "tags": ["tokenizer", "tokenloom"],
        "language": languages_of(groups),
        "datasets": _datasets(config.get("corpus") or {}),
        "base_model": base if on_hub else None,
    }
    return {key: value for key, value in metadata.items() if value}


def is_language(code: str) -> bool:
    """Whether the Hub takes this code. Any three letters pass, since ISO 639-3 keeps growing."""
    return code in _ISO_639_1 or code in _NOT_LANGUAGES or bool(re.fullmatch("[a-z]{3}", code))


def languages_of(groups: Iterable[str]) -> list[str]:
    """The codes in group names such as en, pt-BR, swh_Latn and code."""
    names = set(groups)
    codes = {match[1] or match[2] for match in map(_LANGUAGE_GROUP.fullmatch, names) if match}
    if not all(map(is_language, codes)):  # beside py and js, ts is not Tsonga
        codes = set()
    return sorted(codes | names.intersection(_NOT_LANGUAGES))


def _datasets(corpus: Mapping[str, Any]) -> list[str]:
    found = set()
    for source in (corpus, *(corpus.get("sources") or {}).values()):
        paths = source.get("path") or ()
        for path in [paths] if isinstance(paths, str) else paths:
            within = _ON_THE_HUB.match(path)
            found.add(within[1] if within else path.partition("@")[0])
    return sorted(filter(is_hub_id, found))
