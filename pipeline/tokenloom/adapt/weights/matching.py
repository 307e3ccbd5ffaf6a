"""Match the stored tensors with the model's parameters."""

from pathlib import Path

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.weights.plan import ModelPlan, vocabulary_rows
from tokenloom.adapt.weights.probe import token_axes
from tokenloom.adapt.weights.skeleton import Skeleton, architectures
from tokenloom.adapt.weights.support import unsupported
from tokenloom.errors import UserError
from tokenloom.pretrained.tensors import FLOATS, StoredTensor, stored_tensors
from tokenloom.tokenizer.files import Files


def find_token_tensors(plan: ModelPlan, stored: dict[str, StoredTensor]) -> list[TokenTensor]:
    base = plan.files.name
    if misfit := _first_misfit(plan.skeleton, stored):
        raise UserError(f"{base} doesn't fit its own config.json: {misfit}. Mend that first.")
    filled = {plan.skeleton.loads(name)[0] for name in stored}
    found, left = [], list(stored)
    # A file may hold heads that its class ignores and another class loads, as BERT's does.
    for architecture in architectures(plan.config):
        main = architecture is type(plan.skeleton.model)
        skeleton = plan.skeleton if main else Skeleton(architecture, plan.config)
        axes = plan.axes if main else token_axes(base, skeleton, plan.resolved, plan.rows)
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
        left = [n for n in left if not loaded[n][0] and _may_be_by_token(plan, n, stored[n])]
        if not left:
            break
    if left:
        shape = list(stored[left[0]].shape)
        raise unsupported(base, f"{left[0]} {shape} may be indexed by token, but no class loads it")
    if not any(tensor.parameters for tensor in found):
        raise unsupported(base, f"its files lack {next(iter(plan.axes))}")
    return found


def _may_be_by_token(plan: ModelPlan, name: str, tensor: StoredTensor) -> bool:
    # Older checkpoints hold attention masks, of four axes, and a range of positions.
    old_buffer = len(tensor.shape) == 4 or name.endswith("position_ids")
    return not old_buffer and not {plan.rows, plan.tokens}.isdisjoint(tensor.shape)


def _first_misfit(skeleton: Skeleton, stored: dict[str, StoredTensor]) -> str | None:
    for name, tensor in stored.items():
        parameter, as_is = skeleton.loads(name)
        if parameter and as_is and tensor.shape != skeleton.shapes[parameter]:
            return f"{name} is {list(tensor.shape)}, not {list(skeleton.shapes[parameter])}"
    return None


def verify_model(folder: Path) -> None:
    """The files are whole, their shapes are those that the config builds, each id has a row."""
    from tokenizers import Tokenizer

    files = Files(str(folder))
    config = files.read_json("config.json") or {}
    fault = _first_misfit(Skeleton(architectures(config)[0], config), stored_tensors(files))
    highest = max(Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab().values())
    if highest >= vocabulary_rows(config):
        fault = f"id {highest} has no row"
    if fault:
        raise RuntimeError(f"The model that was written is not sound: {fault}")
