"""Read and write a config as YAML, and give it the form that is stored to repeat a run.

Values stay as written: no guessed types, no interpolation.
"""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from tokenloom.config.convert import NULL_WORDS, Bare
from tokenloom.config.former import with_former_defaults
from tokenloom.config.schema import GIVEN_IN_PYTHON, CorpusConfig
from tokenloom.errors import UserError, redact

CONFIG_VERSION = 1
MAX_DEPTH = 40
_MOST_VALUES = 1_000_000
_SNAPSHOT = re.compile(r".*[/\\]models--([^/\\]+)[/\\]snapshots[/\\][0-9a-f]{40}")
_LOCATIONS = {"base", "counts", "cluster", "tokenizer", "tokenizers", "against", "parallel"}
_LOCATIONS |= {"baseline", "wages", "morphemes", "test_path"}


def read_config(path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(path.expanduser().read_bytes(), yaml.SafeLoader)
        values = _plain(root, count(), 0) if root else {}
    except OSError as error:
        raise UserError(f"Can't read the config {path}: {error.strerror}.") from error
    except RecursionError:
        raise UserError(
            f"{path} is nested too deeply, or repeats an anchor too often, to be a config. "
            "Check that it is the right file."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}, is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold keys with their values, as vocab_size: 8000.")
    stored = "version" in values
    if (version := values.pop("version", CONFIG_VERSION)) not in (CONFIG_VERSION, "1"):
        raise UserError(f"{path} has version {version}. Upgrade tokenloom to read it.")
    return with_former_defaults(values) if stored else values


def _plain(node: yaml.Node, visits: Iterator[int], depth: int) -> Any:
    if depth > MAX_DEPTH or next(visits) > _MOST_VALUES:
        raise RecursionError
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, visits, depth + 1) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        names = set()
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode) or name.value in names:
                problem = "the key is given twice, or is not a name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=name.start_mark)
            names.add(name.value)
        yaml.SafeLoader("").flatten_mapping(node)  # resolves `<<: *anchor`
        return {name.value: _plain(item, visits, depth + 1) for name, item in node.value}
    assert isinstance(node, yaml.ScalarNode)
    return node.value if node.style else Bare(node.value or "null")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    # PyYAML folds these line breaks on reading unless they are escaped.
    escaped = re.search("[\r\n\x85\u2028\u2029]", text)
    style = '"' if escaped else "'" if text.lower() in (*NULL_WORDS, "true", "false") else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump_config(values: Mapping[str, Any]) -> str:
    versioned = {"version": CONFIG_VERSION, **values}
    return yaml.dump(versioned, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**20)


def stored_config(config: Any) -> dict[str, Any]:
    """Plain values that work from any folder, hold no credentials and write somewhere new."""
    values = asdict(config)
    if "corpus" in values:
        values["corpus"] = stored_corpus(config.corpus)
    if values.get("base_revision") and (snapshot := _SNAPSHOT.fullmatch(values["base"] or "")):
        values["base"] = snapshot[1].replace("--", "/")  # an older commit, read from the cache
    for section in (values, values.get("model", {})):
        for key in section.keys() & _LOCATIONS:
            section[key] = _anchored(section[key], local=key != "cluster")
    for key in ("words", "keep"):  # a file, where a command has not put its terms in its place
        if isinstance(values.get(key), str):
            values[key] = _anchored(values[key])
    return {key: value for key, value in values.items() if key not in ("out", "overwrite")}


def stored_corpus(config: CorpusConfig) -> dict[str, Any]:
    corpus = asdict(config)
    for source in (corpus, *corpus["sources"].values()):
        source["path"] = _anchored(source["path"])
        source["data_files"] = _anchored(source["data_files"], local=False)
    sources = {name: _uninherited(source, corpus) for name, source in corpus["sources"].items()}
    return corpus | {"sources": sources}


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
