"""Find the parameters that are indexed by token: those that follow the size of the vocabulary.

Neither names nor sizes would do. A hidden size or a table of positions may equal that size.
"""

from collections.abc import Sequence
from typing import Any

from tokenloom.adapt.weights.skeleton import Skeleton
from tokenloom.adapt.weights.support import unsupported
from tokenloom.pretrained.config import ConfigEntry, ModelConfig, entries, with_values


def size_entries(config: ModelConfig, rows: int) -> list[ConfigEntry]:
    """The keys that change with the vocabulary. Gemma 4's second table may be the longer one."""
    return [
        entry
        for entry in entries(config)
        if entry.is_size
        and (entry.value == rows or (entry.value > rows and entry.key.endswith("layer_input")))
    ]


def token_axes(name: str, skeleton: Skeleton, resolved: ModelConfig, rows: int) -> dict[str, int]:
    """From each such parameter to the axis that the ids run along."""
    sizes = size_entries(resolved, rows)
    lengths = {(entry.value, _other_size(entry)) for entry in sizes}
    axes = {}
    for parameter, grown in _changed_shapes(skeleton, resolved, sizes).items():
        pairs = list(zip(skeleton.shapes[parameter], grown, strict=False))
        changed = [axis for axis, (before, after) in enumerate(pairs) if before != after]
        if len(changed) != 1 or pairs[changed[0]] not in lengths:
            raise unsupported(name, f"{parameter} doesn't have exactly one row for each id")
        if not skeleton.state[parameter].is_floating_point():
            raise unsupported(name, f"{parameter} holds whole numbers by token, which have no mean")
        axes[parameter] = changed[0]
    return axes


def check_one_vocabulary(name: str, skeleton: Skeleton, resolved: ModelConfig, rows: int) -> None:
    """Refuse a second table that may well be indexed by text tokens, but has a size of its own."""
    known = size_entries(resolved, rows)
    for entry in entries(resolved):
        if entry in known or "vocab" not in entry.key or type(entry.value) is not int:
            continue
        suspect = entry.is_size or entry.value >= rows / 2
        if suspect and _changed_shapes(skeleton, resolved, [entry]):
            raise unsupported(
                name, f"it has two vocabularies, of {rows:,} and {entry.value:,} ({entry.name})"
            )


def _changed_shapes(
    skeleton: Skeleton, resolved: ModelConfig, sizes: Sequence[ConfigEntry]
) -> dict[str, Any]:
    config = with_values(resolved, {entry.path: _other_size(entry) for entry in sizes})
    grown = Skeleton(type(skeleton.model), config).shapes
    return {
        parameter: grown.get(parameter, ())
        for parameter, shape in skeleton.shapes.items()
        if grown.get(parameter) != shape
    }


def _other_size(entry: ConfigEntry) -> int:
    return 2 * entry.value + 1  # far off and odd, so that a model which rounds it shows itself
