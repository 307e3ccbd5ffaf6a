"""The stage of `train` that `mix.parallel` adds: train in rounds, until languages cost alike."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import pyarrow as pa

from tokenloom.config.schema import MixConfig
from tokenloom.corpus.batches import text_array
from tokenloom.corpus.parallel import read_parallel
from tokenloom.counts.fair_mix import Round, Search
from tokenloom.counts.holdout import first_bytes
from tokenloom.counts.mix import mix_blocks, mix_factors, mix_shares
from tokenloom.counts.words import WordSource
from tokenloom.encode.encoder import choose_encoder
from tokenloom.errors import UserError, listed, plural
from tokenloom.folder.manifest import FairMixRecord
from tokenloom.runtime.budget import MB
from tokenloom.tokenizer.spec import TokenizerSpec

Learned = TypeVar("Learned")

_SAMPLE_BYTES, _LEAST_SAMPLE_BYTES, _DOCUMENTS_A_SAMPLE = 6 * MB, 50_000, 50


@dataclass(frozen=True)
class Balanced(Generic[Learned]):
    """The best round: a mix that repeats it without solving, and what it learned."""

    mix: MixConfig
    source: WordSource
    learned: Learned
    record: FairMixRecord
    notes: list[str]


def read_translations(mix: MixConfig, groups: Collection[str] | None) -> dict[str, list[str]]:
    """The lines of `mix.parallel`, which must fit the groups once those are known."""
    if mix.parallel is None:
        return {}
    lines = read_parallel(mix.parallel, "mix.parallel").lines
    if groups is None:
        return lines
    lengths = {name: len(lines[name]) for name in lines if name in groups}
    if len(lengths) < 2:
        raise UserError(
            f"mix.parallel needs two groups named as its files are ({_names(lines)}), and the "
            f"groups in use are: {_names(groups)}. Rename the files, or set corpus.group_by."
        )
    short, *_, long = sorted(lengths, key=lengths.__getitem__)
    if lengths[short] != lengths[long]:
        raise UserError(
            f"In mix.parallel, {short}.txt has {plural(lengths[short], 'line')} and {long}.txt has "
            f"{lengths[long]:,}. Give each language the same sentences, one a line."
        )
    return lines


def balance(
    mix: MixConfig,
    plain: WordSource,
    learn: Callable[[WordSource], tuple[TokenizerSpec, Learned]],
) -> Balanced[Learned]:
    counts, sizes = plain.counts, plain.holdout.training_bytes(plain.counts)
    shares = mix_shares(mix, sizes, counts.sources)
    used = [group for group, share in shares.items() if share]
    lines = read_translations(mix, used)
    translations = {group: _as_array(lines[group]) for group in used if group in lines}
    quota = max(_SAMPLE_BYTES // len(used), _LEAST_SAMPLE_BYTES)
    samples = {
        group: _as_array(first_bytes(counts.sample(group), quota, _DOCUMENTS_A_SAMPLE))
        for group in used
    }
    measured = {group: plain.holdout.groups[group] for group in used}
    unseen = {g: _as_array(each.texts) for g, each in measured.items() if each.held_out_documents}
    *fixed, _ = mix_blocks(mix, shares, counts.sources)
    search = Search(mix.max_cost, [group for _, members, _ in fixed for group in members])

    source, tried = plain, replace(mix, parallel=None, max_cost=None)
    while True:
        spec, learned = learn(source)
        search.rounds.append(Round(shares, *_count_tokens(spec, translations, samples, unseen)))
        if search.best is search.rounds[-1]:
            best = tried, source, learned
        if not (following := search.next_shares()):
            break
        shares, tried = following, MixConfig(weights=following)
        source = replace(plain, factors=mix_factors(tried, sizes))

    notes = []
    if unused := lines.keys() - translations:
        notes.append(f"mix.parallel has {_names(unused)}, but no such group is trained on.")
    if translations.keys() <= set(search.fixed):
        notes.append(
            "mix.fixed holds the share of every translated group, so mix.parallel can move none. "
            "Fix only the other groups' shares."
        )
    elif search.best is search.rounds[0]:
        notes.append("mix.parallel found no fairer mix within its bounds, so the plain one stays.")
    return Balanced(*best, _record(search, mix), notes)


def _as_array(texts: list[str]) -> pa.Array:
    return text_array([text.encode() for text in texts])


def _count_tokens(spec: TokenizerSpec, *texts: Mapping[str, pa.Array]) -> list[dict[str, int]]:
    size = sum(array.nbytes for each in texts for array in each.values())
    encoder, _ = choose_encoder(spec, "the new tokenizer", "auto", size)
    return [
        {group: max(len(encoder.encode(array).ids), 1) for group, array in each.items()}
        for each in texts
    ]


def _record(search: Search, mix: MixConfig) -> FairMixRecord:
    plain, best = search.rounds[0], search.best
    return {
        "max_cost": mix.max_cost,
        "chosen_round": search.rounds.index(best),
        "held_back": search.held_back(),
        "without_parallel": [group for group in plain.own if group not in plain.parallel],
        "costs": {group: round(search.cost(best, group) - 1, 4) for group in plain.own},
        "rounds": [
            {
                "gini": round(each.gini, 4),
                "within_bounds": search.allows(each),
                "shares": dict(each.shares),
                "parallel_tokens": dict(each.parallel),
                "sample_tokens": dict(each.own),
                "held_out_tokens": dict(each.held_out),
            }
            for each in search.rounds
        ],
    }


def _names(groups: Collection[str]) -> str:
    return listed(sorted(groups), 12, rest=", …")
