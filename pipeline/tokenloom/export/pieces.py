"""A tokenizer on characters as a SentencePiece model, for sentencepiece and for llama.cpp.

Both write spaces as ▁ and never split text, so a split may only cut where no token could join.
"""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokenizers import Tokenizer

from tokenloom.errors import listed, require_extra
from tokenloom.export import bpe
from tokenloom.export.differences import NOT_NFC, Difference, containing, matching
from tokenloom.export.format import Refusal, quoted
from tokenloom.tokenizer import pieces, steps
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.growth import barely_joined
from tokenloom.tokenizer.model import on_score_grid
from tokenloom.tokenizer.pieces import Normalization, Piece, PieceModel, PieceType
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import METASPACE, Step

TRAIN_UNSPLIT = "Train with pre_tokenizer=metaspace and pre_tokenizer.training_only=true."
# The ways in which transformers has written SentencePiece's removal of spaces.
_SQUEEZES = (pieces.SQUEEZE, steps.replace_regex(" {2,}", METASPACE))
_AT_WHITE_SPACE = Step.of("WhitespaceSplit")
_WHITE_SPACE = "\t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_UNUSED_SCORE = -1e6
_FAINT = 1e-3


@dataclass(frozen=True)
class PlannedPieces:
    model: PieceModel
    differences: list[Difference]
    isolated: list[str]
    """The user-defined pieces that are no added tokens."""
    prefixes_only_first: bool
    """Whether text after an added token goes without the space that the first gets."""


def plan_pieces(spec: TokenizerSpec, size: int, runtime: str) -> PlannedPieces:
    """`size` may be above the last id. Each id without a token gets an unused piece."""
    model = spec.model
    if spec.maps_bytes or model.kind not in ("BPE", "Unigram"):
        what = f"{model.kind} on bytes" if spec.maps_bytes else f"{model.kind} model"
        raise Refusal(f"{runtime} has no {what}.", "Train with recipe=sentencepiece.")
    if model.kind == "BPE":
        bpe.require_plain_bpe(model, runtime)
    isolated = [piece for step in spec.splits for piece in pieces.isolated_by(step)]
    ordinary = [t.spelling for t in spec.ordinary_tokens.values()]
    ordinary = sorted(set(ordinary) - set(isolated), key=model.vocabulary.__getitem__)

    normalization, differences = _normalization(spec, runtime)
    _require_idle_splits(spec, ordinary, runtime)
    marked = pieces.MARK_SPACES in spec.normalizers or any(_marks(step) for step in spec.splits)
    if not marked or normalization.squeezes:
        differences.append(containing("the character ▁ (U+2581)", METASPACE))
    if dropped := [piece for piece in isolated if piece not in model.vocabulary]:
        differences.append(containing(f"{listed(dropped, 3)}, no longer pieces", dropped))
    if model.byte_fallback and not all(token in model.vocabulary for token in FALLBACK_TOKENS):
        raise Refusal(f"Byte fallback in {runtime} needs all 256 bytes.", "Train a new vocabulary.")

    scores = _merge_scores(spec, ordinary, runtime) if model.kind == "BPE" else model.scores
    if model.kind == "Unigram" and not on_score_grid(scores):
        differences.append(Difference("a word that has two cuts of nearly the same score"))
    listing = [Piece(f"[unused id {i}]", _UNUSED_SCORE, PieceType.UNUSED) for i in range(size)]
    for index, token in spec.tokens.items():
        text, kind = token.spelling, token_type(spec, index)
        if kind == PieceType.NORMAL:
            kind = PieceType.USER_DEFINED if text in isolated else kind
            if not marked and METASPACE in text:
                text, kind = listing[index].text, PieceType.UNUSED
            text = text if marked or kind == PieceType.UNUSED else text.replace(" ", METASPACE)
        score = scores[index] if kind == PieceType.NORMAL else 0.0
        listing[index] = Piece(text, _UNUSED_SCORE if kind == PieceType.UNUSED else score, kind)
    first = any(step.settings.get("prepend_scheme") == "first" for step in spec.splits)
    planned = PieceModel("BPE" if model.kind == "BPE" else "Unigram", listing, normalization)
    return PlannedPieces(planned, differences, [p for p in isolated if p not in dropped], first)


def token_type(spec: TokenizerSpec, index: int) -> PieceType:
    if index == spec.model.unknown_id and (spec.model.scores or spec.tokens[index].kind != "piece"):
        return PieceType.UNKNOWN
    return {
        "piece": PieceType.NORMAL,
        "fallback": PieceType.BYTE,
        "added": PieceType.USER_DEFINED,
        "special": PieceType.CONTROL,
    }[spec.tokens[index].kind]


def require_clear_scores(spec: TokenizerSpec, runtime: str, *, tolerated: int) -> None:
    """Refuse a Unigram whose choices rest on digits that the runtime lacks.

    So many pieces of `extend` or `words`, which barely beat their parts, are `tolerated`.
    """
    if spec.model.kind != "Unigram":
        return
    own = sorted(spec.model.scores[index] for index in spec.ordinary_tokens)
    if not on_score_grid(own) and own[-1] - own[len(own) // 4] < _FAINT:
        raise Refusal(
            f"Its scores differ too little for the 32-bit numbers of {runtime}.",
            "Train with model.round_scores=true.",
        )
    if len(joined := barely_joined(spec.model)) > tolerated:
        raise Refusal(
            f"Added pieces such as {quoted(joined[0])} score too near other cuts for the 32-bit "
            f"numbers of {runtime}.",
            "Extend the model's SentencePiece file or its GGUF, as with base=spiece.model. "
            "Pieces that are added to those stand clear.",
        )


def _marks(step: Step) -> bool:
    return step.kind == "Metaspace" and step.settings["replacement"] == METASPACE


def _normalization(spec: TokenizerSpec, runtime: str) -> tuple[Normalization, list[Difference]]:
    found, differences = Normalization(), []
    normalizers = [step for step in spec.normalizers if not pieces.shelters_a_piece(step)]
    for place, step in enumerate(normalizers):
        if place == 0 and step.kind in ("Precompiled", "NFKC", "NFC"):
            found = replace(found, charsmap=_charsmap(step))
            differences.append(NOT_NFC)
        elif step in _SQUEEZES:
            found = replace(found, squeezes=True)
        elif step in (pieces.PREFIX, pieces.SUFFIX):
            found = replace(found, extra_space="before" if step == pieces.PREFIX else "after")
        elif step not in (pieces.MARK_SPACES, pieces.TRIM) and not (
            step.kind == "Strip" and any(each in _SQUEEZES for each in normalizers)
        ):
            raise bpe.refuse_normalizer(step, runtime)

    splitter = steps.word_splitter(normalizers[:1] if found.charsmap else [], [])
    if found.charsmap:
        # tokenizers rewrites a character together with the marks on it, and may lose those.
        kind = "a mark on a character that the normalizer rewrites, as in ²\u0301"
        differences.append(Difference(kind, lambda text: _marks_rewritten(splitter, text)))
    trims, added = pieces.TRIM in normalizers, "|".join(map(re.escape, spec.added_texts)) or "(?!)"
    if _AT_WHITE_SPACE in spec.splits:
        kept = [c for c in _WHITE_SPACE if steps.pretokens(splitter, c)[0].strip(" ")]
        if "\n" in kept:
            raise Refusal(f"{runtime} keeps line ends, which this split drops.", TRAIN_UNSPLIT)
        found, trims = replace(found, squeezes=True), True
        if kept:
            differences.append(containing(f"the white space {''.join(kept)!a}", kept))
    if found.squeezes and not trims:
        differences.append(matching("white space at its start or end", rf"\A\s|\s\Z|{added}"))
    if not found.squeezes and steps.pretokens(splitter, "\r") != ["\r"]:
        differences.append(containing("a Windows line end", ["\r\n"]))
    if any(step.settings.get("prepend_scheme") in ("always", "first") for step in spec.splits):
        found = replace(found, extra_space="before")
        if not found.squeezes:  # Metaspace adds no space to a text that has one
            kind = "a space at its start or after an added token"
            differences.append(matching(kind, rf"(?:\A|{added})[ ▁]"))
    return found, differences


def _marks_rewritten(splitter: Tokenizer, text: str) -> bool:
    import regex

    marked = regex.findall(r"(?s).(?=[\p{Grapheme_Extend}\p{Mc}\u200d])", text)
    return any(steps.pretokens(splitter, char) != [char] for char in marked)


def _charsmap(step: Step) -> bytes:
    if step.kind == "Precompiled":
        return base64.b64decode(str(step.settings["precompiled_charsmap"]))
    if step.kind == "NFC":
        return b""
    require_extra("sentencepiece", "The table of NFKC")
    from sentencepiece import SentencePieceNormalizer

    from tokenloom.tokenizer.formats.sentencepiece import SCHEMA

    rules = SentencePieceNormalizer(rule_name="nfkc").serialized_normalizer_spec()
    return SCHEMA.NormalizerSpec.FromString(rules).precompiled_charsmap


def _require_idle_splits(spec: TokenizerSpec, ordinary: Sequence[str], runtime: str) -> None:
    """No token may span a place where the text is cut."""
    long = [token for token in ordinary if len(token) > 1]
    after_marking = pieces.MARK_SPACES in spec.normalizers
    for place, step in enumerate(spec.splits):
        earlier = [each for each in spec.splits[:place] if each != _AT_WHITE_SPACE]
        prefixes = step.settings.get("prepend_scheme") == "always"
        if step == steps.PREFIX_SPACE or (_marks(step) and not (prefixes and earlier)):
            spanning = [t for t in long if METASPACE in t[1:]] if step.settings["split"] else []
        elif step == _AT_WHITE_SPACE and any(map(_marks, spec.splits[place:])):
            spanning = [token for token in long if METASPACE in token[1:]]
        elif pieces.isolated_by(step):
            spanning = []
        elif step.literal == " " and not step.invert and after_marking:
            spanning = []  # Gemma cuts at spaces, of which none are left
        elif (step,) == named_splits("metaspace"):
            # It cuts between two characters always or never, except within a run of spaces.
            splitter = steps.word_splitter([], [step])
            spanning = [t for t in long if METASPACE * 2 in t or steps.pretokens(splitter, t)[1:]]
        elif not long and step.settings.get("behavior") == "Isolated":
            spanning = []
        else:
            raise Refusal(
                f"{runtime} doesn't split text as this {spec.model.kind} on characters does.",
                TRAIN_UNSPLIT,
            )
        if spanning:
            raise Refusal(
                f"{runtime} doesn't split text, so it would make the token {quoted(spanning[0])} "
                "across the split's cuts, as in indented lines.",
                TRAIN_UNSPLIT,
            )


def _merge_scores(spec: TokenizerSpec, ordinary: Sequence[str], runtime: str) -> list[float]:
    model, vocabulary = spec.model, spec.model.vocabulary
    derived = bpe.derive([*ordinary, *FALLBACK_TOKENS], model)
    # Where the text is never split, a whole word is too rare for ignore_merges to matter.
    looks_up = model.ignore_merges and not any(map(pieces.isolated_by, spec.splits))
    # To these runtimes a character without a token is a part like any other.
    stray = derived.unmerged + [
        text
        for text in derived.scattered
        if text not in FALLBACK_TOKENS
        and (looks_up or not all(char in vocabulary for char in text))
    ]
    if stray:
        raise Refusal(
            f"{runtime} and the merges disagree on where to make the token {quoted(stray[0])}.",
            "Train a new vocabulary.",
        )
    scores = [0.0] * (max(spec.tokens) + 1)
    for spelling, rank in derived.ranks.items():
        scores[vocabulary[spelling]] = -1.0 - rank
    return scores
