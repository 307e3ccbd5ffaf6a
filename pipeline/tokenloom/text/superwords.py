"""The looser split that SuperBPE exports, under which a token may span words."""

from dataclasses import replace

from tokenloom.errors import UserError
from tokenloom.text.parts import pieces, split_step, word_splitter
from tokenloom.text.pipeline import TextPipeline

_PROBE = "one two, three"


def loosened(pipeline: TextPipeline) -> TextPipeline:
    """It cuts only after line ends and around digits, which it groups as the first split does."""
    splitter = word_splitter([], pipeline.unmapped_splits or ())
    if pipeline.unmapped_splits is None or "".join(pieces(splitter, _PROBE)) != _PROBE:
        raise UserError(
            "superbpe joins words, so it needs a split that leaves their spaces as they are. "
            "Choose another pre_tokenizer, such as qwen35."
        )
    longest = max(map(len, pieces(splitter, "1" * 12)))
    digits = {1: r"\p{N}", 12: r"\p{N}+"}.get(longest, rf"\p{{N}}{{1,{longest}}}")
    splits = (split_step(rf"{digits}|[^\p{{N}}\r\n]+[\r\n]*|[\r\n]+"),)
    name = "metaspace" if pipeline.split_name == "metaspace" else "custom"
    return replace(pipeline, split_name=name, splits=splits)
