"""`tokenloom train`: a corpus or its counts in, a verified tokenizer folder out."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from tokenloom.commands.balancing import balance, read_translations
from tokenloom.commands.counting import check_inputs, obtain_counts, open_given_counts
from tokenloom.commands.run import Run
from tokenloom.config.schema import ModelConfig, TrainConfig
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.counts.words import (
    RunningText,
    Words,
    WordSource,
    as_model_sees,
    few_documents,
    open_words,
    words_of_lines,
)
from tokenloom.counts.workers import thread_pool
from tokenloom.errors import UserError, listed
from tokenloom.export.designs import check_design, run_trained
from tokenloom.folder.assembly import assemble
from tokenloom.folder.design import Design, plan_design
from tokenloom.folder.writer import Trained, write_folder
from tokenloom.measure.vocab_table.training import TrainingText, read_training_text
from tokenloom.runtime.budget import Budget, format_size, plan_budget, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers import memory_plan
from tokenloom.trainers.limits import Ban, Limits, named_limits, read_ban
from tokenloom.trainers.method import Request, Vocabulary
from tokenloom.trainers.methods import METHODS, unused_keys
from tokenloom.trainers.terms import read_terms, with_terms
from tokenloom.trainers.word_sets import terms_of_sets
from tokenloom.views.summary import Summary


def train(config: TrainConfig, run: Run) -> Summary:
    method, progress = METHODS[config.model.name], run.progress
    memory_plan.check_engine(config)
    memory_plan.check_memory(config)
    # The config keeps the terms themselves, so a repeat doesn't depend on their file.
    ban = read_ban(config.ban)
    config = replace(
        config, words=read_terms(config.words, "words") or None, ban=ban.patterns or None
    )
    if (config.words or config.word_sets) and method.baseline:
        raise UserError(f"model={method.name} is a baseline and takes no words. Leave them out.")
    budget, given = plan_budget(config.threads, config.memory), open_given_counts(config)
    design = plan_design(config, run.base, given[0].pipeline if given else None)
    terms = _terms(design)
    _check_ban(ban, design, terms)
    if given:  # otherwise `configure` has done this
        check_design(design)
    inputs = check_inputs(design.config, run, given, design.pipeline, design.specials.cut)
    method.check(config.model, inputs.groups)
    read_translations(config.mix, inputs.groups)

    with run.start((design, inputs.identity), budget) as workspace, ExitStack() as stack:
        design = replace(design, config=replace(design.config, corpus=inputs.corpus))
        counts_home = run.sweep or workspace
        # For most methods running text only stands in for held-out text, so a little will do.
        sample_bytes = RUNNING_TEXT_BYTES if method.running_text else HELD_OUT_BYTES
        if asked := memory_plan.asked_running_text(config):
            sample_bytes = max(asked, HELD_OUT_BYTES)
        counts, resumed = obtain_counts(inputs, counts_home, budget, progress, sample_bytes)

        with progress.stage("Preparing words"):
            release_memory()
            counted_natively = not given and counts.manifest["counter"] == "native"
            native, share = budget.bounded or counted_natively, config.corpus.holdout
            source = open_words(counts, share, config.mix, native=native, threads=budget.threads)
        balanced = None
        if config.mix.parallel is not None:
            one_round = partial(_one_round, design, ban, terms, budget, counts_home, progress)
            balanced = balance(config.mix, source, one_round)
            design = replace(design, config=replace(design.config, mix=balanced.mix))
            source = balanced.source
        with progress.stage("Preparing words"):
            design = _choose_engine(design, source, budget, counts_home, progress)
            words, request = _prepare(design, source, budget, ban)
        notes = unused_keys(config.model, run.base.spec if run.base else None, run.stated)
        notes += few_documents(counts, request.shares, config.model.min_documents)
        notes += _input_notes(
            design, counts, [group for group, share in request.shares.items() if share]
        )

        # The verifier's imports use a core that training leaves idle, unless memory is bounded.
        child = None if budget.bounded else stack.enter_context(Child())
        read_text: Callable[[], TrainingText]
        read_text = partial(read_training_text, source, design.config.engine)
        if budget.has_spare_core:  # so does reading the words for vocab.tsv
            read_text = stack.enter_context(thread_pool(1)).submit(read_text).result
        vocabulary, term_notes = (
            balanced.learned if balanced else _learn(design, words, request, terms, progress)
        )
        notes = term_notes + vocabulary.notes + _size_notes(design, vocabulary) + notes
        notes += run_trained(design, vocabulary)
        trained = Trained(
            design, vocabulary, counts, source.holdout, request.shares, resumed, notes
        )
        if balanced:
            trained = replace(trained, notes=balanced.notes + notes, fair_mix=balanced.record)
        del words, request
        release_memory()

        child = child or stack.enter_context(Child())
        built = workspace.scratch / "tokenizer"
        manifest, sample = write_folder(built, trained, read_text(), child, budget, progress)
        workspace.commit(built, "tokenizer", overwrite=config.overwrite)
    return Summary(run.target, manifest, sample)


def _terms(design: Design) -> tuple[str, ...]:
    config, chat = design.config, design.specials.chat
    if not config.word_sets:
        return tuple(config.words or ())
    spec = assemble(design, Vocabulary(["a"], scores={"a": -1.0}))  # only its pipeline matters
    templates = [chat.template] if chat else []
    of_sets = terms_of_sets(config.word_sets, spec, templates, design.specials.roles)
    return tuple(dict.fromkeys([*(config.words or ()), *of_sets]))


def _check_ban(ban: Ban, design: Design, terms: Collection[str]) -> None:
    if design.method.stored_as != "WordLevel":
        ban.spare_alphabet()
    ban.spare(design.specials.texts, "a special token")
    ban.spare_terms(terms)


def _slots(design: Design) -> int:
    return memory_plan.wanted_size(design.config) - len(design.specials.texts)


def _specials_left_in(design: Design, counts: Counts) -> list[str]:
    """The added tokens that counting left in the text."""
    return sorted(set(design.specials.texts) - set(counts.cut))


def _choose_engine(
    design: Design, source: WordSource, budget: Budget, counts_home: Workspace, progress: Progress
) -> Design:
    """Choose the engine and the thinning, and enter both in the design's config."""
    config = design.config
    try:
        engine, thinning = memory_plan.fit_to_machine(
            config, source, _slots(design), budget, progress
        )
    except memory_plan.TooBigError as error:
        if config.counts:
            raise
        counts_home.worth_keeping = True
        kept = f"The counts are kept: use the same out, or counts={source.counts.folder}"
        raise UserError(f"{error}\n{kept}") from error
    return replace(design, config=replace(config, engine=engine, thinning=thinning))


def _prepare(
    design: Design, source: WordSource, budget: Budget, ban: Ban
) -> tuple[Words, Request[ModelConfig]]:
    """Load the words as the model will meet them, and whatever else the method reads."""
    config, method, added = design.config, design.method, design.specials.texts
    assert config.engine != "auto" and config.thinning
    least = config.model.min_documents if config.model.min_documents > 1 else 0
    grouped = method.parallel_text is not None
    words, shares = source.load(config.thinning, grouped=grouped, min_documents=least)
    words = as_model_sees(words, design.layout, _specials_left_in(design, source.counts))
    release_memory()
    if not len(words.texts):
        raise UserError("No word is left to train on. Lower thinning, or check specials.")

    translations = method.parallel_text(config.model) if method.parallel_text else {}
    counting = Counting(design.pipeline, added, native=False)
    return words, Request(
        config.model,
        design.layout,
        _slots(design),
        set(added),
        config.engine,
        source.threads,
        Limits(config.model, ban, design.layout),
        shares,
        RunningText(
            source.counts,
            source.holdout,
            shares,
            memory_plan.running_text_bytes(config),
            least,
            memory_plan.asked_running_text(config),
            memory_plan.room_beside(words, config, budget),
            budget.bounded,
        ),
        {
            group: as_model_sees(words_of_lines(lines, counting), design.layout, ())
            for group, lines in translations.items()
            if shares.get(group)
        },
    )


def _learn(
    design: Design,
    words: Words,
    request: Request[ModelConfig],
    terms: Sequence[str],
    progress: Progress,
) -> tuple[Vocabulary, list[str]]:
    """Run the method, then fit the user's terms in. Also returns notes on those."""
    total = request.slots if request.engine == "native" else None  # tokenizers reports nothing
    with progress.stage("Training", total, "tokens" if total else "") as report:
        learned = design.method.train(words, replace(request, report=report))
        if not terms:
            return learned, []
        spec_of, unbanned = partial(assemble, design), request.limits.for_terms.allows
        return with_terms(learned, terms, slots=request.slots, spec_of=spec_of, allows=unbanned)


def _one_round(
    design: Design,
    ban: Ban,
    terms: Sequence[str],
    budget: Budget,
    counts_home: Workspace,
    progress: Progress,
    source: WordSource,
) -> tuple[TokenizerSpec, tuple[Vocabulary, list[str]]]:
    """Train on one mix, just as a run that names its weights would."""
    with progress.stage("Preparing words"):
        design = _choose_engine(design, source, budget, counts_home, progress)
        words, request = _prepare(design, source, budget, ban)
    vocabulary, notes = _learn(design, words, request, terms, progress)
    return assemble(design, vocabulary), (vocabulary, notes)


def _input_notes(design: Design, counts: Counts, groups: Collection[str]) -> list[str]:
    config = design.config
    notes = design.method.check(config.model, groups)
    if left_in := _specials_left_in(design, counts):
        notes.append(
            f"The counts were made without cutting out {listed(left_in, 5, rest=' and others')}. "
            "If the corpus holds that text, its parts were learned."
        )
    kept = counts.sampling.running_text_bytes
    if asked := memory_plan.asked_running_text(config):
        if kept < min(asked, max(counts.groups[group].bytes for group in groups)):
            notes.append(
                f"These counts hold {format_size(kept)} of each group's running text. For more, "
                f"count with running_text={format_size(asked)}."
            )
    elif config.running_text and not (config.counts or config.recipe):  # those bring the key along
        notes.append(f"running_text does nothing with model={design.method.name}.")
    elif design.method.running_text and kept < RUNNING_TEXT_BYTES:
        notes.append("These counts hold little running text. Those of tokenloom count hold more.")
    if (thinning := config.thinning or 1) > 1:
        notes.append(f"To fit in memory, words that occur under {thinning:,} times were thinned.")
    return notes


def _size_notes(design: Design, vocabulary: Vocabulary) -> list[str]:
    config, size = design.config, len(vocabulary.tokens) + len(design.specials.texts)
    wanted = memory_plan.wanted_size(config)
    if size == wanted or design.method.fixed_size:
        return []
    limits = named_limits(config.model, config.ban)
    shortfall = f"The corpus supplies only {size:,} tokens{limits}, not {wanted:,}."
    if config.vocab_size == "auto" or config.allow_smaller:
        return [shortfall]
    raise UserError(f"{shortfall} Add text, set vocab_size={size}, or pass allow_smaller=true.")
