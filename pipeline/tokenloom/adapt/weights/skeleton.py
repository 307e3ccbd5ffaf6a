"""The model that a config builds, on the meta device: names and shapes, but no weights."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tokenloom.pretrained.config import ModelConfig

# Those with a head over the vocabulary first.
_KINDS = (
    *("FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_IMAGE_TEXT_TO_TEXT_", "FOR_MASKED_LM_", "FOR_CAUSAL_LM_"),
    *("FOR_PRETRAINING_", ""),
)


class Skeleton:
    def __init__(self, architecture: Any, config: ModelConfig) -> None:
        import torch
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightConverter, WeightRenaming

        # A config may ask for kernels that are not installed, or that would be downloaded.
        plain = {"attn_implementation": "eager", "experts_implementation": "eager"}
        with quietly(), torch.device("meta"):
            self.model = architecture._from_config(parse_config(config), **plain)
        self.state: dict[str, Any] = self.model.state_dict(keep_vars=True)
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


def parse_config(config: ModelConfig) -> Any:
    from transformers import CONFIG_MAPPING

    kind = CONFIG_MAPPING[config["model_type"]]
    with quietly():  # a file spells infinity, which Mamba's configs hold, as an object
        return kind.from_dict(kind._decode_special_floats(copy.deepcopy(config)))


def resolve(config: ModelConfig) -> ModelConfig:
    """With the defaults that its class supplies: a file need not state its sizes and ids."""
    return parse_config(config).to_dict()


def architectures(config: ModelConfig) -> list[Any]:
    """The class that the config names, then the others that `Auto` classes would load it as."""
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
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)
