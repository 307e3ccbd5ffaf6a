"""The comparison in a few sentences, and what to know about the text that it rests on."""

from collections.abc import Iterator, Sequence

from tokenloom.runtime.budget import format_size
from tokenloom.runtime.printable import printable
from tokenloom.views.report.entrants import Entrant, Metrics
from tokenloom.views.report.measures import LOSSY, millions, money, share
from tokenloom.views.summary import misread_files, reading_events, so_many

Sentence = list[str | Entrant]
"""Words, and the tokenizers that they name."""

_SOURCES = {"corpus": "text", "counts": "sampled text", "parallel": "parallel text"}


def scope(metrics: Metrics, entrants: Sequence[Entrant]) -> str:
    total, groups = entrants[0].total, len(entrants[0].groups)
    return (
        f"{so_many(len(entrants), 'tokenizer')} on {format_size(total['bytes'])} of "
        f"{_SOURCES[metrics['text']['source']]}: {so_many(total['documents'], 'document')}"
        f"{f' in {groups:,} groups' * (groups > 1)}."
    )


def findings(metrics: Metrics, entrants: Sequence[Entrant]) -> list[Sentence]:
    """A tokenizer that loses text wins nothing."""
    sound = [each for each in entrants if not each.total["lossy"]]
    sound.sort(key=lambda each: each.total["tokens"])
    return [
        *_efficiency(sound, everyone=len(sound) == len(entrants)),
        *_size(sound),
        *_fairness(metrics, entrants),
        *_losses(entrants),
    ]


def _efficiency(ranked: Sequence[Entrant], *, everyone: bool) -> Iterator[Sentence]:
    if not ranked:
        return
    best, rate = ranked[0], f"{ranked[0].total['bytes_per_token']:.2f} bytes per token"
    fewest = best.total["tokens"]
    behind = [each for each in ranked if each.total["tokens"] > fewest]
    tied = _listed(ranked[: len(ranked) - len(behind)])
    if not behind:
        yield [*tied, f" {'each take' if len(tied) > 1 else 'takes'} {fewest:,} tokens, at {rate}."]
        return
    verb = "tie for" if len(tied) > 1 else "takes"
    among = "" if everyone else " of those that keep the text"
    sentence: Sentence = [*tied, f" {verb} the fewest tokens{among}, at {rate}: "]
    for place, other in enumerate(behind[:1] + behind[1:][-1:]):
        saved = share(1 - fewest / other.total["tokens"])
        sentence += [f"{', and ' * place}{saved} fewer than ", other]
    yield [*sentence, "."]


def _size(ranked: Sequence[Entrant]) -> Iterator[Sentence]:
    if not ranked or not (parameters := ranked[0].facts["embedding_parameters"]):
        return
    best, smallest = ranked[0], min(ranked, key=lambda each: each.facts["vocab_size"])
    if (added := parameters - smallest.facts["embedding_parameters"]) > 0:
        yield [
            f"Its embedding has {millions(parameters)} parameters: {millions(added)} more than ",
            smallest,
            f", for {share(best.facts['saved_share'])} fewer tokens.",
        ]


def _fairness(metrics: Metrics, entrants: Sequence[Entrant]) -> Iterator[Sentence]:
    if not metrics["fairness"]:
        return
    sound = [each for each in entrants if not each.fairness["lossy_languages"]]
    if not sound:
        yield ["No tokenizer keeps the text of every language, so none is called the fairest."]
        return
    best = min(sound, key=lambda each: each.fairness["gini"])
    figures, rate = best.fairness, metrics["price_per_million"]
    if len(sound) == len(entrants):
        claim = "is the fairest, with" if len(sound) > 1 else "has"
    elif len(sound) > 1:
        claim = "is the fairest of those that keep every language, with"
    else:
        claim = "alone keeps every language, with"
    words = f" {claim} a Gini of {figures['gini']:.3f}"
    worst, reference, ratio = (figures[k] for k in ("worst_language", "reference", "worst_ratio"))
    if ratio == 1:
        yield [best, f"{words}. No language takes more tokens than {printable(reference)}."]
        return
    words += (
        f". Its dearest language, {printable(worst)}, takes {ratio:.2f}× the tokens of "
        + printable(reference)
    )
    price = f", so what costs {money(rate)} comes to {money(rate * ratio)}" if rate else ""
    yield [best, f"{words}{price}."]


def _losses(entrants: Sequence[Entrant]) -> Iterator[Sentence]:
    for each in entrants:
        if lost := loss_in_words(each):
            yield [each, lost]
    # Dropping case, accents or line ends saves tokens too.
    inexact = [e for e in entrants if e.total["round_trip_share"] < 1 and not e.total["lossy"]]
    if inexact:
        verb = "do" if len(inexact) > 1 else "does"
        yield [*_listed(inexact), f" {verb} not give back all text exactly; see the round trips."]


def loss_in_words(entrant: Entrant) -> str:
    """What follows the tokenizer's name, or nothing if it keeps the text."""
    places = sorted({*entrant.lossy_groups, *entrant.fairness.get("lossy_languages", ())})
    if not places:
        return ""
    total, where = entrant.total, f" in {_some(places)}" * (places != ["all"])
    amount = ""
    if total["lossy"] and total["lost_share"]:
        amount = f" ({share(total['lost_share'])} of all characters)"
    return f" loses text{where}{amount}, which flatters its figures marked {LOSSY}."


def notes(metrics: Metrics) -> list[str]:
    text, parallel = metrics["text"], metrics["parallel"]
    found = ["; ".join(events) + "."] if (events := reading_events(text["read"])) else []
    found += misread_files(text["read"])
    if groups := text["training_groups"]:
        found.append(
            f"The counts hold nothing out of {_some(groups)}, so training text stands in, "
            "which favours a tokenizer trained on them."
        )
    if parallel and parallel["ignored"]:
        found.append(f"Ignored in parallel, as not translations: {_some(parallel['ignored'])}.")
    if parallel and not parallel["aligned"]:
        lines = parallel["lines"]
        short, long = min(lines, key=lines.get), max(lines, key=lines.get)
        found.append(
            f"The parallel files have from {lines[short]:,} lines ({printable(short)}) to "
            f"{lines[long]:,} ({printable(long)}), so each is taken as a whole translation."
        )
    if parallel and not parallel["english"]:
        found.append("Without en.txt, costs are held against each tokenizer's cheapest language.")
    return found


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(map(printable, names[:4]))
    return shown + f" and {len(names) - 4:,} more" * (len(names) > 4)


def _listed(entrants: Sequence[Entrant]) -> Sentence:
    words: Sentence = [entrants[0]]
    for entrant in entrants[1:]:
        words += [" and " if entrant is entrants[-1] else ", ", entrant]
    return words
