"""A causal language model whose weights are frozen but for its new embedding rows, and its loss."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel, logging
from transformers.models.auto import modeling_auto as classes

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.weights.model import architectures
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigJson, read_model_config, stated_dtype
from tokenloom.tokenizer.files import Files


def causal_class(config: ConfigJson) -> type[PreTrainedModel]:
    """The class that loads this `config.json`. Any but a causal model is refused."""
    kind = config.get("model_type")
    causal = (
        classes.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind),
        classes.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(kind),
    )
    architecture = next(iter(architectures(config)), None) if kind else None
    name = getattr(architecture, "__name__", kind)
    # BERT and its kin have a causal class too, which looks ahead unless it is told not to.
    looks_ahead = kind in classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
    if not architecture or name not in causal or looks_ahead or config.get("is_encoder_decoder"):
        raise UserError(
            f"Tuning is for causal language models, and {name} is not one. "
            "Leave out the tune keys, and train the result on its own task."
        )
    return architecture


def load_frozen(name: str, device: torch.device) -> PreTrainedModel:
    files = Files(name)
    config = read_model_config(files)
    # Only what is stored in bfloat16 is run in it: Pythia's logits, for one, drown in its rounding.
    stored = stated_dtype(config)
    dtype = torch.bfloat16 if stored == "bfloat16" and _is_fast_in_bf16(device) else torch.float32
    with no_progress_bars():
        model = causal_class(config).from_pretrained(
            files.folder or name,
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            attn_implementation="eager",  # on a CPU and short texts, much the fastest backward pass
        )
    return model.eval().requires_grad_(False)


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """Hide the bars of transformers, which would be written to a CI log too."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def context_length(model: PreTrainedModel) -> int:
    """The most tokens to give it at once."""
    return min(getattr(model.config.get_text_config(), "max_position_embeddings", 0) or 512, 512)


def token_losses(model: PreTrainedModel, ids: torch.Tensor) -> torch.Tensor:
    """The loss in nats for each token of each row but the first."""
    logits = model(input_ids=ids[:, :-1], use_cache=False).logits
    targets = ids[:, 1:]
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
    )
    return losses.view(targets.shape)


@torch.no_grad()
def total_bits(model: PreTrainedModel, passages: Iterable[list[int]], start: int) -> float:
    """The bits that the passages take. Each is read afresh, after the token `start`."""
    length = context_length(model)
    nats = sum(
        token_losses(model, torch.tensor([[start, *ids[at : at + length]]], device=model.device))
        .sum()
        .item()
        for ids in passages
        for at in range(0, len(ids), length)
    )
    return nats / math.log(2)


def _is_fast_in_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = getattr(torch.cpu, "get_capabilities", dict[str, bool])  # older versions lack it
    return device.type != "cpu" or bool(capabilities().get("avx512_bf16"))


@dataclass(frozen=True)
class TokenTable:
    """A parameter with a row for each token. Tied ones are one table."""

    weight: Tensor
    stored: list[TokenTensor]

    def spread(self) -> float:
        """How far its values lie from their column's mean, which is the unit of its steps."""
        if self.weight.ndim == 1:
            return 1.0  # a bias is in nats, and often all zeros
        return self.weight[:: len(self.weight) // 4096 + 1].float().var(0).mean().sqrt().item()


class NewRows:
    def __init__(
        self, model: PreTrainedModel, tensors: Sequence[TokenTensor], ids: Sequence[int]
    ) -> None:
        self.model = model
        self.tables = _find_tables(model, tensors)
        self.ids = torch.tensor(ids, device=model.device)

    def read(self) -> list[Tensor]:
        """A float32 matrix for each table."""
        return [table.weight[self.ids].float().view(len(self.ids), -1) for table in self.tables]

    def put(self, rows: Sequence[Tensor]) -> None:
        for table, each in zip(self.tables, rows, strict=True):
            table.weight[self.ids] = each.to(table.weight).view(-1, *table.weight.shape[1:])

    def gradients(
        self, rows: Sequence[Tensor], ids: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> list[Tensor]:
        """The gradients of the batch's summed loss, with `rows` in place of the new rows."""
        leaves = [each.detach().requires_grad_() for each in rows]
        by_weight = {
            id(table.weight): leaf for table, leaf in zip(self.tables, leaves, strict=True)
        }
        with torch.enable_grad():
            with _Substitute(self.ids, by_weight):
                losses = token_losses(self.model, torch.from_numpy(ids).long().to(self.ids.device))
            # A block begins anywhere in a document, so its first token says nothing of beginnings.
            loss = losses[:, 1:].sum(1) @ torch.from_numpy(weights).to(losses)
            return list(torch.autograd.grad(loss, leaves, materialize_grads=True))


def _find_tables(model: PreTrainedModel, tensors: Sequence[TokenTensor]) -> list[TokenTable]:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    tables: dict[int, TokenTable] = {}
    for tensor in tensors:
        weights = [parameters[name] for name in tensor.parameters if name in parameters]
        if weights and tensor.axis == 0 and weights[0].is_floating_point():
            tables.setdefault(id(weights[0]), TokenTable(weights[0], [])).stored.append(tensor)
    return list(tables.values())


class _Substitute(TorchFunctionMode):  # type: ignore[misc]
    """Makes each lookup in a table, and each product with one, use the rows being tuned.

    The model's own code still scales embeddings and caps logits, whatever its family, and no
    gradient is ever computed for an old row.
    """

    def __init__(self, ids: Tensor, by_weight: dict[int, Tensor]) -> None:
        super().__init__()
        self._ids, self._by_weight = ids, by_weight

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if function not in (functional.embedding, functional.linear):
            return result
        if len(args) < 2 or (rows := self._by_weight.get(id(args[1]))) is None:
            return result
        if function is functional.embedding:
            slots = torch.searchsorted(self._ids, args[0].contiguous()).clamp(max=len(rows) - 1)
            is_new = (self._ids[slots] == args[0]).unsqueeze(-1)
            return torch.where(is_new, functional.embedding(slots, rows).to(result), result)
        logits = args[0].float() @ rows.T
        if len(args) > 2 and args[2] is not None:
            logits = logits + self._by_weight[id(args[2])].T
        return result.float().index_copy_(-1, self._ids, logits)
