"""Hold a written export against its real runtime, where that is installed."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokenloom.export.format import Export, ExportFormat, Refusal, quoted
from tokenloom.tokenizer.probes import PLAIN, REPORT_SAMPLES, UNUSUAL
from tokenloom.tokenizer.spec import TokenizerSpec

_OWN_TOKENS = 1000
# What 32-bit floats may lose in the sum of a long text's scores.
_SCORE_ERROR = 0.05


def tried(form: ExportFormat, planned: Export, spec: TokenizerSpec, written: Path) -> Export:
    """Refuse the export if an id differs. Otherwise say among its facts what was compared."""
    if not form.encode:
        return planned
    lines = [t for t in _texts(spec) if not any(each.found_in(t) for each in planned.differences)]
    text = " ".join([*lines, "end"])
    if (theirs := form.encode(written, text)) is None:
        fact = f"{form.runtime} is not installed here, so the export was not run in it."
        return replace(planned, facts=[*planned.facts, fact])

    ours = spec.exact_backend().encode(text, add_special_tokens=form.wraps)
    if theirs != ours.ids and not is_tie(spec, ours.ids, theirs):
        pairs = enumerate(zip(ours.ids, theirs, strict=False))
        at = next((index for index, (a, b) in pairs if a != b), len(ours.ids) - 1)
        start = max(ours.offsets[at][0] - 10, 0)
        raise Refusal(
            f"{form.runtime} was run on it, and gave other ids in {quoted(text[start:])}.",
            f"Try another version of {form.runtime}, or another format.",
        )
    fact = f"{form.runtime} was run on it, and agreed on a text of {len(theirs):,} tokens."
    return replace(planned, facts=[*planned.facts, fact])


def _texts(spec: TokenizerSpec) -> list[str]:
    """Probes, added tokens, and the vocabulary's own tokens in pairs, which suit any language."""
    own = []
    for token in spec.ordinary_tokens.values():
        with suppress(UnicodeDecodeError):
            if (text := token.data.decode()).isprintable():
                own.append(text)
    rng = random.Random(0)
    pairs = ["".join(rng.choices(own, k=2)) for _ in range(min(len(own), _OWN_TOKENS))]
    added = [f"a{text}b" for text in spec.added_texts[:20]]
    unusual = [text for text in UNUSUAL if text.isprintable()]
    # With a letter at each end, a text can't make an exception together with its neighbour.
    texts = [*PLAIN, *unusual, *REPORT_SAMPLES.values(), *added, *pairs]
    return [f"a {text} a" for text in texts]


def is_tie(spec: TokenizerSpec, ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Whether these are two cuts of one text that a Unigram scores alike."""
    scores, tokens = spec.model.scores, spec.tokens
    if not scores or not tokens.keys() >= set(theirs):
        return False
    spelt = {"".join(tokens[index].spelling for index in ids) for ids in (ours, theirs)}
    one, other = (sum(scores[i] for i in ids if i < len(scores)) for ids in (ours, theirs))
    return len(spelt) == 1 and abs(one - other) < _SCORE_ERROR
