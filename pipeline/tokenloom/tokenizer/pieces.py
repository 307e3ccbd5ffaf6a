"""A SentencePiece model as its file and a GGUF hold it, and the `tokenizer.json` equal to it."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from tokenloom.tokenizer.model import Model, never_chosen_score
from tokenloom.tokenizer.ranked import merges_of
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import (
    METASPACE,
    Step,
    metaspace_step,
    pretokens,
    replace_regex,
    replace_text,
    split_step,
    word_splitter,
)

MARK_SPACES = replace_text(" ", METASPACE)
PREFIX = Step.of("Prepend", prepend=METASPACE)
SUFFIX = replace_regex(r"(?<=[\s\S])\z", METASPACE)
SQUEEZE, TRIM = replace_regex(" {2,}", " "), replace_regex(r"\A |[ ▁]+\z", "")
# A noncharacter and a private one stand in for a piece while the rest of the text is normalized.
_SHELTER, _PRIVATE = "\ufdd0", 0x100000


class PieceType(IntEnum):
    """Both formats number them so."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    score: float
    type: PieceType


@dataclass(frozen=True)
class Normalization:
    charsmap: bytes = b""
    """SentencePiece's compiled table of replacements, such as NFKC's."""
    squeezes: bool = False
    """Whether runs of spaces become one, and those at the ends go."""
    extra_space: Literal["before", "after"] | None = None


@dataclass(frozen=True)
class PieceModel:
    kind: Literal["BPE", "Unigram"]
    pieces: Sequence[Piece]
    """By id."""
    normalization: Normalization

    def texts(self, *types: PieceType) -> list[str]:
        return [piece.text for piece in self.pieces if piece.type in types]

    def spec(self) -> TokenizerSpec:
        """Raises `ValueError` where no `tokenizer.json` cuts text as the model does."""
        whole, normalization = self.texts(PieceType.USER_DEFINED), self.normalization
        decoders = [replace_text(METASPACE, " "), Step.of("ByteFallback"), Step.of("Fuse")]
        if normalization.extra_space == "before":
            decoders.append(Step.of("Strip", content=" ", start=1, stop=0))
        elif normalization.extra_space == "after":
            decoders.append(replace_regex(r" \z", ""))
        return TokenizerSpec.of(self._bpe() if self.kind == "BPE" else self._unigram()).replace(
            added_tokens=[
                AddedToken.of(piece.text, special=True).with_id(index)
                for index, piece in enumerate(self.pieces)
                if piece.type in (PieceType.UNKNOWN, PieceType.CONTROL)
            ],
            normalizers=_normalizers(normalization, whole),
            # As added tokens they would get a space put after them, which SentencePiece doesn't do.
            splits=[isolating(whole)] if whole else [],
            decoders=decoders,
        )

    def _bpe(self) -> Model:
        joinable = [p for p in self.pieces if p.type in (PieceType.NORMAL, PieceType.UNUSED)]
        # Of equal scores the leftmost join wins, so a run of spaces grows before the next begins.
        joinable.sort(key=lambda piece: (-piece.score, -len(piece.text)))
        merges = merges_of([piece.text for piece in joinable])
        ids = {piece.text: index for index, piece in enumerate(self.pieces)}
        unused = set(self.texts(PieceType.UNUSED))
        for left, right in merges:
            if left not in ids or right not in ids:
                raise ValueError(f"its piece {left + right!r} has a character that is no piece")
            if left + right in unused:
                raise ValueError(f"it makes the unused piece {left + right!r} and cuts it again")
        return Model.of(
            "BPE",
            ids,
            merges=merges,
            unk_token=next(iter(self.texts(PieceType.UNKNOWN)), None),
            fuse_unk=True,
            byte_fallback=bool(self.texts(PieceType.BYTE)),
            ignore_merges=bool(self.texts(PieceType.USER_DEFINED)),
        )

    def _unigram(self) -> Model:
        worst = min([-1.0, *(p.score for p in self.pieces if p.type == PieceType.NORMAL)])

        def score(piece: Piece) -> float:
            if piece.type == PieceType.NORMAL:
                return piece.score
            whole = piece.type == PieceType.USER_DEFINED
            return 0.0 if whole else never_chosen_score(piece.text, worst)

        unknown = (i for i, piece in enumerate(self.pieces) if piece.type == PieceType.UNKNOWN)
        return Model.of(
            "Unigram",
            [(piece.text, score(piece)) for piece in self.pieces],
            unk_id=next(unknown, None),
            byte_fallback=bool(self.texts(PieceType.BYTE)),
        )


def isolating(pieces: Sequence[str]) -> Step:
    """A split that sets each of these apart, the longest first."""
    return split_step("|".join(map(re.escape, sorted(pieces, key=len, reverse=True))))


def isolated_by(step: Step) -> list[str]:
    """The reverse of `isolating`. Empty for any other step."""
    written = re.findall(r"(?:\\.|[^\\|])+", step.regex or "", re.DOTALL)
    pieces = [re.sub(r"\\(.)", r"\1", piece, flags=re.DOTALL) for piece in written]
    return pieces if pieces and isolating(pieces) == step else []


def shelters_a_piece(step: Step) -> bool:
    return step.kind == "Replace" and _SHELTER in f"{step.literal}{step.settings['content']}"


def is_unsplit_unigram(spec: TokenizerSpec) -> bool:
    """Whether it is a Unigram that takes a text whole, as those of SentencePiece and GGUFs do."""
    marking = metaspace_step("never")
    unsplit = all(step == marking or isolated_by(step) for step in spec.splits)
    marks = MARK_SPACES in spec.normalizers or marking in spec.splits
    return spec.model.kind == "Unigram" and unsplit and marks


def _normalizers(normalization: Normalization, whole: Sequence[str]) -> list[Step]:
    steps = []
    if normalization.charsmap:
        table = base64.b64encode(normalization.charsmap).decode()
        steps = [Step.of("Precompiled", precompiled_charsmap=table)]
        # SentencePiece leaves a user-defined piece, such as a line end, as it is.
        splitter = word_splitter(steps, [])
        rewritten = [p for p in whole if METASPACE not in p and pretokens(splitter, p) != [p]]
        for index, piece in enumerate(sorted(rewritten, key=len)):
            stand_in = _SHELTER + chr(_PRIVATE + index)
            steps = [replace_text(piece, stand_in), *steps, replace_text(stand_in, piece)]
    if normalization.squeezes:
        steps += [SQUEEZE, TRIM]
    if normalization.extra_space:
        steps.append(PREFIX if normalization.extra_space == "before" else SUFFIX)
    return [*steps, MARK_SPACES]
