"""The new embedding rows of a frozen model, as the only things that have a gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from tokenloom.adapt.change import TokenTensor
from tokenloom.modelling.causal_model import token_losses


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
