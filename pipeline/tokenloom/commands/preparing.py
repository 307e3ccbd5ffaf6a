"""From counts to the words that a method trains on: subtract, mix, thin and respell."""

from dataclasses import dataclass, replace

from tokenloom.artifact.design import Design
from tokenloom.commands.counting import Plan
from tokenloom.commands.fitting import TooBigError, fit_to_machine, running_text_bytes, wanted_size
from tokenloom.commands.method_inputs import check_parity, parallel_words
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, hold_out
from tokenloom.counts.mix import mix_factors
from tokenloom.counts.running import RunningText
from tokenloom.counts.samples import RUNNING_TEXT_BYTES
from tokenloom.counts.words import Words, WordSource
from tokenloom.errors import UserError
from tokenloom.runtime.budget import release_memory
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace
from tokenloom.trainers.request import Request
from tokenloom.trainers.respell import respell


@dataclass(frozen=True)
class Prepared:
    design: Design
    """Its config has the engine and the thinning that were chosen."""
    request: Request
    words: Words
    holdout: Holdout
    shares: dict[str, float]
    notes: list[str]


def prepare(plan: Plan, counts: Counts, home: Workspace, progress: Progress) -> Prepared:
    design, config, budget = plan.design, plan.design.config, plan.budget
    added = design.specials.texts
    slots = wanted_size(config) - len(added)
    uncut = sorted(set(added) - set(counts.cut))
    with progress.stage("Preparing words"):
        release_memory()
        native = budget.chosen or (not plan.given_counts and counts.manifest["counter"] == "native")
        holdout = hold_out(counts, config.corpus.holdout, native=native)
        sizes = {
            name: size.counted_bytes - holdout.groups[name].held_out_counted_bytes
            for name, size in counts.groups.items()
        }
        source = WordSource(counts, holdout, mix_factors(config.mix, sizes), budget.threads)
        try:
            engine, thinning = fit_to_machine(config, source, slots, budget, progress)
        except TooBigError as error:
            if plan.given_counts:
                raise
            home.worth_keeping = True
            kept = f"The counts are kept: use the same out, or counts={counts.folder}"
            raise UserError(f"{error}\n{kept}") from error
        words, shares = source.load(thinning, grouped=config.model.name == "parity_bpe")
        words = respell(words, design.layout, uncut)
        release_memory()
    if not len(words.texts):
        raise UserError("No word is left to train on. Lower thinning, or check specials.")
    present = [group for group, share in shares.items() if share]
    notes = check_parity(config.model, present)
    if uncut:
        notes.append(
            f"The counts were made without cutting out {', '.join(uncut[:5])}"
            f"{' and others' * (len(uncut) > 5)}. "
            "If the corpus holds that text, its parts were learned."
        )
    if running_text_bytes(config) and counts.sampling.running_text_bytes < RUNNING_TEXT_BYTES:
        notes.append("These counts hold little running text. Those of tokenloom count hold more.")
    if thinning > 1:
        notes.append(f"To fit in memory, words that occur under {thinning:,} times were thinned.")
    decided = replace(design, config=replace(config, engine=engine, thinning=thinning))
    request = Request(
        config.model,
        design.layout,
        slots,
        set(added),
        engine,
        budget.threads,
        shares,
        RunningText(counts, holdout, shares, running_text_bytes(config)),
        parallel_words(design, present),
    )
    return Prepared(decided, request, words, holdout, shares, notes)
