"""The comparison in a few sentences, and caveats about the text that it rests on."""

from collections.abc import Iterator, Sequence

from tokenloom.errors import listed, plural, printable
from tokenloom.measure.evaluation.choice import keeps_text
from tokenloom.measure.evaluation.records import GroupFigures, Metrics
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.manifest import Json
from tokenloom.views.report.results import (
    LOSSY,
    Label,
    TokenizerMetrics,
    called,
    change,
    millions,
    money,
    share,
)
from tokenloom.views.summary import misread_files, reading_events

Sentence = list[str | Label]
"""Words, and the tokenizers that they name."""

_SOURCES = {"corpus": "text", "counts": "sampled text", "parallel": "parallel text"}
_SKEW = 0.1
_RUNNERS_UP = 3


def scope(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> str:
    """One sentence on how many tokenizers were measured, and on how much text."""
    rows = tokenizers[0].groups.values()
    size, documents = sum(row["bytes"] for row in rows), sum(row["documents"] for row in rows)
    grouped = f" in {len(rows):,} groups" if len(rows) > 1 else ""
    weighed = " Totals are weighed by the mix." if metrics["mix"] and grouped else ""
    return (
        f"{plural(len(tokenizers), 'tokenizer')} on {format_size(size)} of "
        f"{_SOURCES[metrics['text']['source']]}: {plural(documents, 'document')}"
        f"{grouped}.{weighed}"
    )


def group_size(metrics: Metrics, row: GroupFigures) -> str:
    """A group's bytes, or with a mix its share of the totals."""
    return share(mix[row["group"]]) if (mix := metrics["mix"]) else format_size(row["bytes"])


def findings(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> list[Sentence]:
    """The conclusions. A tokenizer that loses text is never called the best."""
    lossless = [each for each in tokenizers if keeps_text(each.total)]
    lossless.sort(key=lambda each: each.total["tokens"])
    return [
        *_efficiency(lossless, everyone=len(lossless) == len(tokenizers)),
        *(_best_size(metrics, tokenizers) if metrics["best_size"] else _size(lossless)),
        *_rankings(lossless),
        *_against_baseline(metrics, tokenizers),
        *_fairness(metrics, tokenizers),
        *_hours(metrics, tokenizers),
        *_losses(tokenizers),
    ]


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


def reading_notes(read: Json) -> list[str]:
    """What the reader of a corpus skipped, or may have misread."""
    events = reading_events(read)
    return (["; ".join(events) + "."] if events else []) + misread_files(read)


def notes(metrics: Metrics) -> list[str]:
    """Caveats about the text that was measured."""
    text, parallel = metrics["text"], metrics["parallel"]
    found = reading_notes(text["read"])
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
    if parallel and (wages := metrics["wages"]) and (unpaid := parallel["lines"].keys() - wages):
        found.append(f"wages has no row for {printable(listed(sorted(unpaid), 4))}.")
    skipped = {row["file"]: row["skipped"] for row in metrics["morphemes"] if row["skipped"]}
    for file, count in skipped.items():
        why = "where the morphemes don't spell the word"
        found.append(f"Skipped {plural(count, 'line')} of {printable(file)}, {why}.")
    return found + list(_skewed_sample(metrics))


def _skewed_sample(metrics: Metrics) -> Iterator[str]:
    """Counts hold out at most so much of each group, so a large one is short of its share."""
    sample = {row["group"]: row["bytes"] for row in metrics["rows"]}
    corpus = metrics["text"]["corpus_bytes"]
    sampled, whole = sum(sample.values()), sum(corpus.values())
    group = max(sample, key=lambda each: abs(corpus[each] / whole - sample[each] / sampled))
    if not metrics["mix"] and abs(corpus[group] / whole - sample[group] / sampled) > _SKEW:
        yield (
            f"{printable(group)} is {share(corpus[group] / whole)} of the corpus, but "
            f"{share(sample[group] / sampled)} of the sample that the totals are of. "
            "Set mix.weights or mix.alpha to weigh them."
        )


def _efficiency(ranked: Sequence[TokenizerMetrics], *, everyone: bool) -> Iterator[Sentence]:
    if not ranked:
        return
    best, rate = ranked[0], f"{ranked[0].total['bytes_per_token']:.2f} bytes per token"
    fewest = best.total["tokens"]
    behind = [each for each in ranked if each.total["tokens"] > fewest]
    tied = joined(ranked[: len(ranked) - len(behind)])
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


def _best_size(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    if not (size := metrics["best_size"]):
        return
    best, cheapest = (called(size[key], tokenizers) for key in ("tokenizer", "cheapest"))
    sightings, least = best.facts["rare_sightings"] or 0, size["least_sightings"]
    sentence: Sentence = [
        f"For a width of {metrics['hidden_size']:,} and {millions(size['training_tokens'])} "
        f"training tokens, the best size is {size['vocab_size']:,}: ",
        best,
    ]
    if sightings < least:
        sentence += [f" is the smallest, and even its rare rows are seen under {least} times."]
    elif best is cheapest:
        sentence += [" takes the least compute for this text."]
    else:
        saved = 1 - (cheapest.facts["flops_per_byte"] or 0) / (best.facts["flops_per_byte"] or 1)
        rare = f"but its rare rows are seen under {least} times."
        sentence += [". ", cheapest, f" takes {share(saved)} less compute, {rare}"]
    if size["edge"]:
        further = "larger" if size["edge"] == "largest" else "smaller"
        sentence += [f" Try a {further} one too."]
    yield sentence
    yield [
        f"That assumes {plural(size['layers'], 'layer')} with "
        f"{millions(size['body_parameters'])} parameters, that compute goes by (those + vocabulary "
        f"× width) × tokens, and that a row is trained once seen {least} times. It doesn't "
        "measure the model's quality."
    ]


def _rankings(ranked: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    """`ranked` is in order of tokens. Of two or three of one size, the first sentence says all."""
    for size in sorted({each.facts["size_class"] for each in ranked}):
        first, *rest = (each for each in ranked if each.facts["size_class"] == size)
        if rest and (len(ranked) > 3 or len(rest) + 1 < len(ranked)):
            sentence: Sentence = [f"Of the {len(rest) + 1} with about {size:,} tokens, ", first]
            for place, other in enumerate(rest[:_RUNNERS_UP]):
                more = change(other.total["tokens"] / first.total["tokens"] - 1)
                sentence += [", " if place else " comes first, then ", other, f" ({more})"]
            yield [*sentence, "."]


def _against_baseline(
    metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]
) -> Iterator[Sentence]:
    """What the best of the others gains over the chosen baseline, and where it gains least."""
    if not metrics["baseline"]:
        return
    baseline = called(metrics["baseline"], tokenizers)
    others = [each for each in tokenizers if each is not baseline and keeps_text(each.total)]
    sentence: Sentence = ["The baseline is ", baseline, "."]
    if others and baseline.total["tokens"]:
        best = min(others, key=lambda each: each.total["tokens"])
        changes = {group: row["tokens_change"] or 0 for group, row in best.groups.items()}
        sentence += [" Against it, ", best, f" is at {change(best.total['tokens_change'] or 0)}"]
        if len(changes) > 1:
            low, high = (pick(changes, key=changes.__getitem__) for pick in (min, max))
            sentence += [
                f", from {change(changes[low])} in {printable(low)} "
                f"to {change(changes[high])} in {printable(high)}"
            ]
        sentence += ["."]
    yield sentence


def _hours(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    wages = metrics["wages"] or {}
    kept = [each for each in tokenizers if keeps_text(each.total) and not each.lossy_languages]
    if not wages or not kept:
        return
    tables = [{name: each.languages[name]["hours"] or 0 for name in wages} for each in kept]
    best, hours = min(zip(kept, tables, strict=True), key=lambda pair: max(pair[1].values()))
    high, low = (pick(hours, key=hours.__getitem__) for pick in (max, min))
    words = f", the parallel text costs {money(hours[high])} hours of work in {printable(high)}"
    least = f", and {money(hours[low])} in {printable(low)}" if low != high else ""
    yield ["With ", best, f"{words}{least}."]


def _fairness(metrics: Metrics, tokenizers: Sequence[TokenizerMetrics]) -> Iterator[Sentence]:
    if not metrics["fairness"]:
        return
    pairs = zip(tokenizers, metrics["fairness"], strict=True)
    lossless = [
        (each, figures)
        for each, figures in pairs
        if not figures["lossy_languages"] and (each.total["lossy"] or keeps_text(each.total))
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
        yield [*joined(inexact), why]


def joined(tokenizers: Sequence[Label]) -> Sentence:
    words: Sentence = [tokenizers[0]]
    for tokenizer in tokenizers[1:]:
        words += [" and " if tokenizer is tokenizers[-1] else ", ", tokenizer]
    return words
