"""The other files that a model needs. They are chosen by name, so no old vocabulary comes along."""

import json
import re
from pathlib import Path
from typing import Any

from tokenloom.adapt.change import Change
from tokenloom.adapt.weights.configs import id_edits
from tokenloom.adapt.weights.ids import Renumbering
from tokenloom.adapt.weights.plan import ModelPlan
from tokenloom.pretrained.config import with_values
from tokenloom.tokenizer.files import Files

_LEGAL = re.compile(r"(licen[cs]e|notice|copying|use_policy)[\w.-]*", re.IGNORECASE)
_PROCESSORS = [f"{kind}processor_config.json" for kind in ("", "pre", "video_pre")]
_SENTENCE = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]


def companion_files(plan: ModelPlan, change: Change, ids: Renumbering) -> dict[str, bytes]:
    files = plan.files
    copied = [name for name in files.names() if _LEGAL.fullmatch(name)] + _sentence_files(files)
    # A processor's own template holds only as long as the tokenizer brings none.
    if not change.tokenizer.templates:
        copied.append("chat_template.json")
    found = {name: path.read_bytes() for name in copied if (path := files.fetch(name))}
    for name in _PROCESSORS:
        if (config := files.read_json(name)) is None:
            continue
        if change.tokenizer.templates:
            config.pop("chat_template", None)
        found[name] = json_bytes(with_values(config, id_edits(config, ids)))
    return found


def _sentence_files(files: Files) -> list[str]:
    """Without its pooling and dense layers, sentence-transformers gives other embeddings."""
    modules: Any = files.read_json("modules.json")
    if not modules:
        return []
    folders = [module["path"] for module in modules if re.fullmatch(r"\w+", module.get("path", ""))]
    inner = ("config.json", "model.safetensors")
    return [*_SENTENCE, *(f"{folder}/{name}" for folder in folders for name in inner)]


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
