"""Run a model on passages, and give what its kind of model is used for."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from tokenloom.modelling.encoding import DocumentEncoder, Encoded
from tokenloom.modelling.frozen import ModelKind, context_length, text_encoder

Batch = dict[str, Tensor]
_BATCH_TOKENS = 512
_WORD = re.compile(r"\w+|[^\w\s]")
_POSITIONS_HELD_BACK = 2  # RoBERTa's table has two more than it can use


def input_limit(model: PreTrainedModel) -> int:
    return context_length(model.config) - _POSITIONS_HELD_BACK


def padded(model: PreTrainedModel, rows: Sequence[Sequence[int]]) -> Batch:
    """The rows as `input_ids` and `attention_mask`, padded on the right."""
    pad = getattr(model.config.get_text_config(), "pad_token_id", None) or 0
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=pad)
    mask = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]
    return {"input_ids": ids.to(model.device), "attention_mask": mask.long().to(model.device)}


def pooled(states: Tensor, mask: Tensor, modes: Sequence[str]) -> Tensor:
    """One vector for each text, by the pooling modes of sentence-transformers."""
    weights = mask.to(states)[..., None]

    def pool(mode: str) -> Tensor:
        if mode == "cls":
            return states[:, 0]
        if mode == "lasttoken":
            return states[torch.arange(len(states)), mask.sum(1) - 1]
        if mode == "max":
            return states.masked_fill(weights == 0, -math.inf).amax(1)
        each = weights * weights.cumsum(1) if mode == "weightedmean" else weights
        total = each.sum(1)
        return (states * each).sum(1) / (total.sqrt() if mode == "mean_sqrt_len" else total)

    return torch.cat([pool(mode) for mode in modes], dim=-1)


def probabilities(model: PreTrainedModel, logits: Tensor) -> Tensor:
    """A distribution along the last axis. Labels that stand alone each get one of yes and no."""
    if logits.shape[-1] == 1 or model.config.problem_type == "multi_label_classification":
        logits = torch.stack([torch.zeros_like(logits), logits], dim=-1)
    return logits.float().softmax(-1)


def log_chances(
    model: PreTrainedModel,
    written: Sequence[Sequence[int]],
    without: Sequence[int] = (),
    **read: object,
) -> Tensor:
    """The log probability of each token of each row but the first, and 0 for padding.

    The ids `without` get no share of the probability.
    `read` is what the encoder of an encoder-decoder is given.
    """
    ids, mask = padded(model, written).values()
    name = "decoder_input_ids" if read else "input_ids"
    # Padding is on the right, so it needs no mask; but without one transformers warns.
    given = read or {"attention_mask": torch.ones_like(mask[:, :-1])}
    logits = model(**given, **{name: ids[:, :-1].contiguous()}, use_cache=False).logits
    if without:
        logits[..., without] = torch.finfo(logits.dtype).min
    losses = functional.cross_entropy(
        logits.flatten(0, 1).float(), ids[:, 1:].flatten(), reduction="none"
    )
    return -losses.view(len(ids), -1).masked_fill(mask[:, 1:] == 0, 0)


def decoder_start(model: PreTrainedModel) -> int:
    configs = (model.generation_config, model.config)
    keys = ("decoder_start_token_id", "bos_token_id", "pad_token_id")
    stated = (getattr(config, key, None) for key in keys for config in configs)
    return next((each for each in stated if each is not None), 0)


def halves(text: str) -> tuple[str, str]:
    """The text cut near its middle, before a space where there is one."""
    middle = len(text) // 2
    cut = max(text.rfind(" ", 1, middle + 1), 0) or middle
    return text[:cut], text[cut:]


class Outputs:
    """Gives one tensor for each passage: its bits and bytes, its vector, or its predictions."""

    def __init__(self, model: PreTrainedModel, kind: ModelKind, encode: DocumentEncoder) -> None:
        self._model, self._kind, self._encode = model, kind, encode
        self._limit = input_limit(model)

    @torch.no_grad()
    def __call__(self, passages: Sequence[str]) -> list[Tensor]:
        run: Callable[[list[str]], Sequence[Tensor]] = {
            "causal": self._bits,
            "transcriber": self._bits,
            "seq2seq": self._bits_of_second_half,
            "embedder": self._vectors,
            "classifier": self._labels,
            "tagger": self._tags,
        }[self._kind.task]
        found: dict[int, Tensor] = {}
        for places in self._batches(passages):
            found |= zip(places, run([passages[at] for at in places]), strict=True)
        return [found[at].cpu() for at in range(len(passages))]

    def _batches(self, passages: Sequence[str]) -> Iterator[list[int]]:
        """Places of passages of like length."""
        lengths = [len(ids) + 2 for ids in self._encode(passages)]
        # Without a pad id, a classifier that reads the last token can't tell which that is.
        pad = getattr(self._model.config.get_text_config(), "pad_token_id", None)
        room = 0 if pad is None and self._kind.task == "classifier" else _BATCH_TOKENS
        batch: list[int] = []
        for at in sorted(range(len(passages)), key=lengths.__getitem__):
            if batch and (len(batch) + 1) * lengths[at] > room:
                yield batch
                batch = []
            batch.append(at)
        yield batch

    def _bits(self, texts: list[str]) -> list[Tensor]:
        """A text that is longer than the context is read in parts, each afresh."""
        model, length, start, read = self._model, context_length(self._model.config), None, {}
        parts = [
            (number, ids[at : at + length])
            for number, ids in enumerate(self._encode(texts))
            for at in range(0, len(ids), length)
        ]
        if self._kind.task == "transcriber":  # with nothing to attend to, it is a language model
            width = model.config.get_text_config(decoder=True).hidden_size
            blank = torch.zeros(len(parts), 1, width, device=model.device, dtype=model.dtype)
            start, read = decoder_start(model), {"encoder_outputs": BaseModelOutput(blank)}
        rows = [[self._encode.start if start is None else start, *ids] for _, ids in parts]
        nats = torch.zeros(len(texts), dtype=torch.float64)
        if parts:
            each = -log_chances(model, rows, self._encode.without, **read).sum(1).cpu().double()
            nats.index_add_(0, torch.tensor([number for number, _ in parts]), each)
        return _with_bytes(nats, texts)

    def _bits_of_second_half(self, texts: list[str]) -> list[Tensor]:
        firsts, seconds = zip(*map(halves, texts), strict=True)
        gap = [] if self._encode.gap is None else [self._encode.gap]
        read = []
        for each in self._encode.inputs(firsts, self._limit - 1):
            end = max((at + 1 for at, span in enumerate(each.spans) if span), default=0)
            read.append([*each.ids[:end], *gap, *each.ids[end:]] or [self._encode.start])
        lead = [decoder_start(self._model), *gap]
        written = [[*lead, *ids][: self._limit] for ids in self._encode(seconds)]
        chances = log_chances(
            self._model, written, self._encode.without, **padded(self._model, read)
        )
        return _with_bytes(-chances[:, len(gap) :].sum(1).cpu().double(), seconds)

    def _vectors(self, texts: list[str]) -> list[Tensor]:
        batch = self._batch(self._encode.inputs(texts, self._limit))
        states = text_encoder(self._model)(**batch).last_hidden_state.float()
        return list(pooled(states, batch["attention_mask"], self._kind.pooling))

    def _labels(self, texts: list[str]) -> list[Tensor]:
        inputs = [halves(text) if self._kind.reads_pairs else text for text in texts]
        logits = self._model(**self._batch(self._encode.inputs(inputs, self._limit))).logits
        return [each.view(-1, each.shape[-1]) for each in probabilities(self._model, logits)]

    def _tags(self, texts: list[str]) -> list[Tensor]:
        """For each word, the prediction at its first token. NaN for a word that has no token."""
        inputs = self._encode.inputs(texts, self._limit)
        chances = self._model(**self._batch(inputs)).logits.float().softmax(-1)
        chances = functional.pad(chances, (0, 0, 0, 1), value=math.nan)
        tags = []
        for text, encoded, each in zip(texts, inputs, chances, strict=True):
            spans = reversed([(at, span) for at, span in enumerate(encoded.spans) if span])
            firsts = {char: at for at, span in spans for char in range(*span)}
            tags.append(each[[firsts.get(word.start(), -1) for word in _WORD.finditer(text)]])
        return tags

    def _batch(self, inputs: list[Encoded]) -> Batch:
        batch = padded(self._model, [each.ids or [self._encode.start] for each in inputs])
        if self._encode.uses_type_ids and getattr(self._model.config, "type_vocab_size", 0) > 1:
            types = padded(self._model, [each.type_ids or [0] for each in inputs])
            batch["token_type_ids"] = types["input_ids"] * types["attention_mask"]
        return batch


def _with_bytes(nats: Tensor, texts: Sequence[str]) -> list[Tensor]:
    sizes = torch.tensor([len(text.encode()) for text in texts])
    return list(torch.stack([nats / math.log(2), sizes], dim=1))
