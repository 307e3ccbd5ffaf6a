"""Ids are bound to weights, so a repository's weights limit what its tokenizer may become."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tokenloom.errors import UserError
from tokenloom.hub import names
from tokenloom.hub.changes import Changes
from tokenloom.hub.repository import Snapshot
from tokenloom.measure.comparison import compare
from tokenloom.pretrained.config import stated_rows
from tokenloom.tokenizer.loading import Pretrained, load_pretrained


@dataclass
class Risks:
    objections: list[str] = field(default_factory=list)
    """Only `force` overrides these."""
    notes: list[str] = field(default_factory=list)


def weigh_risks(tokenizer: Pretrained, changes: Changes, there: Snapshot) -> Risks:
    risks, repo = Risks(), there.hub.repo
    weights = sorted(filter(names.is_weights, there.files))
    touched = [*changes.added, *changes.replaced, *changes.deleted]
    replaces_model = names.has_model(set(changes.files))
    others = [name for name in weights if name not in {*changes.files, *changes.deleted}]
    if others and replaces_model and any(map(names.is_checkpoint_file, touched)):
        risks.notes.append(f"These older weights stay as they are: {', '.join(others[:5])}.")
    if not weights or not any(map(names.is_tokenizer_file, touched)):
        return risks

    holds = f"{repo} holds weights ({weights[0]})"
    old_size = 0
    if files := _download_tokenizer(there):
        if not (old := _load(files)):
            risks.objections.append(f"{holds}, and its tokenizer can't be loaded for comparison.")
            return risks
        old_size, found = old.size, compare(tokenizer, old, ("yours", "the repository's"))
        if found.verdict == "incompatible" or found.extension == "b":
            risks.objections.append(
                f"{holds} and a tokenizer that yours is incompatible with. {found.differences[0]}"
            )
        elif found.verdict == "equivalent":
            risks.notes += found.differences
    elif not replaces_model:
        risks.notes.append(f"{holds} but no tokenizer, so nothing shows that this one fits them.")

    if not replaces_model and tokenizer.size > old_size:
        rows = stated_rows(there.read_json("config.json"))
        if tokenizer.size > (rows or old_size or tokenizer.size):
            risks.objections.append(
                f"{holds} for {rows or old_size:,} ids, and your tokenizer has {tokenizer.size:,}."
            )
    return risks


def _download_tokenizer(there: Snapshot) -> dict[str, bytes]:
    own = list(filter(names.is_tokenizer_file, there.files))
    if not any(map(names.is_vocabulary, own)):
        return {}
    return {name: there.read(name) for name in [*own, *there.files.keys() & {"config.json"}]}


def _load(files: Mapping[str, bytes]) -> Pretrained | None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        # A model with code of its own doesn't load here, but its tokenizer.json still tells.
        lone = Path(folder, "lone.json")
        lone.write_bytes(files.get("tokenizer.json", b""))
        for source in (folder, str(lone)):
            try:
                return load_pretrained(source)
            except UserError:
                continue
    return None
