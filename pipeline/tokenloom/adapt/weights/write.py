"""Write the model for a changed vocabulary. The base is only read, and nothing is linked to it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tokenloom.adapt.change import Change, TokenTensor
from tokenloom.adapt.weights.companions import companion_files, json_bytes, write_files
from tokenloom.adapt.weights.configs import generation_config, model_config
from tokenloom.adapt.weights.ids import Renumbering
from tokenloom.adapt.weights.layout import Layout, plan_layout
from tokenloom.adapt.weights.matching import find_token_tensors
from tokenloom.adapt.weights.plan import ModelPlan, token_ids
from tokenloom.adapt.weights.shards import resized, shard_chunks
from tokenloom.adapt.weights.skeleton import Skeleton
from tokenloom.errors import UserError
from tokenloom.pretrained.tensors import INDEX, SINGLE, stored_tensors, weight_files
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.progress import Progress


@dataclass(frozen=True)
class WrittenModel:
    tensors: list[TokenTensor]
    parameters_before: int
    parameters_after: int
    rows_before: int
    rows_after: int
    notes: tuple[str, ...]


def write_model(
    plan: ModelPlan,
    change: Change,
    folder: Path,
    *,
    pad_to_multiple_of: int | None,
    progress: Progress,
) -> WrittenModel:
    """Whatever the configs can refuse is refused before the weights are downloaded."""
    layout = plan_layout(plan, change, pad_to_multiple_of)
    ids = Renumbering(plan, layout)
    config = model_config(plan, layout, ids)
    contents = companion_files(plan, change, ids) | {"config.json": json_bytes(config)}
    if (generation := generation_config(plan, ids)) is not None:
        contents["generation_config.json"] = json_bytes(generation)
    before = plan.skeleton.count_parameters()
    after = Skeleton(type(plan.skeleton.model), config).count_parameters()

    with progress.stage("Fetching weights"):
        stored = stored_tensors(plan.files)
    tensors = find_token_tensors(plan, stored)
    axes = {tensor.name: tensor.axis for tensor in tensors}
    total = sum(resized(tensor, axes.get(name), layout)[1] for name, tensor in stored.items())
    if total > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"The model takes {format_size(total)}, and {folder.parent} has {format_size(free)} "
            "free. Make room, or set out to another disk."
        )
    shards = weight_files(plan.files)
    if shards != [SINGLE]:
        contents[INDEX] = _index(plan, total, after - before)
    with progress.stage("Writing weights", total, "bytes") as report:
        done = 0
        for source in filter(None, map(plan.files.fetch, shards)):
            with (folder / source.name).open("wb") as file:
                for chunk in shard_chunks(source, axes, layout):
                    done += file.write(chunk)
                    report(min(done, total))
    write_files(folder, contents)
    notes = (*ids.notes, *_notes(plan, layout))
    return WrittenModel(tensors, before, after, plan.rows, layout.rows, notes)


def _index(plan: ModelPlan, total: int, more_parameters: int) -> bytes:
    index = plan.files.read_json(INDEX) or {}
    metadata = (index.get("metadata") or {}) | {"total_size": total}
    if "total_parameters" in metadata:
        metadata["total_parameters"] += more_parameters
    return json_bytes(index | {"metadata": metadata})


def _notes(plan: ModelPlan, layout: Layout) -> list[str]:
    notes = [
        f"The config named id {old}, which had no token; it is now {new}."
        for old, new in layout.tokenless.items()
        if old != new
    ]
    sentinel = token_ids(layout.change.tokenizer).get("<extra_id_0>")
    was_last = token_ids(plan.tokenizer).get("<extra_id_0>") == plan.tokens - 1
    if was_last and sentinel not in (None, layout.tokens - 1):
        notes.append(
            "The sentinels are no longer the last ids. A pretraining script that counts them down "
            "from len(tokenizer) must look up <extra_id_0> instead."
        )
    return notes
