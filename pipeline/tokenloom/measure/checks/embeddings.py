"""The tensors of a model that have a row for each token, found by the names that they go by."""

import re

from tokenloom.pretrained.tensors import StoredTensor, stored_tensors
from tokenloom.tokenizer.files import Files

_INPUT = re.compile(
    r"(^|\.)(embed_tokens|wte|embed_in|word_embeddings|tok_embeddings|token_embedding|shared"
    r"|backbone\.embeddings?)\.weight$"
)
_OUTPUT = re.compile(r"(^|\.)(lm_head|embed_out)\.weight$|^output\.weight$")


def embeddings_of(files: Files) -> dict[str, StoredTensor]:
    """The input embedding, then the output head if one is stored. Empty if there is no first."""
    matrices = {name: each for name, each in stored_tensors(files).items() if len(each.shape) == 2}

    def longest(pattern: re.Pattern[str]) -> list[str]:
        return sorted(filter(pattern.search, matrices), key=lambda n: -matrices[n].shape[0])[:1]

    first = longest(_INPUT)
    return {name: matrices[name] for name in first and first + longest(_OUTPUT)}
