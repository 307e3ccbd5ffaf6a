"""The Hub metadata that follows from a run. Nothing is guessed, least of all a licence."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tokenloom.folder.public import is_hub_id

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
            within = re.match(r"hf://datasets/([^/]+/[^/@]+)", path)
            found.add(within[1] if within else path)
    return sorted(filter(is_hub_id, found))
