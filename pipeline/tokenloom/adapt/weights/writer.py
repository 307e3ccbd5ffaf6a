"""Write the model for a changed vocabulary. The base is only read, and nothing is linked to it."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from tokenloom.adapt.change import Change, TokenTensor
from tokenloom.adapt.weights import configs
from tokenloom.adapt.weights.model import (
    AdaptableModel,
    Skeleton,
    architectures,
    token_axes,
    token_ids,
    unsupported,
    vocabulary_rows,
)
from tokenloom.adapt.weights.pickled import as_safetensors
from tokenloom.adapt.weights.rows import RowLayout, lay_out_rows, resized_shape, shard_chunks
from tokenloom.errors import UserError
from tokenloom.folder.manifest import WeightsRecord
from tokenloom.pretrained.config import CONFIG, GENERATION_CONFIG, read_model_config
from tokenloom.pretrained.tensors import (
    FLOATS,
    INDEX,
    SINGLE,
    StoredTensor,
    stored_tensors,
    weight_files,
)
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.files import Files

_MTP_TABLE = re.compile(r"(mtp|nextn|layers\.\d+\.).*(embed_tokens|head)\.weight$")


@dataclass(frozen=True)
class WrittenModel:
    tensors: list[TokenTensor]
    """Those that have a slice for each token."""
    record: WeightsRecord
    notes: tuple[str, ...]


def write_model(
    model: AdaptableModel,
    change: Change,
    folder: Path,
    *,
    pad_to_multiple_of: int | None,
    progress: Progress,
) -> WrittenModel:
    """Write the weights and configs. What the configs can refuse is refused before any download."""
    layout = lay_out_rows(model, change, pad_to_multiple_of)
    ids = configs.IdRenumbering(model, layout)
    config = configs.model_config(model, layout, ids)
    contents = configs.companion_files(model, change, ids) | {CONFIG: configs.json_bytes(config)}
    if (generation := configs.generation_config(model, ids)) is not None:
        contents[GENERATION_CONFIG] = configs.json_bytes(generation)
    before = model.skeleton.count_parameters()
    after = Skeleton(type(model.skeleton.model), config).count_parameters()

    with progress.stage("Fetching weights"):
        weights = as_safetensors(model.files, model.skeleton, folder.with_name("converted"))
        stored = stored_tensors(weights)
    tensors = _find_token_tensors(model, stored)
    axes = {tensor.name: tensor.axis for tensor in tensors}
    total = sum(resized_shape(tensor, axes.get(name), layout)[1] for name, tensor in stored.items())
    if total > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"The model takes {format_size(total)}, and {folder.parent} has {format_size(free)} "
            "free. Make room, or set out to another disk."
        )
    shards = weight_files(weights)
    if shards != [SINGLE]:
        contents[INDEX] = _index(weights, total, after - before)
    with progress.stage("Writing weights", total, "bytes") as report:
        done = 0
        for source in filter(None, map(weights.fetch, shards)):
            with (folder / source.name).open("wb") as file:
                for chunk in shard_chunks(source, axes, layout):
                    done += file.write(chunk)
                    report(min(done, total))
    shutil.rmtree(folder.with_name("converted"), ignore_errors=True)
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    record = WeightsRecord(
        architecture=type(model.skeleton.model).__name__,
        tensors=[tensor.name for tensor in tensors],
        parameters_before=before,
        parameters_after=after,
        rows_before=model.rows,
        rows_after=layout.rows,
    )
    return WrittenModel(tensors, record, (*model.notes, *ids.notes, *_notes(model, layout)))


def verify_model(folder: Path) -> None:
    """Check that the files are whole, their shapes fit the config, and each id has a row."""
    files = Files(str(folder))
    config = read_model_config(files)
    fault = _first_misfit(Skeleton(architectures(config)[0], config), stored_tensors(files))
    highest = max(Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab().values())
    if highest >= vocabulary_rows(config):
        fault = f"id {highest} has no row"
    if fault:
        raise RuntimeError(f"The model that was written is not sound: {fault}")


def _index(weights: Files, total: int, more_parameters: int) -> bytes:
    index = weights.read_json(INDEX) or {}
    metadata = (index.get("metadata") or {}) | {"total_size": total}
    if "total_parameters" in metadata:
        metadata["total_parameters"] += more_parameters
    return configs.json_bytes(index | {"metadata": metadata})


def _notes(model: AdaptableModel, layout: RowLayout) -> list[str]:
    notes = [
        f"The config named id {old}, which had no token; it is now {new}."
        for old, new in layout.tokenless.items()
        if old != new
    ]
    sentinel = token_ids(layout.change.tokenizer).get("<extra_id_0>")
    was_last = token_ids(model.tokenizer).get("<extra_id_0>") == model.tokens - 1
    if was_last and sentinel not in (None, layout.tokens - 1):
        notes.append(
            "The sentinels are no longer the last ids. A pretraining script that counts them down "
            "from len(tokenizer) must look up <extra_id_0> instead."
        )
    return notes


def _find_token_tensors(
    model: AdaptableModel, stored: dict[str, StoredTensor]
) -> list[TokenTensor]:
    """The stored tensors that fill the parameters which are indexed by token."""
    base = model.files.name
    if misfit := _first_misfit(model.skeleton, stored):
        raise UserError(f"{base} doesn't fit its own config.json: {misfit}. Mend that first.")
    filled = {model.skeleton.loads(name)[0] for name in stored}
    found, left = [], list(stored)
    # A file may hold heads that its class ignores and another class loads, as BERT's does.
    for architecture in architectures(model.config):
        main = architecture is type(model.skeleton.model)
        skeleton = model.skeleton if main else Skeleton(architecture, model.config)
        axes = model.axes if main else token_axes(base, skeleton, model.resolved, model.rows)
        loaded = {name: skeleton.loads(name) for name in left}
        for name, (parameter, as_is) in loaded.items():
            if parameter not in axes:
                continue
            tensor = stored[name]
            if (
                not as_is
                or tensor.dtype not in FLOATS
                or tensor.shape != skeleton.shapes[parameter]
            ):
                raise unsupported(base, f"{name} is not stored as plain rows ({tensor.dtype})")
            tied = [other for other in skeleton.tied_to(parameter) if other not in filled]
            fills = (parameter, *tied) if main else ()
            found.append(TokenTensor(name, tensor.path.name, axes[parameter], fills))
        left = [n for n in left if not loaded[n][0] and _may_be_by_token(model, n, stored[n])]
        if not left:
            break
    for name in [name for name in left if _is_of_mtp_layer(model, name, stored[name])]:
        found.append(TokenTensor(name, stored[name].path.name, 0, ()))
        left.remove(name)
    if left:
        shape = list(stored[left[0]].shape)
        raise unsupported(base, f"{left[0]} {shape} may be indexed by token, but no class loads it")
    if not any(tensor.parameters for tensor in found):
        raise unsupported(base, f"its files lack {next(iter(model.axes))}")
    return found


def _is_of_mtp_layer(model: AdaptableModel, name: str, tensor: StoredTensor) -> bool:
    """Whether it is the embedding or head of a layer for multi-token prediction.

    Only servers load those, to draft tokens ahead.
    """
    shapes = {model.skeleton.shapes[each] for each, axis in model.axes.items() if axis == 0}
    return bool(_MTP_TABLE.search(name)) and tensor.dtype in FLOATS and tensor.shape in shapes


def _may_be_by_token(model: AdaptableModel, name: str, tensor: StoredTensor) -> bool:
    # Older checkpoints hold attention masks, of four axes, and a range of positions.
    old_buffer = len(tensor.shape) == 4 or name.endswith("position_ids")
    return not old_buffer and not {model.rows, model.tokens}.isdisjoint(tensor.shape)


def _first_misfit(skeleton: Skeleton, stored: dict[str, StoredTensor]) -> str | None:
    for name, tensor in stored.items():
        parameter, as_is = skeleton.loads(name)
        if parameter and as_is and tensor.shape != skeleton.shapes[parameter]:
            return f"{name} is {list(tensor.shape)}, not {list(skeleton.shapes[parameter])}"
    return None
