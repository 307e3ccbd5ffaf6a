"""BPE that marks the end of each word with `</w>`, as subword-nmt and CLIP do."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.trainers.bpe import BPE
from tokenloom.trainers.method import Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words

SUFFIX = "</w>"


def train_suffix_bpe(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    import pyarrow.compute as pc

    from tokenloom.trainers.merges import alphabet_for, learn_bpe

    # A token learned from this text within a word would be taken for the end of one.
    rows = pc.indices_nonzero(pc.invert(pc.match_substring(words.texts, SUFFIX))).to_numpy()
    words = words.with_rows(words.texts.take(rows), rows)
    symbols = alphabet_for(words, request)
    known = set(symbols.alphabet)  # any character may end a word, whatever the corpus showed
    ends = [c + SUFFIX for c in symbols.alphabet if len(c) == 1 and c + SUFFIX not in known]
    return learn_bpe(replace(symbols, alphabet=symbols.alphabet + ends), request)


SUFFIX_BPE = Method(
    "suffix_bpe", train_suffix_bpe, ModelConfig, end_of_word=SUFFIX, stock=BPE.stock
)
