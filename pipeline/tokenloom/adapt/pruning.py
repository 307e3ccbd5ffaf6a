"""Drop the tokens that a corpus needs least. A text whose tokens all survive keeps them.

Of a BPE only leaves go: tokens that form no other, so that every survivor stays reachable.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from tokenloom.adapt.change import Change, longest_first
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat_check import written_texts
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.renumbering import referenced_ids, with_only
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL

_WORDS_A_SEQUENCE, _WORDS_AT_ONCE = 1000, 100_000
Pair = tuple[int, int]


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
    base: LoadedTokenizer, keep: Sequence[str], named_by_model: Collection[int]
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


def token_counts(base: LoadedTokenizer, words: Words) -> dict[int, int]:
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


def least_needed_leaves(
    spec: TokenizerSpec, counts: Mapping[int, int], protected: Collection[int], number: int
) -> set[int]:
    """The `number` leaves to drop. Each costs one token for every use, which pass to its parts."""
    parts, uses = parts_of(spec), Counter(counts)
    unreachable = set(unreachable_ids(spec))
    formed = Counter(part for pair in parts.values() for part in pair)

    def entry(token: int) -> tuple[int, bool, int]:
        return uses[token], token not in unreachable, -token

    ids = spec.model.vocabulary.values()
    leaves = [entry(token) for token in ids if not formed[token] and token not in protected]
    heapq.heapify(leaves)
    dropped: set[int] = set()
    while len(dropped) < number:
        token = -heapq.heappop(leaves)[-1]
        dropped.add(token)
        for part in parts.get(token, ()):
            uses[part] += uses[token]
            formed[part] -= 1
            if not formed[part] and part not in protected:
                heapq.heappush(leaves, entry(part))
    return dropped


def least_needed_pieces(
    spec: TokenizerSpec, counts: Mapping[int, int], protected: Collection[int], number: int
) -> set[int]:
    """The `number` pieces to drop: unused ones, then those whose loss adds the fewest tokens."""
    model, scores = spec.model, spec.model.scores
    spellings = {index: piece for piece, index in model.entries}
    if unigram := model.kind == "Unigram":
        worth = {index: (scores[index], -index) for index in spellings}
    else:
        spare = set(split_apart_ids(spec))  # such as BERT's [unused0]
        worth = {index: (index not in spare, -index) for index in spellings}
    candidates = sorted(
        (index for index in spellings if index not in protected), key=worth.__getitem__
    )
    dropped = set([index for index in candidates if index not in counts][:number])
    if len(dropped) == number:
        return dropped

    uses = Counter(counts)
    left = {piece: index for piece, index in model.vocabulary.items() if index not in dropped}

    def replacement(index: int) -> list[int]:
        piece = spellings[index]
        del left[piece]
        if unigram:
            others = _likeliest(piece, left, scores)
        else:
            found = longest_first(piece, left, model.prefix)
            others = [left[each] for each in found]
        left[piece] = index
        return others

    # A cost rises as other pieces go, so it is worked out afresh when its turn seems to have come.
    queue = [(uses[index], rank, index) for rank, index in enumerate(candidates) if index in counts]
    heapq.heapify(queue)
    while len(dropped) < number:
        assumed, rank, index = heapq.heappop(queue)
        others = replacement(index)
        length = len(others) or len(spellings[index].encode())  # by byte fallback
        if (cost := uses[index] * (length - 1)) > assumed:
            heapq.heappush(queue, (cost, rank, index))
            continue
        dropped.add(index)
        del left[spellings[index]]
        for other in others:
            uses[other] += uses[index]
    return dropped


def with_ancestors(tokens: Collection[int], parts: Mapping[int, Pair]) -> set[int]:
    """Those tokens, and all that encoding passes through on its way to them."""
    found, waiting = set(), list(tokens)
    while waiting:
        if (token := waiting.pop()) not in found:
            found.add(token)
            waiting += parts.get(token, ())
    return found


def parts_of(spec: TokenizerSpec) -> dict[int, Pair]:
    """The two parts that form each token.

    A vocabulary converted from tiktoken or SentencePiece lists every way to make a token, and only
    one is ever taken. It is the same in any text, so encoding the token alone finds it.
    """
    model, vocab = spec.model, spec.model.vocabulary
    merges = {
        (vocab[left], vocab[right]): (rank, vocab[model.merged(left, right)])
        for rank, (left, right) in enumerate(model.merges)
    }
    parts = {token: pair for pair, (_, token) in merges.items() if token not in pair}
    ways = Counter(token for _, token in merges.values())

    def symbols(token: int) -> list[int]:
        found, waiting = [], [token]
        while waiting:
            if (top := waiting.pop()) in parts:
                waiting += reversed(parts[top])
            else:
                found.append(top)
        return found

    for token in [token for token in parts if ways[token] > 1]:
        word = symbols(token)
        while len(word) > 2 and (
            options := [
                (merges[pair], at) for at, pair in enumerate(pairwise(word)) if pair in merges
            ]
        ):
            (_, made), at = min(options)
            word[at : at + 2] = [made]
        if len(word) == 2 and (word[0], word[1]) in merges:
            parts[token] = word[0], word[1]
    return parts


def _likeliest(text: str, ids: Mapping[str, int], scores: list[float]) -> list[int]:
    """Cut `text` as Unigram does. Empty if it can't."""
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for end in range(1, len(text) + 1):
        ways = [
            (best[start][0] + scores[index], [*best[start][1], index])
            for start in range(end)
            if (index := ids.get(text[start:end])) is not None and best[start][0] > -math.inf
        ]
        best.append(max(ways, default=(-math.inf, [])))
    return best[-1][1]
