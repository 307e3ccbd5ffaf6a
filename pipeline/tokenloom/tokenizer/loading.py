"""Load a tokenizer from a folder, a vocabulary file, a Hub id or a Python object."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from tokenloom.errors import UserError, first_line, suggest_path
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import MANIFEST
from tokenloom.tokenizer.classes import TokenizerClass, class_of, settings_of
from tokenloom.tokenizer.formats.converted import Converted
from tokenloom.tokenizer.formats.table import is_foreign, only_vocabulary, read_vocabulary
from tokenloom.tokenizer.formats.token_lists import listed_ids
from tokenloom.tokenizer.probes import SPLIT_PROBES
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

STANDARD_ROLES = ("bos", "eos", "pad", "unk", "mask", "cls", "sep")
_VOCABULARY_FILES = ("tokenizer*", "*vocab*", "*.model", "*.spm", "tekken.json")
_TOKEN_LISTS = ("vocab.txt", "vocab.json")
_FILE_ENDINGS = (".model", ".tiktoken", ".txt", ".gguf")


@dataclass(frozen=True)
class LoadedTokenizer:
    """A loaded tokenizer: its `tokenizer.json`, and what transformers keeps beside that."""

    spec: TokenizerSpec
    """With every added token that loading gives it."""
    size: int
    roles: dict[str, str]
    """From `eos_token`, `image_token` and the like to the token's text."""
    templates: dict[str, str]
    max_length: int | None
    input_names: tuple[str, ...]
    padding_side: str
    settings: Mapping[str, object] = field(default_factory=dict)
    """The further keys of its `tokenizer_config.json` that hold for any class and vocabulary."""
    own_class: TokenizerClass | None = field(default=None, compare=False)
    unlisted: tuple[str, ...] = field(default=(), compare=False)
    """Its special tokens that `all_special_tokens` leaves out."""
    listed: tuple[str, ...] = field(default=(), compare=False)
    """Those that it lists beside the roles. Whisper's class reads their order."""
    stop_ids: tuple[int, ...] = field(default=(), compare=False)
    """Where its folder says that generation ends. These are ids of the tokenizer as loaded."""
    loader_differs_on: str | None = field(default=None, compare=False)
    """A text for which `AutoTokenizer` has other ids than `spec`."""


def load_pretrained(source: object) -> LoadedTokenizer:
    return load_each([source])[0]


def load_each(sources: Sequence[object]) -> list[LoadedTokenizer]:
    """Load names or objects. The names share one child process."""
    named = {}
    if names := [source for source in sources if isinstance(source, str)]:
        with Child() as child:
            named = child.call(_load_by_names, names)
    return [named[each] if isinstance(each, str) else _from_object(each) for each in sources]


def _load_by_names(names: Sequence[str]) -> dict[str, LoadedTokenizer]:
    return {name: load_by_name(name) for name in names}


def _from_object(source: object) -> LoadedTokenizer:
    loaded = as_transformers(source)
    return describe(loaded, source if isinstance(source, Tokenizer) else loaded.backend_tokenizer)


def as_transformers(source: object) -> "PreTrainedTokenizerFast":
    """A loaded tokenizer of either library, as one of transformers."""
    from transformers import PreTrainedTokenizerFast

    if isinstance(source, Tokenizer):
        source = PreTrainedTokenizerFast(tokenizer_object=source)
    if not hasattr(source, "backend_tokenizer"):
        raise UserError(
            f"A {type(source).__name__} is not a tokenizer that has a tokenizer.json. "
            "Pass one from AutoTokenizer, or a folder or Hub id."
        )
    return source


def load_by_name(name: str) -> LoadedTokenizer:
    """Load a folder, file or Hub id. This imports `AutoTokenizer`, so it is for a child process."""
    if converted := _converted(name):
        loaded = _as_loaded(converted)
        return replace(describe(loaded, loaded.backend_tokenizer), stop_ids=converted.stop_ids)
    loaded, file = open_by_name(name)
    with _explained(name):
        # A model's own class may rebuild the pipeline, so the file is the one to believe.
        saved = Tokenizer.from_file(file) if file else loaded.backend_tokenizer
        found = describe(loaded, saved)
        found = replace(found, loader_differs_on=_differing_text(loaded.backend_tokenizer, saved))
    if not loaded.name_or_path:  # a lone file
        return found
    return replace(found, stop_ids=_stated_stop_ids(loaded.name_or_path, found.size))


def _differing_text(one: Tokenizer, other: Tokenizer) -> str | None:
    def ids(tokenizer: Tokenizer, text: str) -> list[int]:
        encoding = tokenizer.encode(text, add_special_tokens=False)
        return list(compress(encoding.ids, encoding.attention_mask))  # a file may pad

    with suppress(Exception):  # one that can't encode these is for its command to explain
        return next((text for text in SPLIT_PROBES if ids(one, text) != ids(other, text)), None)
    return None


def folder_of(name: str) -> Path | None:
    """None for a Hub id or a lone file. A file beside its config stands for their folder."""
    path = Path(name).expanduser()
    described = path.name in ("tokenizer.json", "merges.txt", *_TOKEN_LISTS)
    if described and path.with_name("tokenizer_config.json").is_file():
        return path.parent
    return path if path.is_dir() else None


def _converted(name: str) -> Converted | None:
    """The vocabulary file of another runtime, if that is what `name` leads to."""
    folder, path = folder_of(name), Path(name).expanduser()
    file = only_vocabulary(folder) if folder else path
    return read_vocabulary(file) if file and is_foreign(file) else None


def _as_loaded(converted: Converted) -> "PreTrainedTokenizerFast":
    from transformers import PreTrainedTokenizerFast

    templates, spec = dict(converted.templates), converted.spec
    segments = ["token_type_ids"] if "cls_token" in converted.roles else []
    return PreTrainedTokenizerFast(
        tokenizer_object=spec.backend(),
        chat_template=templates["default"] if [*templates] == ["default"] else templates or None,
        model_input_names=["input_ids", *segments, "attention_mask"],
        **converted.roles,
    )


def _stated_stop_ids(location: str, size: int) -> tuple[int, ...]:
    """Those of a model's `generation_config.json`, or else of a folder that tokenloom wrote."""
    from transformers.utils import cached_file

    for name, key in (("generation_config.json", "eos_token_id"), (MANIFEST, "stop_ids")):
        with suppress(OSError, ValueError, LookupError, TypeError):  # absent, or a stranger's
            stated = json.loads(Path(cached_file(location, name)).read_bytes())[key]
            ids = stated if isinstance(stated, list) else [stated]
            if found := tuple(each for each in ids if type(each) is int and 0 <= each < size):
                return found
    return ()


def auto_tokenizer(location: str | Path) -> "PreTrainedTokenizerFast":
    """`AutoTokenizer`, without remote code, and the same whether mistral-common is installed."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(location, trust_remote_code=False, mistral_format=False)


def open_by_name(name: str) -> tuple["PreTrainedTokenizerFast", str | None]:
    """The tokenizer as transformers loads it, and its `tokenizer.json` if it has one."""
    from transformers import PreTrainedTokenizerFast
    from transformers.utils import cached_file

    if converted := _converted(name):
        return _as_loaded(converted), None
    named = Path(name).expanduser()
    path = folder_of(name) or named
    no_id = name.endswith(".json") or (named.suffix in _FILE_ENDINGS and named.parent.is_dir())
    if not path.exists() and (name.startswith((".", "/", "~")) or no_id):
        raise UserError(
            f"There is no tokenizer at {name}. {suggest_path(path) or 'Check the path.'}"
        )
    if path.is_dir() and not any(any(path.glob(pattern)) for pattern in _VOCABULARY_FILES):
        raise UserError(f"{name} holds no vocabulary. Give a folder with a tokenizer.json.")
    with _explained(name):
        if path.is_file():
            return as_transformers(Tokenizer.from_file(str(path))), str(path)
        location = str(path) if path.exists() else name
        file = cached_file(location, "tokenizer.json", _raise_exceptions_for_missing_entries=False)
        bare = file and path.is_dir() and not any(path.glob("*config.json"))
        loaded = (PreTrainedTokenizerFast.from_pretrained if bare else auto_tokenizer)(location)
        if not hasattr(loaded, "backend_tokenizer"):
            raise TypeError(f"{type(loaded).__name__} has no form as a tokenizer.json")
        # From a folder with only a model's config, transformers makes up an empty tokenizer.
        if not file and len(loaded) <= len(loaded.added_tokens_decoder) + 1:
            raise ValueError("it holds no vocabulary that its tokenizer class reads")
        listed = listed_ids(named) if named.name in _TOKEN_LISTS else {}
    if listed and not listed.items() <= loaded.get_vocab().items():
        raise UserError(
            f"{name} has other tokens than the tokenizer of its folder.\n"
            "Name the folder, or move the file out of it to read it alone."
        )
    return loaded, file


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # these libraries raise every kind, the bare Exception included
        path = Path(name).expanduser()
        pieces = [path] if path.suffix == ".model" else sorted(path.glob("*.model"))
        if pieces and not (path / "tokenizer.json").exists():
            raise UserError(
                f"transformers can't load {name}, which has only a SentencePiece model.\n"
                f"Name that file, {pieces[0]}, after pip install sentencepiece protobuf."
            ) from error
        if lacking := _lacking_converters(error):
            raise UserError(
                f"Can't load a tokenizer from {name}: transformers needs {' and '.join(lacking)} "
                f"for it.\nRun pip install {' '.join(lacking)}."
            ) from error
        where = "" if path.exists() else ", which is no folder here, so was taken for a Hub id"
        remedy = "Give a folder, a tokenizer.json or a Hub id that loads without remote code."
        if not path.exists():
            remedy = suggest_path(path) or remedy
        raise UserError(
            f"Can't load a tokenizer from {name}{where}: {first_line(error)}\n{remedy}"
        ) from error


def _lacking_converters(error: BaseException) -> list[str]:
    """The packages to install, if the error comes of converting a vocabulary without them."""
    modules = {"sentencepiece": "sentencepiece", "protobuf": "google.protobuf"}
    if not any(word in str(error).lower() for word in (*modules, "tiktoken")):
        return []
    lacking = []
    for package, module in modules.items():
        with suppress(ImportError, ValueError):
            if find_spec(module):
                continue
        lacking.append(package)
    return lacking


def describe(loaded: "PreTrainedTokenizerFast", backend: Tokenizer) -> LoadedTokenizer:
    """The roles and settings of `loaded`, with the `tokenizer.json` of `backend`."""
    spec = TokenizerSpec.from_backend(backend)
    theirs = map(AddedToken, json.loads(loaded.backend_tokenizer.to_str())["added_tokens"])
    by_text = {token.text: token for token in (*theirs, *spec.added_tokens)}
    templates, named = loaded.chat_template or {}, set(loaded.all_special_tokens)
    return LoadedTokenizer(
        spec=spec.replace(added_tokens=sorted(by_text.values(), key=lambda token: token.id)),
        size=len(loaded),
        roles={k: v for k, v in loaded.special_tokens_map.items() if isinstance(v, str)},
        templates={"default": templates} if isinstance(templates, str) else dict(templates),
        max_length=loaded.model_max_length if loaded.model_max_length < 10**12 else None,
        input_names=tuple(loaded.model_input_names),
        padding_side=loaded.padding_side,
        settings=settings_of(loaded),
        own_class=class_of(loaded),
        unlisted=tuple(text for text, t in by_text.items() if t.special and text not in named),
        listed=tuple(map(str, loaded.extra_special_tokens)),
    )
