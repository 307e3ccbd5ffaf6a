"""The form of a config that is written beside a result, so that it can repeat the run."""

import glob
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenloom.config.schema import GIVEN_IN_PYTHON
from tokenloom.runtime.redact import redact

_LOCATIONS = {"base", "counts", "cluster", "tokenizer", "tokenizers", "against", "parallel"}


def stored_config(config: Any) -> dict[str, Any]:
    """Plain values that work from any folder, hold no credentials and write somewhere new."""
    values = asdict(config)
    if corpus := values.get("corpus"):
        for source in (corpus, *corpus["sources"].values()):
            source["path"] = _anchored(source["path"])
            source["data_files"] = _anchored(source["data_files"], local=False)
        for name, source in corpus["sources"].items():
            corpus["sources"][name] = _uninherited(source, corpus)
    for section in (values, values.get("model", {})):
        for key in section.keys() & _LOCATIONS:
            section[key] = _anchored(section[key], local=key != "cluster")
    for key in ("words", "keep"):  # a file, where a command has not put its terms in its place
        if isinstance(values.get(key), str):
            values[key] = _anchored(values[key])
    return {key: value for key, value in values.items() if key not in ("out", "overwrite")}


def _uninherited(source: dict[str, Any], corpus: dict[str, Any]) -> dict[str, Any]:
    stated = {"path"} | {key for key in ("max_bytes", "group", "group_by") if source[key]}
    return {
        key: value
        for key, value in source.items()
        if key in stated or (key != "max_bytes" and value != corpus[key])
    }


def _anchored(location: Any, *, local: bool = True) -> Any:
    if isinstance(location, tuple):
        return [_anchored(each, local=local) for each in location]
    if location in (None, GIVEN_IN_PYTHON):
        return location
    if local and "://" not in location:
        path = Path(location).expanduser()
        # Anything else that looks like a relative path is a Hub id.
        if path.exists() or glob.has_magic(location):
            return str(path.absolute())
    return redact(location)
