"""Ask a language model to repeat tokens. It can't repeat one that it never learned."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from tokenloom.modelling.frozen import no_progress_bars
from tokenloom.tokenizer.files import Files

# Each has the token wherever it has {}, and the token should come next. A model that isn't tuned
# to follow instructions still copies.
_PROMPTS = (
    "{}{}{}{}{}{}",
    "1. red{}.\n2. red{}.\n3. red",
    'x = "{}"\nprint(x)\n# prints "{}"\nassert x == "',
)
_CLEARED_ABOVE = 0.01
_BATCH = 25


class RepeatTest:
    """A loaded model that is asked to repeat tokens. Any but a causal one raises ValueError."""

    def __init__(self, files: Files, tokenizer: Tokenizer, start: list[int]) -> None:
        """`start` is what the model expects before a text."""
        location = files.folder or files.name
        config = AutoConfig.from_pretrained(location, trust_remote_code=False)
        kinds = config.architectures or ()
        if not any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in kinds):
            raise ValueError("only a causal language model can be asked")
        on_gpu = torch.cuda.is_available()
        with no_progress_bars():
            self._model = AutoModelForCausalLM.from_pretrained(
                location,
                dtype="auto" if on_gpu else torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
            ).to("cuda" if on_gpu else "cpu")
        self._start = start
        self._prompts = [
            [tokenizer.encode(part, add_special_tokens=False).ids for part in prompt.split("{}")]
            for prompt in _PROMPTS
        ]

    def repeat(self, ids: Sequence[int]) -> list[float]:
        """Each token's best probability. One that a prompt clears is spared the others."""
        best = dict.fromkeys(ids, 0.0)
        for parts in self._prompts:
            doubtful = [index for index in ids if best[index] <= _CLEARED_ABOVE]
            for at in range(0, len(doubtful), _BATCH):
                batch = doubtful[at : at + _BATCH]
                for index, chance in zip(batch, self._chances(parts, batch), strict=True):
                    best[index] = max(best[index], chance)
        return [best[index] for index in ids]

    @torch.inference_mode()
    def _chances(self, parts: Sequence[list[int]], ids: Sequence[int]) -> list[float]:
        # The token goes in as its id, so every row has one length and nothing merges with it.
        rows = [[*self._start, *(each for part in parts for each in (*part, i))] for i in ids]
        prompts = torch.tensor(rows, device=self._model.device)
        logits = self._model(prompts[:, :-1], use_cache=False, logits_to_keep=1).logits[:, -1]
        # A token that is only ever read may have no output row.
        chances = torch.nn.functional.pad(logits.float().softmax(-1), (0, 1), value=1.0)
        return chances.gather(1, prompts[:, -1:].clamp(max=logits.shape[1]))[:, 0].tolist()
