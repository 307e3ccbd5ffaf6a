"""SuperBPE (arXiv 2503.13423): BPE within words, and then across them on running text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.errors import UserError, listed
from tokenloom.runtime.budget import MB, format_size, release_memory
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.pipeline import DIGIT_PATTERNS, TextPipeline, named_splits, with_digits
from tokenloom.tokenizer.steps import Step, pretokens, split_step, word_splitter
from tokenloom.trainers.method import Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import RunningText, Words
    from tokenloom.trainers.limited_merges import Allows
    from tokenloom.trainers.superword_text import Phrases
    from tokenloom.trainers.symbols import Symbols


MOST_WORDS = 4

_WORD = "[\\p{L}\\p{M}\u200c\u200d]+"
_BETWEEN_WORDS = "(?:[,،፣] |[ '’，、])"
_PHRASE = f"{_BETWEEN_WORDS}?{_WORD}(?:{_BETWEEN_WORDS}{_WORD})*"


@dataclass(frozen=True)
class SuperBpeKeys(ModelConfig):
    transition: float = key(
        0.6, "for superbpe, the share of the vocabulary that stays within words", low=0, high=1
    )


def line_split(digits: str) -> Step:
    return split_step(rf"{digits}|[^\p{{N}}\r\n]+[\r\n]*|[\r\n]+")


def split_across_words(pipeline: TextPipeline) -> TextPipeline:
    """The split of the finished tokenizer: by phrases over the clean split, and else by lines."""
    for digits in DIGIT_PATTERNS:
        (words,) = with_digits(named_splits("clean"), digits)
        phrases = split_step(f"{_PHRASE}|{str(words.regex).partition('|')[2]}")
        if (pipeline.unmapped_splits or ())[-1:] in ((words,), (phrases,)):
            return replace(pipeline, split_name="custom", splits=(phrases,))
    return _split_by_lines(pipeline)


def _split_by_lines(pipeline: TextPipeline) -> TextPipeline:
    """Cut only after line ends and around digits, which are grouped as `pipeline` groups them."""
    splitter, words = word_splitter([], pipeline.unmapped_splits or ()), "one two, three"
    if pipeline.unmapped_splits is None or "".join(pretokens(splitter, words)) != words:
        raise UserError(
            "superbpe joins words, so it needs a split that leaves their spaces as they are. "
            "Choose another pre_tokenizer, such as qwen35."
        )
    longest = max(map(len, pretokens(splitter, "1" * 12)))
    digits = {1: r"\p{N}", 12: r"\p{N}+"}.get(longest, rf"\p{{N}}{{1,{longest}}}")
    if any(DIGIT_PATTERNS["threes_right"] in (step.regex or "") for step in pipeline.splits):
        digits = DIGIT_PATTERNS["threes_right"]
    name = "metaspace" if pipeline.split_name == "metaspace" else "custom"
    return replace(pipeline, split_name=name, splits=(line_split(digits),))


def train_superbpe(words: "Words", request: Request[SuperBpeKeys]) -> Vocabulary:
    from tokenloom.trainers.merges import alphabet_for, learn_bpe, merged_vocabulary
    from tokenloom.trainers.superword_text import in_subwords
    from tokenloom.trainers.symbols import fixed_tokens

    running = request.running_text
    assert running is not None
    symbols = alphabet_for(words, request)
    fixed = len(fixed_tokens(request, symbols.alphabet))
    within = replace(request, slots=max(int(request.model.transition * request.slots), fixed))
    subwords = learn_bpe(symbols, within)
    pipeline = split_across_words(running.pipeline)
    phrases = in_subwords(symbols.alphabet, subwords.merges, pipeline, request)
    lines, notes = phrases.symbols, _reading_notes(phrases, running)
    release_memory()

    # The lines are weighted, so rare pairs are left to the filter on their real counts.
    superwords = merged_vocabulary(
        lines, request, lambda merges, _, allows: _across_words(lines, request, merges, allows)
    )
    figures = {"running_text_bytes": phrases.text_bytes} if phrases.text_bytes else {}
    merges = subwords.merges + superwords.merges
    return Vocabulary(superwords.tokens, merges, notes=notes, figures=figures)


def _reading_notes(phrases: "Phrases", running: "RunningText") -> list[str]:
    if not phrases.cut_short:
        return []
    read, groups = format_size(phrases.text_bytes), listed(phrases.cut_short)
    if not running.bounded:  # the machine never changes the result
        raise UserError(
            f"This machine's memory holds only {read} of the running text of {groups} and the "
            "rest. Set memory, to read what fits in it, or lower running_text."
        )
    return [f"To fit in memory, superwords were learned from {read}, with only part of {groups}."]


def _across_words(
    lines: "Symbols", request: Request[ModelConfig], merges: int, within_limits: "Allows | None"
) -> Iterator[tuple[int, int]]:
    from tokenloom.trainers.native.learn import guided_merges

    tokens, taken = list(lines.alphabet), {*lines.alphabet, *request.added}
    longest, on_bytes = request.model.max_token_length, request.layout.on_bytes
    space_mark = request.layout.space_mark.encode()

    def allows(left: int, right: int) -> bool:
        token = tokens[left] + tokens[right]
        data = to_bytes(token) if on_bytes else token.encode()
        if space_mark:
            data = data.replace(space_mark, b" ")
        # A prompt that ends in a colon must not end inside a token.
        fits = len(data.split()) <= MOST_WORDS and b": " not in data
        fits &= token not in taken and len(token) <= (longest or len(token))
        return fits and (not within_limits or within_limits(left, right))

    for left, right, _ in guided_merges(
        lines.ids,
        lines.offsets,
        lines.counts,
        alphabet_size=len(tokens),
        merges=merges,
        allows=allows,
    ):
        tokens.append(tokens[left] + tokens[right])
        taken.add(tokens[-1])
        request.report(len(tokens))
        yield left, right


SUPERBPE = Method(
    "superbpe",
    train_superbpe,
    SuperBpeKeys,
    exported_split=split_across_words,
    running_text=64 * MB,
    reads_more=True,
    caveats=(
        "Tokens span words, so word_ids() gives lines or phrases, and a prompt "
        "that stops within one may stop within a token.",
    ),
)
