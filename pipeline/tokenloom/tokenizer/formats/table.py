"""The table of vocabulary files. A file is told by its contents, which its name must not belie."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from tokenloom.errors import UserError, first_line, printable, require_extra
from tokenloom.tokenizer.formats.converted import Converted, Damaged


@dataclass(frozen=True)
class VocabularyFormat:
    title: str
    names: tuple[str, ...]
    """Patterns of the file names that promise this format."""
    reader: str
    extra: str | None = None
    """The extra of tokenloom that it needs."""


GGUF = VocabularyFormat("a GGUF", ("*.gguf",), "gguf:read_gguf")
SENTENCEPIECE = VocabularyFormat(
    "a SentencePiece model",
    ("*.model", "*.spm", "*.model.v*"),
    "sentencepiece:read_sentencepiece",
    "sentencepiece",
)
# Llama 3 calls its rank file tokenizer.model.
RANKS = VocabularyFormat(
    "a tiktoken rank file", ("*.tiktoken", "*.model"), "tiktoken:read_tiktoken"
)
TEKKEN = VocabularyFormat("a tekken.json", ("tekken*.json",), "tekken:read_tekken")
BPE = VocabularyFormat("a vocab.json", ("*vocab.json", "encoder.json"), "token_lists:read_bpe")
MERGES = VocabularyFormat("a merges.txt", ("*merges.txt", "vocab.bpe"), "token_lists:read_merges")
WORDPIECE = VocabularyFormat("a vocab.txt", ("*vocab.txt",), "token_lists:read_wordpiece")
FORMATS = (TEKKEN, SENTENCEPIECE, RANKS, BPE, WORDPIECE, GGUF, MERGES)

_BOM = rb"(?:\xef\xbb\xbf)?"
_STARTS: dict[bytes, VocabularyFormat | str] = {
    rb"\s*\Z": "empty",
    rb"GGUF": GGUF,
    rb"\n[\x00-\xff]{1,2}\n(?:[\x01-\x08]|[\x00-\xff]{2,200}?\x15)": SENTENCEPIECE,
    _BOM + rb"\s*[A-Za-z0-9+/]{2,}=+[ \t]+\d+\s": RANKS,
    _BOM + rb"#version": MERGES,
    rb"version https://git-lfs": "a Git LFS pointer, which git lfs pull replaces with the file",
    rb"\s*<(?i:!doctype|html)": "a web page",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16, not UTF-8",
    rb"[\x00-\xff]{4}\x00{4}\{": "a safetensors file",
}
_JSON = re.compile(_BOM + rb'\s*\{\s*["}]')
_TEKKEN_START = re.compile(_BOM + rb'\s*\{\s*"config"')
_GIVE = (
    "Give a tokenizer.json, a SentencePiece .model, a tiktoken rank file, a tekken.json, a "
    "vocab.txt, a vocab.json with its merges.txt, or a GGUF."
)


def is_foreign(path: Path) -> bool:
    """Whether this is a file, and something other than a `tokenizer.json`."""
    return path.is_file() and _contents(path) is not None


def only_vocabulary(folder: Path) -> Path | None:
    """The vocabulary file of a folder that has nothing for transformers to go by."""
    if not folder.is_dir() or any(folder.glob("*config.json")):
        return None
    if (folder / "tokenizer.json").exists():
        return None
    # Merges count only where their vocab.json is missing, and a rank file's settings never.
    for forms in ([form for form in FORMATS if form is not MERGES], [MERGES]):
        files = {file for form in forms for name in form.names for file in folder.glob(name)}
        found = sorted(files - {file.with_name(f"{file.name}.json") for file in files})
        if len(found) > 1:
            raise UserError(f"{folder} holds both {found[0].name} and {found[1].name}. Name one.")
        if found:
            return found[0]
    return None


def read_vocabulary(path: Path) -> Converted:
    """Read a file for which `is_foreign` holds."""
    form, promised = _contents(path), _promised(path)
    if path.name == "tokenizer.json":
        promised = [VocabularyFormat("a tokenizer.json", (), "")]
    if form is WORDPIECE and promised and WORDPIECE not in promised:
        form = MERGES if MERGES in promised else "plain text"
    if not isinstance(form, VocabularyFormat) or (promised and form not in promised):
        seen = form.title if isinstance(form, VocabularyFormat) else form
        named = f"is named like {promised[0].title}, but " if promised else ""
        remedy = "Rename it, or give the file that you meant." if seen is not form else _GIVE
        raise UserError(f"{path} {named}seems to be {seen}.\n{remedy}")
    if form.extra:
        require_extra(form.extra, f"{path} is {form.title}, and reading one")
    try:
        converted: Converted = resolve_name(f"{__package__}.{form.reader}")(path)
        converted.spec.backend()
    except UserError:
        raise
    except Exception as error:  # tokenizers raises the bare Exception
        cause = f"it lacks {error}" if type(error) is KeyError else first_line(error)
        if type(error) is ValueError:
            raise UserError(
                f"{path} is {form.title} that can't be converted: {printable(cause)}.\n"
                "Give the tokenizer.json of its model, if there is one."
            ) from error
        if isinstance(error, UnicodeDecodeError):
            cause = "its text is not UTF-8"
        elif not isinstance(error, Damaged | KeyError):
            cause = cause.partition(" at line")[0]
        raise UserError(
            f"{path} seems to be {form.title} that is cut short or damaged: {printable(cause)}.\n"
            "Download or save it again."
        ) from error
    return converted


def _promised(path: Path) -> list[VocabularyFormat]:
    return [form for form in FORMATS if any(map(Path(path.name.lower()).match, form.names))]


def _contents(path: Path) -> VocabularyFormat | str | None:
    """The file's format, or in words what else it is. None for what may be a `tokenizer.json`."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Check its owner.") from error
    if _JSON.match(head):
        return None if path.name == "tokenizer.json" else _kind_of_json(path)
    for start, found in _STARTS.items():
        if re.match(start, head):
            return found
    if path.suffix == ".json" and not _promised(path):
        return None
    if b"\0" in head:
        return "binary data of no known format"
    return WORDPIECE if _promised(path) or not re.search(rb"\S[ \t]\S", head) else "plain text"


def _kind_of_json(path: Path) -> VocabularyFormat | str | None:
    data = path.read_bytes()
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError):
        foreign = _promised(path) or _TEKKEN_START.match(data)
        return "JSON that is cut short or damaged" if foreign else None
    if isinstance(stored.get("model"), dict):
        return None
    if isinstance(stored.get("config"), dict) and "vocab" in stored:
        return TEKKEN
    if stored and all(type(index) is int and 0 <= index <= 2**24 for index in stored.values()):
        return BPE
    return "JSON that holds no vocabulary"
