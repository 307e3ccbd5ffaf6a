"""What masked language models need of a tokenizer whose tokens hold their spaces."""

from collections.abc import Sequence

from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL, Step, adds_prefix_space, pretokens, word_splitter


def keeps_spaces(normalizers: Sequence[Step], splits: Sequence[Step]) -> bool:
    """Whether a space before a special token would become a token. BERT's split drops it."""
    splitter = word_splitter(normalizers, splits)
    return pretokens(splitter, "a ") != pretokens(splitter, "a")


def with_mask_taking_space(spec: TokenizerSpec, mask: str) -> TokenizerSpec:
    """Let the mask stand for a word with its space, as the tokens that it hides in training do."""
    if not keeps_spaces(spec.normalizers, spec.splits):
        return spec
    added = [token.taking_space() if token.text == mask else token for token in spec.added_tokens]
    return spec.replace(added_tokens=added)


def _can_trim_offsets(spec: TokenizerSpec) -> bool:
    """The library trims a space, and the character that stands for its byte, but no ▁."""
    marked = any(step.mentions_metaspace for step in spec.normalizers + spec.splits)
    return not marked and keeps_spaces(spec.normalizers, spec.splits)


def with_trimmed_offsets(spec: TokenizerSpec, trim: bool) -> TokenizerSpec:
    """Leave a token's spaces out of its offsets, or in. Whole-word masking finds words by gaps."""
    if not _can_trim_offsets(spec):
        return spec
    # A space that was put before the text is not in it, so there is nothing to trim.
    settings = {"trim_offsets": trim, "add_prefix_space": adds_prefix_space(spec.splits)}
    steps = spec.post_processors
    if any("trim_offsets" in step.settings for step in steps):
        changed = [
            s.with_settings(**settings) if "trim_offsets" in s.settings else s for s in steps
        ]
        return spec.replace(post_processors=changed)
    if not trim:
        return spec
    return spec.replace(post_processors=[BYTE_LEVEL.with_settings(**settings), *steps])
