"""The four models with which llama.cpp cuts text, and which of them follows a tokenizer."""

from dataclasses import dataclass, replace

from tokenloom.errors import listed
from tokenloom.export import bpe
from tokenloom.export.differences import Difference, combining_marks, containing, matching
from tokenloom.export.format import TRAIN_THE_DEFAULT, Refusal, quoted
from tokenloom.export.pieces import plan_pieces, require_clear_scores, token_type
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.formats.gguf import (
    IDLE_MERGE,
    PRE_NAMES,
    SUPERBPE_SPLITS,
    WHOLE_WORD_PRE_NAMES,
)
from tokenloom.tokenizer.pieces import Piece, PieceType
from tokenloom.tokenizer.pipeline import named_splits, split_name
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import METASPACE, pretokens, word_splitter
from tokenloom.trainers.superbpe import line_split

RUNTIME = "llama.cpp"
_NEW_CHARACTERS = Difference("characters newer than llama.cpp's tables (Unicode 15.1)")
_LONG_S = containing("an apostrophe before a long s ('ſ)", ["'ſ"])
# Control characters but for tab and line ends, and the first bytes of planes 4 to 16.
_RARE_BYTES = {*range(0x20), 0x7F, *range(0xF1, 0xF5)} - set(b"\t\n\r")
# So many pieces that barely beat their parts overlap too often for an exception.
_FEW_JOINS = 50
_BY_LINES = (line_split(r"\p{N}"),)


@dataclass(frozen=True)
class GgufModel:
    keys: dict[str, object]
    """Those under `tokenizer.ggml.`, but for the tokens and their types."""
    pieces: list[Piece]
    differences: list[Difference]


def plan_model(spec: TokenizerSpec, size: int) -> GgufModel:
    if spec.model.kind == "WordPiece":
        return _wordpiece(spec, size)
    return _on_bytes(spec, size) if spec.maps_bytes else _on_characters(spec, size)


def _listed(spec: TokenizerSpec, size: int) -> list[Piece]:
    pieces = [Piece(f"[unused id {index}]", 0.0, PieceType.UNUSED) for index in range(size)]
    for index, token in spec.tokens.items():
        pieces[index] = Piece(token.spelling, 0.0, token_type(spec, index))
    return pieces


def _on_bytes(spec: TokenizerSpec, size: int) -> GgufModel:
    model = spec.model
    bpe.require_plain_bpe(model, RUNTIME)
    splits, differences = bpe.splits_of(spec, RUNTIME)
    name, merges = split_name(splits), [" ".join(pair) for pair in model.merges]
    if not model.ignore_merges and splits in (SUPERBPE_SPLITS, _BY_LINES):
        name, merges = "superbpe", _within_lines(merges) if splits == _BY_LINES else merges
    if merges and not name:
        raise Refusal(
            "llama.cpp doesn't know this split, and a GGUF can't hold a pattern.",
            "Train with a named pre_tokenizer such as qwen35. model=superbpe needs one that gives "
            "each digit a token.",
        )
    name = name or "gpt2"  # without merges, any split gives the same ids
    looks_up = name in WHOLE_WORD_PRE_NAMES and (model.ignore_merges or name not in PRE_NAMES)
    if looks_up != model.ignore_merges:
        spellings = (token.spelling for token in spec.tokens.values() if token.kind == "piece")
        if stray := bpe.derive(spellings, model).unreachable:
            raise Refusal(
                f"Only ignore_merges reaches the token {quoted(stray[0])}, and llama.cpp "
                f"{'always' if looks_up else 'never'} has that with the {name} split.",
                "Train a new vocabulary, or use pre_tokenizer=llama3.",
            )
    differences += [_NEW_CHARACTERS, *_split_differences(name)] if merges else []
    if missing := bpe.missing_bytes(spec):
        if not _RARE_BYTES.issuperset(missing):
            raise Refusal(
                f"The bytes {bpe.listed_bytes(missing)} have no token.", TRAIN_THE_DEFAULT
            )
        kind = f"the bytes {bpe.listed_bytes(missing)}, which have no token"
        differences.append(Difference(kind, lambda text: set(missing) & set(text.encode())))
    pre = (WHOLE_WORD_PRE_NAMES if looks_up else PRE_NAMES).get(name, [name])[0]
    keys: dict[str, object] = {"model": "gpt2", "pre": pre, "merges": merges or [IDLE_MERGE]}
    return GgufModel(keys, _listed(spec, size), differences)


def _within_lines(merges: list[str]) -> list[str]:
    """llama.cpp doesn't cut after a line end or between digits, so no merge may join there."""
    splitter = word_splitter([], _BY_LINES)
    texts = (to_bytes(merge.replace(" ", "")).decode(errors="replace") for merge in merges)
    return [m for m, text in zip(merges, texts, strict=True) if not pretokens(splitter, text)[1:]]


def _split_differences(name: str) -> list[Difference]:
    if name == "deepseek":
        return [containing("a tilde (~)", "~")]
    if name not in ("o200k", "tekken"):
        return [_LONG_S] if name in ("llama3", "qwen2", "qwen35") else []
    return [
        combining_marks(),
        matching(
            "a change of case within a word, next to a letter beyond ASCII",
            r"(?=\p{L}*[^\P{L}A-Za-z])\p{L}+[\p{Lu}\p{Lt}]",
        ),
        *([_LONG_S] if name == "o200k" else []),
    ]


def _on_characters(spec: TokenizerSpec, size: int) -> GgufModel:
    """Its `llama` and `t5` models are SentencePiece's BPE and Unigram, each with fewer options."""
    planned = plan_pieces(spec, size, RUNTIME)
    normalization, differences = planned.model.normalization, planned.differences
    prefixed = normalization.extra_space == "before"
    if normalization.extra_space == "after" or (normalization.squeezes and not prefixed):
        raise Refusal(
            "llama.cpp would put a space before the text, and this tokenizer doesn't.",
            "Use format=sentencepiece.",
        )
    keys: dict[str, object] = {"scores": [p.score for p in planned.model.pieces]}
    keys["add_space_prefix"] = prefixed
    if spec.model.kind == "BPE":
        if normalization.charsmap or normalization.squeezes:
            raise bpe.refuse_normalizer(spec.normalizers[0], "llama.cpp's BPE")
        if not spec.model.byte_fallback:
            raise Refusal(
                "llama.cpp's BPE on characters needs byte fallback.",
                "Train with model.byte_fallback=true.",
            )
        keys = {"model": "llama", **keys}
    else:
        if spec.model.byte_fallback:
            raise Refusal(
                "llama.cpp's Unigram has no byte fallback, so unseen characters would be unknown.",
                "Train with model.byte_fallback=false.",
            )
        require_clear_scores(spec, RUNTIME, tolerated=_FEW_JOINS)
        keys = {"model": "t5", **keys, "remove_extra_whitespaces": normalization.squeezes}
        keys |= {"precompiled_charsmap": normalization.charsmap} if normalization.charsmap else {}

    if planned.prefixes_only_first:
        kind = "anything after a special token, as in a chat: llama.cpp puts a space before that"
        differences.append(containing(kind, spec.added_texts or ["\0"]))
    # It looks for user-defined pieces before it marks spaces, and starts anew after each.
    unmarked = {piece: piece.replace(METASPACE, " ") for piece in planned.isolated}
    if unmarked and (prefixed or normalization.charsmap):
        texts = list(unmarked.values())
        differences.append(containing(f"the user-defined pieces {listed(texts, 3)}", texts))
    pieces = [
        replace(p, text=unmarked[p.text]) if p.text in unmarked else p for p in planned.model.pieces
    ]
    return GgufModel(keys, pieces, differences)


def _wordpiece(spec: TokenizerSpec, size: int) -> GgufModel:
    """Its `bert` model, which is the whole pipeline of an uncased BERT."""
    remedy = "Train with model=wordpiece, normalizer=uncased and pre_tokenizer=bert."
    if spec.splits != named_splits("bert") or spec.model.prefix != "##":
        raise Refusal("llama.cpp's WordPiece always splits text as BERT does.", remedy)
    settings = spec.normalizers[0].settings if len(spec.normalizers) == 1 else {}
    switches = ("clean_text", "handle_chinese_chars", "lowercase")
    if not all(map(settings.get, switches)) or settings["strip_accents"] is False:
        raise Refusal("llama.cpp's WordPiece always lowercases text and strips accents.", remedy)

    def marking_starts(piece: Piece) -> Piece:
        if piece.type != PieceType.NORMAL:
            return piece
        continues = piece.text.startswith("##") and piece.text != "##"
        if continues and METASPACE in piece.text:  # it would be taken for the start of a word
            return replace(piece, text=f"[{piece.text}]")
        return replace(piece, text=piece.text[2:] if continues else METASPACE + piece.text)

    longest = spec.model.max_word_length
    differences = [
        combining_marks(),
        matching("Korean syllables", r"[\uac00-\ud7a3]"),
        matching(f"a word of over {longest} characters", rf"[^\s\p{{P}}\p{{Han}}]{{{longest}}}"),
        matching("a form feed, U+000B, U+0085, ▁ or unassigned characters", r"[\f\x0b\x85▁\p{Cn}]"),
        _NEW_CHARACTERS,
    ]
    return GgufModel({"model": "bert"}, list(map(marking_starts, _listed(spec, size))), differences)
