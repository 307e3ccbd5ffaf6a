"""BERT's `vocab.txt`, and GPT-2's `vocab.json` with its `merges.txt`.

Neither says how text is cut, so alone each is read as its family does.
"""

import json
import re
from pathlib import Path

from tokenloom.errors import UserError
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, is_mapped
from tokenloom.tokenizer.formats.converted import (
    Converted,
    Damaged,
    bert_normalizer,
    bert_spec,
    byte_level_spec,
    special_tokens,
    wrapped,
)
from tokenloom.tokenizer.model import Merge, Model
from tokenloom.tokenizer.pipeline import named_splits
from tokenloom.tokenizer.renumbering import with_every_id

_BERT_ROLES = {
    f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")
}
_BPE_ROLES = {
    "bos_token": ("<s>", "<|endoftext|>"),
    "eos_token": ("</s>", "<|endoftext|>"),
    **{f"{role}_token": (f"<{role}>",) for role in ("unk", "pad", "mask")},
}
_MARKER = re.compile(r"<.+>|\[.+\]")
_NAME_A_CLASS = "Put its tokenizer_config.json beside it, which names its class."


def listed_ids(path: Path) -> dict[str, int]:
    """The tokens of either file. Of two lines with one token, the later counts, as in BERT."""
    text = path.read_text("utf-8-sig")
    if text.lstrip().startswith("{") and path.suffix != ".txt":
        return json.loads(text)
    lines = [line.rstrip(" \t") for line in text.rstrip(" \t\n").split("\n")]
    for number, line in enumerate(lines, 1):
        if not line or " " in line or "\t" in line:
            raise Damaged(f"line {number:,} doesn't hold one token")
    return {token: index for index, token in enumerate(lines)}


def _lone_ids(path: Path) -> dict[str, int]:
    """Refuses a list that is only part of its vocabulary, since the ids would be wrong."""
    ids, more = listed_ids(path), path.with_name("added_tokens.json")
    if more.is_file() and json.loads(more.read_bytes()).keys() - ids.keys():
        raise UserError(
            f"{path} lacks the tokens of the {more.name} beside it.\n"
            f"{_NAME_A_CLASS} To do without those tokens, move {more.name} away."
        )
    return ids


def read_wordpiece(path: Path) -> Converted:
    ids = _lone_ids(path)
    roles = {role: text for role, text in _BERT_ROLES.items() if text in ids}
    if "unk_token" not in roles:
        raise UserError(
            f"{path} seems to be plain text: BERT's vocab.txt has a line [UNK].\n"
            f"If it is a vocabulary with another unknown token: {_NAME_A_CLASS}"
        )
    # A cased vocabulary has the capitals, and an uncased one can't have learned any.
    uncased = not any(token.isalpha() and token != token.lower() for token in ids)
    accents = any(token.isalpha() and not set(token).isdisjoint("áéíóúäöüñçй") for token in ids)
    normalizer = bert_normalizer(lowercase=uncased, strip_accents=uncased and not accents)
    spec = bert_spec(ids, "[UNK]", normalizer)
    spec = spec.replace(added_tokens=special_tokens({text: ids[text] for text in roles.values()}))
    spec = wrapped(with_every_id(spec), roles.get("cls_token"), roles.get("sep_token"))
    return Converted(spec, roles)


def read_merges(path: Path) -> Converted:
    return read_bpe(_partner(path, {"merges.txt": "vocab.json", "vocab.bpe": "encoder.json"}), path)


def read_bpe(path: Path, merges_file: Path | None = None) -> Converted:
    ids = _lone_ids(path)
    file = merges_file or _partner(path, {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"})
    merges = _merges(file, ids)
    if CHAR_OF_BYTE[ord(" ")] not in ids or any(token.endswith("</w>") for token in ids):
        raise UserError(
            f"{path} is not a BPE on bytes as GPT-2's is, and doesn't say how it cuts text.\n"
            + _NAME_A_CLASS
        )
    made = {left + right for left, right in merges}
    unmade = [token for token in ids if len(token) > 1 and token not in made]
    markers = {token: ids[token] for token in unmade if _MARKER.fullmatch(token)}
    for token in unmade:
        halves = (token[:at] in ids and token[at:] in ids for at in range(1, len(token)))
        if token not in markers and is_mapped(token) and any(halves):
            raise Damaged(f"{file.name} ends before the merge that makes {token!r}")

    spec = byte_level_spec(Model.of("BPE", ids, merges=merges), named_splits("gpt2"))
    spec = with_every_id(spec.replace(added_tokens=special_tokens(markers)))
    roles = {r: t for r, texts in _BPE_ROLES.items() for t in texts[::-1] if t in markers}
    return Converted(spec, roles)


def _merges(file: Path, ids: dict[str, int]) -> list[Merge]:
    merges = []
    for number, line in enumerate(file.read_text("utf-8-sig").split("\n"), 1):
        if line.strip() and not line.startswith("#version"):
            left, _, right = line.strip(" \t").partition(" ")
            if not right or not {left, right, left + right} <= ids.keys():
                raise Damaged(f"line {number:,} of {file.name} is no merge of its tokens")
            merges.append((left, right))
    return merges


def _partner(path: Path, endings: dict[str, str]) -> Path:
    """The other file of the two. Both may have a prefix, as gpt2-vocab.json has."""
    names = [path.name.removesuffix(a) + b for a, b in endings.items() if path.name.endswith(a)]
    for name in (*names, *endings.values()):
        if path.with_name(name).is_file():
            return path.with_name(name)
    wanted = [*names, *endings.values()][0]
    raise UserError(f"{path} is half of a BPE. Put its {wanted} beside it.")
