"""The comparison in a few sentences, and caveats about the text that it rests on."""

from collections.abc import Iterator, Sequence

from tokenloom.errors import listed, plural, printable
from tokenloom.measure.evaluation.records import Metrics
from tokenloom.runtime.budget import format_size
from tokenloom.views.report.results import LOSSY, TokenizerMetrics, millions, money, share
from tokenloom.views.summary import misread_files, reading_events

Sentence = list[str | TokenizerMetrics]
"""Words, and the tokenizers that they name."""

_SOURCES = {"corpus": "text", "counts": "sampled text", "parallel": "parallel text"}


def scope(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> str:
    """One sentence on how many tokenizers were measured, and on how much text."""
    total, groups = tokenizers[0].total, len(tokenizers[0].groups)
    grouped = f" in {groups:,} groups" if groups > 1 else ""
    return (
        f"{plural(len(tokenizers), 'tokenizer')} on {format_size(total['bytes'])} of "
        f"{_SOURCES[metrics['text']['source']]}: {plural(total['documents'], 'document')}"
        f"{grouped}."
    )


def findings(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> list[Sentence]:
    """The conclusions. A tokenizer that loses text is never called the best."""
    lossless = [each for each in tokenizers if _is_lossless(each)]
    lossless.sort(key=lambda each: each.total["tokens"])
    return [
        *_efficiency(lossless, everyone=len(lossless) == len(tokenizers)),
        *_size(lossless),
        *_fairness(metrics, tokenizers),
        *_losses(tokenizers),
    ]


def _is_lossless(tokenizer: TokenizerMetrics) -> bool:
    """Dropping case, accents or indentation saves tokens too, though no letter is lost."""
    return not tokenizer.total["lossy"] and tokenizer.total["round_trip_share"] == 1


def loss_in_words(tokenizer: TokenizerMetrics) -> str:
    """Where it loses text, worded to follow its name. Empty if it loses nothing."""
    places = sorted({*tokenizer.lossy_groups, *tokenizer.lossy_languages})
    if not places:
        return ""
    total, where = (
        tokenizer.total,
        "" if places == ["all"] else f" in {printable(listed(places, 4))}",
    )
    amount = ""
    if total["lossy"] and total["lost_share"]:
        amount = f" ({share(total['lost_share'])} of all characters)"
    return f" loses text{where}{amount}, which flatters its figures marked {LOSSY}."


def notes(metrics: Metrics) -> list[str]:
    """Caveats about the text that was measured."""
    text, parallel = metrics["text"], metrics["parallel"]
    found = ["; ".join(events) + "."] if (events := reading_events(text["read"])) else []
    found += misread_files(text["read"])
    if groups := text["training_groups"]:
        found.append(
            f"The counts hold nothing out of {printable(listed(groups, 4))}, so training text "
            "stands in, which favours a tokenizer trained on them."
        )
    if parallel and parallel["ignored"]:
        ignored = printable(listed(parallel["ignored"], 4))
        found.append(f"Ignored in parallel, as not translations: {ignored}.")
    if parallel and not parallel["aligned"]:
        lines = parallel["lines"]
        short, long = min(lines, key=lines.__getitem__), max(lines, key=lines.__getitem__)
        found.append(
            f"The parallel files have from {lines[short]:,} lines ({printable(short)}) to "
            f"{lines[long]:,} ({printable(long)}), so each is taken as a whole translation."
        )
    if parallel and not parallel["english"]:
        found.append("Without en.txt, costs are held against each tokenizer's cheapest language.")
    return found


def _efficiency(ranked: Sequence[TokenizerMetrics], *, everyone: bool) -> Iterator[Sentence]:
    if not ranked:
        return
    best, rate = ranked[0], f"{ranked[0].total['bytes_per_token']:.2f} bytes per token"
    fewest = best.total["tokens"]
    behind = [each for each in ranked if each.total["tokens"] > fewest]
    tied = _joined(ranked[: len(ranked) - len(behind)])
    if not behind:
        yield [*tied, f" {'each take' if len(tied) > 1 else 'takes'} {fewest:,} tokens, at {rate}."]
        return
    verb = "tie for" if len(tied) > 1 else "takes"
    among = "" if everyone else " of those that keep the text"
    sentence: Sentence = [*tied, f" {verb} the fewest tokens{among}, at {rate}: "]
    for place, other in enumerate(behind[:1] + behind[1:][-1:]):
        saved = share(1 - fewest / other.total["tokens"])
        sentence += [f"{', and ' if place else ''}{saved} fewer than ", other]
    yield [*sentence, "."]


def _size(ranked: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    if not ranked or not (parameters := ranked[0].facts["embedding_parameters"]):
        return
    best, smallest = ranked[0], min(ranked, key=lambda each: each.facts["vocab_size"])
    if (added := parameters - (smallest.facts["embedding_parameters"] or 0)) > 0:
        saved = 1 - best.total["tokens"] / smallest.total["tokens"]
        yield [
            f"Its embedding has {millions(parameters)} parameters: {millions(added)} more than ",
            smallest,
            f", for {share(saved)} fewer tokens.",
        ]


def _fairness(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    if not metrics["fairness"]:
        return
    pairs = zip(tokenizers, metrics["fairness"], strict=True)
    lossless = [
        (each, figures)
        for each, figures in pairs
        if not figures["lossy_languages"] and (each.total["lossy"] or _is_lossless(each))
    ]
    if not lossless:
        yield ["No tokenizer keeps the text of every language, so none is called the fairest."]
        return
    best, figures = min(lossless, key=lambda pair: pair[1]["gini"] or 0)
    rate = metrics["price_per_million"]
    if len(lossless) == len(tokenizers):
        claim = "is the fairest, with" if len(lossless) > 1 else "has"
    elif len(lossless) > 1:
        claim = "is the fairest of those that keep every language, with"
    else:
        claim = "alone keeps every language, with"
    words = f" {claim} a Gini of {figures['gini']:.3f}"
    worst, reference = figures["worst_language"], figures["reference"]
    if (ratio := figures["worst_ratio"] or 0) == 1:
        yield [best, f"{words}. No language takes more tokens than {printable(reference)}."]
        return
    words += (
        f". Its dearest language, {printable(worst)}, takes {ratio:.2f}× the tokens of "
        + printable(reference)
    )
    price = f", so what costs {money(rate)} comes to {money(rate * ratio)}" if rate else ""
    yield [best, f"{words}{price}."]


def _losses(tokenizers: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    for each in tokenizers:
        if lost := loss_in_words(each):
            yield [each, lost]
    inexact = [e for e in tokenizers if e.total["round_trip_share"] < 1 and not e.total["lossy"]]
    if inexact:
        do, be = ("do", "are") if len(inexact) > 1 else ("does", "is")
        why = f" {do} not give back all text exactly, so {be} not ranked; see the round trips."
        yield [*_joined(inexact), why]


def _joined(tokenizers: Sequence[TokenizerMetrics]) -> Sentence:
    words: Sentence = [tokenizers[0]]
    for tokenizer in tokenizers[1:]:
        words += [" and " if tokenizer is tokenizers[-1] else ", ", tokenizer]
    return words
