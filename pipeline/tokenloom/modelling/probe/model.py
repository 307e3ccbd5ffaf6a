"""The probe's model: a small Llama whose head is its embedding. This imports torch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import LlamaConfig, LlamaModel

from tokenloom.modelling.frozen import is_fast_in_bf16
from tokenloom.modelling.probe.plan import MLP_WIDTH, Design
from tokenloom.runtime.process import STATE_LOCK

_UNSEEN = 0.5
_HEAD_WIDTH = 32
_LOGITS_ON_A_CPU, _LOGITS_ELSEWHERE = 2**22, 2**28


class ProbeModel:
    """It starts out knowing how often each token occurs, and so trains only on what comes after."""

    def __init__(self, design: Design, counts: np.ndarray, seed: int, device: torch.device) -> None:
        """`counts` has one entry for each id. The next id leads a passage, and is not predicted."""
        self.rows, width = len(counts), design.hidden_size
        heads = range(1, max(width // _HEAD_WIDTH, 1) + 1)
        config = LlamaConfig(
            vocab_size=self.rows + 1,
            hidden_size=width,
            intermediate_size=MLP_WIDTH * width,
            num_hidden_layers=design.layers,
            num_attention_heads=max(each for each in heads if width % (2 * each) == 0),
            max_position_embeddings=design.sequence_length,
            use_cache=False,
        )
        with STATE_LOCK, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.body = LlamaModel(config).float().to(device)
        chances = (counts + _UNSEEN) / (counts + _UNSEEN).sum()
        self.log_frequencies = torch.from_numpy(np.log(chances)).float().to(device)
        self.dtype = torch.bfloat16 if is_fast_in_bf16(device) else torch.float32
        at_once = _LOGITS_ON_A_CPU if device.type == "cpu" else _LOGITS_ELSEWHERE
        self._chunk = max(min(at_once // self.rows, design.batch_tokens), 1)
        # Allocating this anew for each chunk would take a third of the time on a CPU.
        self._logits = torch.empty(self._chunk, self.rows, dtype=self.dtype, device=device)

    def backward(self, inputs: Tensor, targets: Tensor) -> None:
        """Set the gradients of the mean loss.

        The head is most of the work. Its gradients are written out, so that a few tokens' logits
        are all that is ever held, in half precision where that is fast.
        """
        states, targets = self._states(inputs, targets)
        embedding = self.body.embed_tokens.weight
        with torch.no_grad():
            head, bias = embedding[:-1].to(self.dtype), self.log_frequencies.to(self.dtype)
            for_head, for_states = torch.zeros_like(embedding), []
            parts = states.to(self.dtype).split(self._chunk)
            for part, wanted in zip(parts, targets.split(self._chunk), strict=True):
                errors = torch.addmm(bias, part, head.T, out=self._logits[: len(part)])
                torch.softmax(errors, -1, out=errors)
                errors[torch.arange(len(wanted), device=wanted.device), wanted] -= 1
                for_states.append(errors @ head)
                for_head[:-1] += errors.T @ part
        embedding.grad = for_head.div_(inputs.numel())
        states.backward(torch.cat(for_states).float() / inputs.numel())

    @torch.no_grad()
    def nats(self, inputs: Tensor, targets: Tensor) -> tuple[float, float]:
        """The summed loss in full precision, and what it is by the frequencies alone."""
        states, targets = self._states(inputs, targets)
        head, total = self.body.embed_tokens.weight[:-1], 0.0
        for part, wanted in zip(states.split(self._chunk), targets.split(self._chunk), strict=True):
            logits = torch.addmm(self.log_frequencies, part, head.T)
            total += functional.cross_entropy(logits, wanted, reduction="sum").item()
        return total, -self.log_frequencies[targets].sum().item()

    def _states(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        predicted, device = targets != self.rows, inputs.device.type
        # On a CPU, a narrow body loses more by converting than it gains.
        halved = device != "cpu" and self.dtype == torch.bfloat16
        with torch.autocast(device, torch.bfloat16, enabled=halved):
            states = self.body(inputs).last_hidden_state
        return states[predicted].float(), targets[predicted]
