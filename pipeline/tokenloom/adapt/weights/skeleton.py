"""Build a model without weights, to learn its shapes and which of them follow the vocabulary.

Neither names nor sizes would tell: a hidden size or a table of positions may equal that size.
"""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigEntry, ConfigJson, entries, with_values

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel

# Those with a head over the vocabulary first.
_KINDS = (
    *("FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_IMAGE_TEXT_TO_TEXT_", "FOR_MASKED_LM_", "FOR_CAUSAL_LM_"),
    *("FOR_PRETRAINING_", ""),
)
TOKENIZER_ALONE = "Pass weights=false to adapt the tokenizer alone."


class Skeleton:
    """The model that a config builds on the meta device: names and shapes, but no weights."""

    def __init__(self, architecture: Any, config: ConfigJson) -> None:
        import torch
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightConverter, WeightRenaming

        # A config may ask for kernels that are not installed, or that would be downloaded.
        plain = {"attn_implementation": "eager", "experts_implementation": "eager"}
        with quietly(), torch.device("meta"):
            self.model = architecture._from_config(parse_config(config), **plain)
        self.state: dict[str, torch.Tensor] = self.model.state_dict(keep_vars=True)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self.state.items()}
        steps = get_model_conversion_mapping(self.model)
        self._renamings = [step for step in steps if isinstance(step, WeightRenaming)]
        self._converters = [step for step in steps if isinstance(step, WeightConverter)]

    def loads(self, stored_name: str) -> tuple[str | None, bool]:
        """The parameter that `from_pretrained` fills from a tensor, and whether unconverted."""
        from transformers.core_model_loading import rename_source_key

        prefix = self.model.base_model_prefix
        name, converter = rename_source_key(
            stored_name, self._renamings, self._converters, prefix, self.state
        )
        if name not in self.state and stored_name in self.state:
            return stored_name, True
        return name if name in self.state else None, converter is None

    def tied_to(self, name: str) -> list[str]:
        return [other for other, tensor in self.state.items() if tensor is self.state[name]]

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def position_origin(self) -> int | None:
        """The pad id, in a model that counts positions on from it, as RoBERTa does."""
        for name, module in self.model.named_modules():
            if "position" in name and getattr(module, "padding_idx", None) is not None:
                return module.padding_idx
        return None


def parse_config(config: ConfigJson) -> "PreTrainedConfig":
    from transformers import CONFIG_MAPPING

    kind = CONFIG_MAPPING[config["model_type"]]
    with quietly():  # a file writes infinity, which Mamba's configs hold, as an object
        return kind.from_dict(kind._decode_special_floats(copy.deepcopy(config)))


def resolve(config: ConfigJson) -> ConfigJson:
    """The config with the defaults of its class, since a file need not state its sizes and ids."""
    return parse_config(config).to_dict()


def architectures(config: ConfigJson) -> "list[type[PreTrainedModel] | None]":
    """The class that the config names, then the others that `Auto` classes would load it as.

    A name that transformers lacks gives None.
    """
    import transformers
    from transformers.models.auto import modeling_auto

    names = list(config.get("architectures") or ())[:1]
    for kind in _KINDS:
        found = getattr(modeling_auto, f"MODEL_{kind}MAPPING_NAMES").get(config["model_type"], ())
        names += [found] if isinstance(found, str) else found
    with quietly():
        return [getattr(transformers, str(name), None) for name in dict.fromkeys(names)]


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the logging and the warnings of transformers."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)


def size_entries(config: ConfigJson, rows: int) -> list[ConfigEntry]:
    """The keys that change with the vocabulary. Gemma 4's second table may be the longer one."""
    return [
        entry
        for entry in entries(config)
        if entry.is_size
        and (entry.value == rows or (entry.value > rows and entry.key.endswith("layer_input")))
    ]


def token_axes(name: str, skeleton: Skeleton, resolved: ConfigJson, rows: int) -> dict[str, int]:
    """From each parameter that is indexed by token to the axis that the ids run along."""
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


def check_one_vocabulary(name: str, skeleton: Skeleton, resolved: ConfigJson, rows: int) -> None:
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


def unsupported(name: str, cause: str) -> UserError:
    return UserError(f"The weights of {name} can't be adapted: {cause}.\n{TOKENIZER_ALONE}")


def _changed_shapes(
    skeleton: Skeleton, resolved: ConfigJson, sizes: Sequence[ConfigEntry]
) -> dict[str, tuple[int, ...]]:
    config = with_values(resolved, {entry.path: _other_size(entry) for entry in sizes})
    grown = Skeleton(type(skeleton.model), config).shapes
    return {
        parameter: grown.get(parameter, ())
        for parameter, shape in skeleton.shapes.items()
        if grown.get(parameter) != shape
    }


def _other_size(entry: ConfigEntry) -> int:
    return 2 * entry.value + 1  # far off and odd, so that a model which rounds it shows itself
