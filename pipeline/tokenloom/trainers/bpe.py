"""BPE, on bytes or characters: merge the commonest pair of tokens, again and again."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.errors import UserError
from tokenloom.trainers.method import Memory, Method, Request, StockTrainer, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


@dataclass(frozen=True)
class BpeKeys(ModelConfig):
    reclaim_steps: bool = key(
        False, "for bpe on bytes, drop the tokens that only serve as steps to whole words"
    )


def _check(keys: BpeKeys, groups: Collection[str] | None) -> list[str]:
    # On characters, the word <0x41> would be looked up as the token of the byte A.
    if keys.reclaim_steps and keys.alphabet != "bytes":
        raise UserError("model.reclaim_steps needs model.alphabet=bytes. Leave one of them out.")
    return []


def train_bpe(words: "Words", request: Request[BpeKeys]) -> Vocabulary:
    from tokenloom.trainers.merges import alphabet_for, learn_bpe
    from tokenloom.trainers.symbols import fixed_tokens

    symbols, slots = alphabet_for(words, request), request.slots
    if not request.model.reclaim_steps:
        return learn_bpe(symbols, request)
    from tokenloom.trainers.steps import reclaim_steps

    fixed_tokens(request, symbols.alphabet)  # refuses too small a size
    longer = learn_bpe(symbols, replace(request, slots=slots + slots // 4 + 1))
    if len(longer.tokens) <= slots:
        return longer
    return reclaim_steps(symbols, longer, slots, request.added)


BPE = Method("bpe", train_bpe, BpeKeys, check=_check, stock=StockTrainer(Memory(400, 110)))
