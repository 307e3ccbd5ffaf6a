"""The new embedding rows of a frozen model, and the gradients of a loss for those rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from tokenloom.adapt.change import TokenTensor

Gradients = Callable[[Sequence[Tensor], int], list[Tensor]]
"""Takes the rows of each table and the number of a step, and gives that step's gradients."""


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
        """`ids` are in ascending order."""
        self.model = model
        self.tables = _find_tables(model, tensors)
        self.ids = torch.tensor(ids, device=model.device)

    def read(self) -> list[Tensor]:
        """A float32 matrix for each table."""
        return [table.weight[self.ids].float().view(len(self.ids), -1) for table in self.tables]

    def gradients(
        self, rows: Sequence[Tensor], loss: Callable[[], Tensor], outputs: Tensor | None = None
    ) -> list[Tensor]:
        """The gradients of `loss`, which runs the model, with `rows` in place of the new rows.

        With `outputs`, sorted ids that include the new ones, the head gives only their logits.
        """
        leaves = [each.detach().requires_grad_() for each in rows]
        by_weight = {
            id(table.weight): leaf for table, leaf in zip(self.tables, leaves, strict=True)
        }
        with torch.enable_grad():
            with _Substitute(self.ids, by_weight, outputs):
                total = loss()
            return list(torch.autograd.grad(total, leaves, materialize_grads=True))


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

    def __init__(self, ids: Tensor, by_weight: dict[int, Tensor], outputs: Tensor | None) -> None:
        super().__init__()
        self._ids, self._by_weight, self._outputs = ids, by_weight, outputs

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        reads_table = function in (functional.embedding, functional.linear) and len(args) > 1
        if not reads_table or (rows := self._by_weight.get(id(args[1]))) is None:
            return function(*args, **kwargs or {})
        if function is functional.linear:
            return self._logits(rows, *args)
        result = function(*args, **kwargs or {})
        slots = torch.searchsorted(self._ids, args[0].contiguous()).clamp(max=len(rows) - 1)
        is_new = (self._ids[slots] == args[0]).unsqueeze(-1)
        return torch.where(is_new, functional.embedding(slots, rows).to(result), result)

    def _logits(
        self, rows: Tensor, states: Tensor, weight: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        new, places = states.float() @ rows.T, self._ids
        if bias is not None:
            new = new + self._by_weight[id(bias)].T
        if (outputs := self._outputs) is not None:
            weight, bias = weight[outputs], None if bias is None else bias[outputs]
            places = torch.searchsorted(outputs, self._ids)
        return functional.linear(states, weight, bias).float().index_copy_(-1, places, new)
