"""The vocabulary of a GGUF, which may be a whole model. Its tensors are not read."""

from dataclasses import replace
from pathlib import Path

from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.formats.converted import (
    Converted,
    Damaged,
    bert_normalizer,
    bert_spec,
    byte_level_spec,
    numbered,
    wrapped,
)
from tokenloom.tokenizer.formats.gguf_file import read_keys
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pieces import Normalization, Piece, PieceModel, PieceType
from tokenloom.tokenizer.pipeline import byte_splits
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import METASPACE, split_step

# A GGUF can only name a split. These are llama.cpp's names for each of ours, the usual one first.
PRE_NAMES = {
    "gpt2": ("gpt-2", "mpt", "olmo", "jais", "phi-2", "roberta-bpe", "modern-bert", "exaone4"),
    "llama3": ("dbrx", "smaug-bpe", "chatglm-bpe"),
    "qwen2": ("qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "megrez"),
    "qwen35": ("qwen35",),
    "smollm": ("smollm", "starcoder", "refact", "command-r", "codeshell", "exaone"),
    "o200k": ("gpt-4o", "llama4", "minimax-m2"),
    "deepseek": ("deepseek-v3", "hunyuan-dense"),
}
# With these it also looks a whole word up first, as ignore_merges does, and adds BOS by default.
WHOLE_WORD_PRE_NAMES = {
    "llama3": ("llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2"),
    "tekken": ("tekken",),
}
SUPERBPE_SPLITS = (split_step(r"\p{N}+"), split_step(r"(?=(\d{3})+(?!\d))"))
"""What its split `superbpe` does: it cuts only around numbers, and at their thousands."""
ROLE_KEYS = {"unk": "unknown", "sep": "seperator", "pad": "padding", "mask": "mask"}
"""GGUF's own spelling."""
IDLE_MERGE = f"{METASPACE} {METASPACE}"
"""llama.cpp insists on merges. This one can't apply, since no byte is written so."""

_DEFAULT_IDS = {
    "llama": {"unknown": 0, "bos": 1, "eos": 2},
    "t5": {"padding": 0, "eos": 1, "unknown": 2},
    "bert": {"padding": 0, "unknown": 100, "bos": 101, "seperator": 102, "mask": 103},
}
_ADDED = (PieceType.UNKNOWN, PieceType.CONTROL, PieceType.USER_DEFINED)


def read_gguf(path: Path) -> Converted:
    stored = read_keys(path)
    keys = {name.removeprefix("tokenizer.ggml."): value for name, value in stored.items()}
    if "tokens" not in keys:
        raise ValueError(
            "it holds no vocabulary, as a projector or a later part of a model doesn't"
        )
    family, pieces = keys["model"], _pieces(keys)
    stated = {k.removesuffix("_token_id"): v for k, v in keys.items() if k.endswith("_token_id")}
    ids = {k: i for k, i in (_DEFAULT_IDS.get(family, {}) | stated).items() if 0 <= i < len(pieces)}
    if family not in _READERS:
        raise ValueError(f"its tokenizer is of the kind {family}, not {' or '.join(_READERS)}")
    spec = _READERS[family](keys, pieces, ids.get("unknown"))

    texts = {index: text for text, index in spec.model.entries}
    added = [
        AddedToken.of(texts[index], special=piece.type != PieceType.USER_DEFINED).with_id(index)
        for index, piece in enumerate(pieces)
        if piece.type in _ADDED
    ]
    named = {key: texts[index] for key, index in ids.items()}
    if family == "bert":
        before, after = named.get("bos"), named.get("seperator")
        named = {**named, "cls": before or "", "bos": "", "eos": ""}
    else:
        usual = family == "llama" or any(
            keys.get("pre") in n for n in WHOLE_WORD_PRE_NAMES.values()
        )
        before = named.get("bos") if keys.get("add_bos_token", usual) else None
        after = named.get("eos") if keys.get("add_eos_token", family == "t5") else None
    # transformers cuts a role's token out of the text, so an ordinary token can't have one.
    known = {token.text for token in added}
    roles = {
        f"{r}_token": named.get(ROLE_KEYS.get(r, r)) for r in ("bos", "eos", "cls", *ROLE_KEYS)
    }
    return Converted(
        wrapped(spec.replace(added_tokens=added), before, after),
        {role: text for role, text in roles.items() if text and text in known},
        {
            name.partition("chat_template")[2][1:] or "default": template
            for name, template in stored.items()
            if f"{name}.".startswith("tokenizer.chat_template.")
        },
        tuple(dict.fromkeys(ids[key] for key in ("eos", "eot", "eom") if key in ids)),
    )


def _pieces(keys: Json) -> list[Piece]:
    tokens = keys["tokens"]
    scores, types = keys.get("scores", [0] * len(tokens)), keys.get("token_type", [1] * len(tokens))
    pieces = [
        Piece(text or f"[EMPTY_{index}]", float(scores[index]), PieceType(types[index]))
        for index, text in enumerate(tokens)
    ]
    while pieces and pieces[-1].type == PieceType.UNUSED:  # they stand for a model's spare rows
        pieces.pop()
    numbered([piece.text for piece in pieces])
    return pieces


def _on_bytes(keys: Json, pieces: list[Piece], unknown: int | None) -> TokenizerSpec:
    pre = keys.get("pre")
    if pre == "superbpe":
        return byte_level_spec(_with_merges(keys, pieces), SUPERBPE_SPLITS)
    for names in (PRE_NAMES, WHOLE_WORD_PRE_NAMES):
        if split := next((ours for ours, theirs in names.items() if pre in theirs), None):
            model = _with_merges(keys, pieces, ignore_merges=names is WHOLE_WORD_PRE_NAMES)
            return byte_level_spec(model, byte_splits(split))
    raise ValueError(
        f"it names the split {pre}, which tokenloom doesn't know" if pre else "it names no split"
    )


def _with_merges(keys: Json, pieces: list[Piece], **switches: object) -> Model:
    ids = {piece.text: index for index, piece in enumerate(pieces)}
    pairs = ((line[: (at := line.find(" ", 1))], line[at + 1 :]) for line in keys["merges"])
    merges = [(left, right) for left, right in pairs if {left, right, left + right} <= ids.keys()]
    if len(merges) < len(keys["merges"]) and keys["merges"] != [IDLE_MERGE]:
        raise Damaged("it has merges of tokens that it lacks")
    return Model.of("BPE", ids, merges=merges, **switches)


def _scored(keys: Json, pieces: list[Piece], unknown: int | None) -> TokenizerSpec:
    unigram = keys["model"] == "t5"
    normalization = Normalization(
        bytes(byte % 256 for byte in keys.get("precompiled_charsmap", ())) if unigram else b"",
        unigram and keys.get("remove_extra_whitespaces", False),
    )
    if normalization.squeezes or keys.get("add_space_prefix", not unigram):
        normalization = replace(normalization, extra_space="before")
    # llama.cpp cuts user-defined pieces out first, as added tokens are. Its Unigram has no bytes.
    other = {PieceType.USER_DEFINED: PieceType.CONTROL}
    other |= {PieceType.BYTE: PieceType.UNUSED} if unigram else {PieceType.UNUSED: PieceType.NORMAL}
    pieces = [replace(p, type=other[p.type]) if p.type in other else p for p in pieces]
    if unknown is not None:
        pieces[unknown] = replace(pieces[unknown], type=PieceType.UNKNOWN)
    return PieceModel("Unigram" if unigram else "BPE", pieces, normalization).spec()


def _by_lines(keys: Json, pieces: list[Piece], unknown: int | None) -> TokenizerSpec:
    """Gemma 4's: merges on characters, which never join a line end to other text."""
    unscored = PieceModel("BPE", [], Normalization()).spec()
    model = _with_merges(keys, pieces, byte_fallback=True)
    return unscored.replace(model=model, splits=[split_step(r"\n+")])


def _wordpiece(keys: Json, pieces: list[Piece], unknown: int | None) -> TokenizerSpec:
    """A GGUF marks the pieces that begin a word, where BERT marks the others."""

    def spelling(piece: Piece) -> str:
        if piece.type in _ADDED or (piece.text[0], piece.text[-1]) == ("[", "]"):
            return piece.text
        begins = piece.text.startswith(METASPACE) and piece.text != METASPACE
        return piece.text[1:] if begins else f"##{piece.text}"

    if unknown is None:
        raise Damaged("it names no unknown token")
    tokens, lowercase = list(map(spelling, pieces)), keys.get("normalizer.lowercase", True)
    strips = bool(keys.get("normalizer.strip_accents", lowercase))
    normalizer = bert_normalizer(lowercase=lowercase, strip_accents=strips)
    return bert_spec(numbered(tokens), tokens[unknown], normalizer)


_READERS = {
    "gpt2": _on_bytes,
    "llama": _scored,
    "t5": _scored,
    "gemma4": _by_lines,
    "bert": _wordpiece,
}
