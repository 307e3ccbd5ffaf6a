"""Turn a model's `.bin` files into safetensors, without running any code that they hold."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING

from tokenloom.adapt.weights.model import Skeleton
from tokenloom.errors import UserError, first_line
from tokenloom.pretrained.tensors import INDEX, SINGLE, pickled_files
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.files import Files

if TYPE_CHECKING:
    import torch


def as_safetensors(files: Files, skeleton: Skeleton, scratch: Path) -> Files:
    """The weights as safetensors: `files` themselves, or a copy in the new folder `scratch`."""
    if not (names := pickled_files(files)):
        return files
    from safetensors.torch import save_file

    scratch.mkdir()
    places, count = dict[str, str](), len(names)
    for number, name in enumerate(names, 1):
        shard = SINGLE if count == 1 else f"model-{number:05}-of-{count:05}.safetensors"
        tensors = _without_tied_copies(_load(files, name), skeleton)
        save_file(tensors, scratch / shard, {"format": "pt"})
        places |= dict.fromkeys(tensors, shard)
    if count > 1:
        write_json(scratch / INDEX, {"metadata": {}, "weight_map": places})
    return Files(str(scratch))


def _load(files: Files, name: str) -> "dict[str, torch.Tensor]":
    import torch

    if not (path := files.fetch(name)):
        raise UserError(f"{files.name} lacks {name}, which its index names. Download it.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError) as error:
        unsafe = isinstance(error, pickle.UnpicklingError)
        cause = "it holds more than tensors" if unsafe else first_line(error).partition(". ")[0]
        raise UserError(
            f"Can't read {name} of {files.name}: {cause}.\n"
            "Download it again, or use a copy with safetensors. Code in a file is never run."
        ) from error
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise UserError(
            f"{name} of {files.name} is not a mapping of names to tensors. "
            "Save the model with save_pretrained."
        )
    return state


def _without_tied_copies(
    state: "dict[str, torch.Tensor]", skeleton: Skeleton
) -> "dict[str, torch.Tensor]":
    """A pickle lists a tied tensor under each of its names, and loading wants only one."""
    sources = skeleton.model.all_tied_weights_keys
    stored = {skeleton.loads(name)[0]: tensor for name, tensor in state.items()}
    kept, storages = {}, set()
    for name, tensor in state.items():
        source = stored.get(sources.get(skeleton.loads(name)[0], ""))
        if source is None or not source.equal(tensor):
            storage = tensor.untyped_storage().data_ptr()
            kept[name] = (tensor.clone() if storage in storages else tensor).contiguous()
            storages.add(storage)
    return kept
