"""A SentencePiece `.model`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenloom.errors import listed
from tokenloom.export.bpe import added_differences, require_no_nul
from tokenloom.export.differences import Difference, containing
from tokenloom.export.format import Export, ExportFormat, Refusal
from tokenloom.export.pieces import plan_pieces, require_clear_scores
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.pieces import Normalization, Piece, PieceModel, PieceType
from tokenloom.tokenizer.steps import METASPACE

RUNTIME = "sentencepiece"
_MARK = "tokenloom-sentencepiece-1"
_ROLES = ("bos", "eos", "pad")


def is_ours(target: Path) -> bool:
    return target.stat().st_size < 2**28 and _MARK.encode() in target.read_bytes()


def plan_sentencepiece(source: LoadedTokenizer, files: Files | None) -> Export:
    spec = source.spec
    planned = plan_pieces(spec, max(spec.tokens, default=0) + 1, RUNTIME)
    model, differences = planned.model, planned.differences
    require_no_nul(spec, RUNTIME)
    require_clear_scores(spec, RUNTIME, tolerated=0)
    if not spec.model.byte_fallback and spec.model.unknown_id is None:
        raise Refusal(
            "This BPE drops unseen characters, for which sentencepiece has an unknown piece.",
            "Train with model.byte_fallback=true.",
        )
    if spec.model.kind == "BPE" and not (spec.model.byte_fallback or spec.model.fuse_unk):
        differences.append(_unknowns_in_a_row(source))

    roles = {role: text for role in _ROLES if (text := source.roles.get(f"{role}_token"))}
    model = _with_added_tokens(model, set(roles.values()))
    if unread := model.texts(PieceType.CONTROL, PieceType.UNKNOWN):
        kind = f"special tokens written out ({listed(unread, 4)}), which it takes as plain text"
        differences.append(containing(kind, unread))
    read = [token for token in spec.added_tokens if token.text not in set(unread)]
    differences += added_differences(source, RUNTIME, read, longest_first=None)
    if read and model.normalization != Normalization():
        texts = [token.text for token in read]
        kind = f"the added tokens {listed(texts, 3)}, after which it goes on without a new space"
        differences.append(containing(kind, texts))

    facts, notes = [f"A {model.kind} model, with {len(unread):,} control and unknown pieces."], []
    if not model.texts(PieceType.UNKNOWN):
        name = "<unk>" if "<unk>" not in spec.model.vocabulary else "<unknown piece>"
        model = replace(model, pieces=[*model.pieces, Piece(name, 0.0, PieceType.UNKNOWN)])
        facts.append(f"It must have an unknown piece, so {name} comes last. No text gives that.")
    if around := [token for side in spec.wrapping for token in side]:
        notes.append(f"sentencepiece adds {' and '.join(around)} only when it is asked to.")
    return Export(partial(_write, model, roles), len(model.pieces), facts, differences, notes)


def _with_added_tokens(model: PieceModel, roles: set[str]) -> PieceModel:
    """Have it find a chat's markers in text too, unless the text after them would differ."""
    plain = model.normalization == Normalization()

    def entered(piece: Piece) -> Piece:
        marker = plain and piece.type == PieceType.CONTROL and piece.text not in roles
        if not marker and piece.type != PieceType.USER_DEFINED:
            return piece
        return Piece(piece.text.replace(" ", METASPACE), 0.0, PieceType.USER_DEFINED)

    pieces = list(map(entered, model.pieces))
    if len({piece.text for piece in pieces}) < len(pieces):
        raise Refusal(
            "Two tokens are one piece to sentencepiece, which writes a space as ▁.",
            "Leave out the added tokens that have a space.",
        )
    return replace(model, pieces=pieces)


def _unknowns_in_a_row(source: LoadedTokenizer) -> Difference:
    backend, unknown = source.spec.backend(), source.spec.model.unknown_id

    def found_in(text: str) -> object:
        flags = "".join("x" if index == unknown else "-" for index in backend.encode(text).ids)
        return re.search("xx", flags)

    return Difference("two unknown characters in a row, of which it makes one token", found_in)


def _write(model: PieceModel, roles: dict[str, str], target: Path) -> None:
    from tokenloom.tokenizer.formats.sentencepiece import SCHEMA

    stored, normalization = SCHEMA.ModelProto(), model.normalization
    for piece in model.pieces:
        stored.pieces.add(piece=piece.text, score=piece.score, type=int(piece.type))
    trainer, normalizer = stored.trainer_spec, stored.normalizer_spec
    trainer.model_prefix, trainer.vocab_size = _MARK, len(model.pieces)
    trainer.model_type = trainer.BPE if model.kind == "BPE" else trainer.UNIGRAM
    trainer.byte_fallback = bool(model.texts(PieceType.BYTE))
    trainer.treat_whitespace_as_suffix = normalization.extra_space == "after"
    trainer.user_defined_symbols.extend(model.texts(PieceType.USER_DEFINED))
    ids = {piece.text: index for index, piece in enumerate(model.pieces)}
    named = {**roles, "unk": model.texts(PieceType.UNKNOWN)[0]}
    for role in (*_ROLES, "unk"):
        # It finds a role by its text, so one that is absent needs a text that no piece has.
        setattr(trainer, f"{role}_piece", named.get(role, f"<no {role} piece>"))
        setattr(trainer, f"{role}_id", ids.get(named.get(role, ""), -1))
    normalizer.name = "user_defined" if normalization.charsmap else "identity"
    normalizer.precompiled_charsmap = normalization.charsmap
    normalizer.add_dummy_prefix = normalization.extra_space is not None
    normalizer.remove_extra_whitespaces = normalization.squeezes
    target.write_bytes(stored.SerializeToString())


def _encode(path: Path, text: str) -> list[int]:
    from sentencepiece import SentencePieceProcessor

    try:
        return SentencePieceProcessor(str(path)).encode(text)
    except (OSError, RuntimeError) as error:
        raise Refusal(f"sentencepiece can't load it: {error}", "Try format=gguf.") from error


SENTENCEPIECE = ExportFormat(
    "sentencepiece",
    RUNTIME,
    plan_sentencepiece,
    is_ours,
    extra="sentencepiece",
    encode=_encode,
    own_ending=".model",
)
