"""A SentencePiece `.model`."""

from importlib import import_module
from pathlib import Path
from typing import Literal

from tokenloom.tokenizer.formats.converted import Converted, Damaged, numbered
from tokenloom.tokenizer.pieces import Normalization, Piece, PieceModel, PieceType

# Its classes are made at import, where a type checker can't see them.
SCHEMA = import_module("sentencepiece.sentencepiece_model_pb2")
_DECODE_ERROR = import_module("google.protobuf.message").DecodeError


def read_sentencepiece(path: Path) -> Converted:
    try:
        stored = SCHEMA.ModelProto.FromString(path.read_bytes())
    except _DECODE_ERROR as error:
        raise Damaged("it ends or breaks off within an entry") from error
    if not stored.HasField("normalizer_spec"):
        raise Damaged("the settings that follow its pieces are missing")
    trainer, normalizer = stored.trainer_spec, stored.normalizer_spec
    if trainer.model_type == trainer.WORD:
        raise ValueError("it is of the type word, and only unigram, bpe and char are read")
    if not normalizer.escape_whitespaces:
        raise ValueError("it has escape_whitespaces off")

    extra_space: Literal["before", "after"] | None = None
    if normalizer.add_dummy_prefix:
        extra_space = "after" if trainer.treat_whitespace_as_suffix else "before"
    model = PieceModel(
        "Unigram" if trainer.model_type == trainer.UNIGRAM else "BPE",
        [Piece(piece.piece, piece.score, PieceType(piece.type)) for piece in stored.pieces],
        Normalization(
            normalizer.precompiled_charsmap, normalizer.remove_extra_whitespaces, extra_space
        ),
    )
    numbered([piece.text for piece in model.pieces])
    if len(unknown := model.texts(PieceType.UNKNOWN)) != 1:
        raise Damaged(f"it has {len(unknown)} unknown pieces, not one")
    # SentencePiece too finds these by their text, and takes only control pieces.
    named = {f"{role}_token": getattr(trainer, f"{role}_piece") for role in ("bos", "eos", "pad")}
    control = set(model.texts(PieceType.CONTROL))
    roles = {role: text for role, text in named.items() if text in control}
    return Converted(model.spec(), roles | {"unk_token": unknown[0]})
