"""Drop the tokens that a corpus needs least. A text whose tokens all survive keeps them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from tokenloom.adapt.change import Change
from tokenloom.adapt.pruning_order import (
    least_needed_leaves,
    least_needed_pieces,
    parts_of,
    with_ancestors,
)
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat_check import written_texts
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.renumbering import referenced_ids, with_only
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL

_WORDS_A_SEQUENCE, _WORDS_AT_ONCE = 1000, 100_000


def prune_vocabulary(
    base: ConfiguredTokenizer, counts: Mapping[int, int], protected: Collection[int], size: int
) -> Change:
    """Keep `size` tokens, in their order. `counts` says how often the corpus uses each."""
    spec, ids = base.spec, range(base.size)
    choose = least_needed_leaves if spec.model.kind == "BPE" else least_needed_pieces
    dropped = choose(spec, counts, set(protected), len(ids) - size)
    survivors = [old for old in ids if old not in dropped]
    tokenizer = replace(base, spec=with_only(spec, survivors), size=len(survivors))
    return Change(tokenizer, kept=dict(enumerate(survivors)), pieces={})


def protected_tokens(
    base: Pretrained, keep: Sequence[str], named_by_model: Collection[int]
) -> dict[str, set[int]]:
    """The ids that must stay whatever the corpus, each under the first reason for that."""
    spec, tokenizer, unknown = base.spec, base.spec.backend(), base.spec.model.unknown_id
    added = {token.id for token in spec.added_tokens}

    def ids_of(texts: Iterable[str]) -> set[int]:
        encodings = tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return {index for encoding in encodings for index in encoding.ids}

    written = [text for t in base.templates.values() for text in written_texts(t, base.roles)]
    reasons = {
        "special and added tokens": added
        | referenced_ids(spec)
        | ({unknown} if unknown is not None else set()),
        "the alphabet": _alphabet(spec),
        "the chat template": ids_of(written),
        "the model's configs": set(named_by_model),
        # Most words stand after a space, where they have other tokens.
        "keep": ids_of([*keep, *(f" {text}" for text in keep)]),
    }
    parts = parts_of(spec) if spec.model.kind == "BPE" else {}
    unclaimed, protected = set(range(base.size)), {}
    for reason, ids in reasons.items():
        protected[reason] = unclaimed & with_ancestors(ids, parts)
        unclaimed -= protected[reason]
    return protected


def check_size(size: int, before: int, protected: Mapping[str, Collection[int]]) -> None:
    if size >= before:
        raise UserError(
            f"vocab_size={size} drops nothing: the base has {before:,} tokens. Choose fewer."
        )
    if size < (least := sum(map(len, protected.values()))):
        needs = ", ".join(f"{len(ids):,} for {why}" for why, ids in protected.items() if ids)
        raise UserError(
            f"vocab_size={size} can't hold the tokens that must stay: {needs}.\n"
            f"Set vocab_size to at least {least}."
        )


def token_counts(base: Pretrained, words: Words) -> dict[int, int]:
    """How often each token occurs in `words`. They are split already, so only the model runs."""
    bare = TokenizerSpec.of(base.spec.model.without_dropout())
    tokenizer = bare.replace(splits=[BYTE_LEVEL] if base.spec.maps_bytes else []).backend()
    totals = np.zeros(base.size, np.int64)
    order = np.argsort(words.counts, kind="stable")
    for start in range(0, len(order), _WORDS_AT_ONCE):
        rows = order[start : start + _WORDS_AT_ONCE]
        counts = words.counts[rows]
        texts = [word.decode(errors="ignore") for word in words.texts.take(rows).to_pylist()]
        # Words of one count share a sequence, which saves an Encoding for each.
        changes = (np.flatnonzero(np.diff(counts)) + 1).tolist()
        cuts = sorted({*changes, *range(0, len(rows), _WORDS_A_SEQUENCE), len(rows)})
        encodings = tokenizer.encode_batch_fast(
            [texts[begin:end] for begin, end in pairwise(cuts)], is_pretokenized=True
        )
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)
        np.add.at(totals, ids, np.repeat(counts[cuts[:-1]], list(map(len, encodings))))
    used = np.flatnonzero(totals)
    return dict(zip(used.tolist(), totals[used].tolist(), strict=True))


def _alphabet(spec: TokenizerSpec) -> set[int]:
    """Single characters and bytes, and any piece without which some text would be unknown."""
    model, vocabulary = spec.model, spec.model.vocabulary
    prefix, suffix = model.prefix, model.suffix

    def letters(spelling: str) -> Sequence[str]:
        text = spelling.removesuffix(suffix) or spelling
        if not prefix:
            return text
        body = text.removeprefix(prefix) or text
        return [text.removesuffix(body) + body[:1], *(prefix + char for char in body[1:])]

    needed = {spelling for spelling in vocabulary if len(letters(spelling)) == 1}
    if model.byte_fallback:
        needed |= vocabulary.keys() & FALLBACK_TOKENS
    elif model.kind != "BPE":  # whose merges never meet a character that it lacks
        needed |= {piece for piece in vocabulary if not needed.issuperset(letters(piece))}
    return {vocabulary[spelling] for spelling in needed}
