"""From a folder, a `tokenizer.json`, a Hub id or a loaded tokenizer to what it is made of."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.errors import UserError, suggest_path
from tokenloom.runtime.child import Child

_VOCABULARY_FILES = ("tokenizer*", "*vocab*", "*.model", "*.spm", "tekken.json")


@dataclass(frozen=True)
class Pretrained:
    spec: dict[str, Any]
    """Its `tokenizer.json` in today's spelling, with every added token that loading gives it."""
    size: int
    roles: dict[str, str]
    """From `eos_token`, `image_token` and the like to the token's text."""
    templates: dict[str, str]
    max_length: int | None
    input_names: tuple[str, ...]
    padding_side: str

    def backend(self) -> Any:
        """A `tokenizers.Tokenizer` that neither truncates nor pads, whatever the file says."""
        from tokenizers import Tokenizer

        return Tokenizer.from_str(json.dumps(self.spec | {"truncation": None, "padding": None}))


def load_pretrained(source: Any) -> Pretrained:
    return load_each([source])[0]


def load_each(sources: Sequence[Any]) -> list[Pretrained]:
    """Those given by name share one child process."""
    named = {}
    if names := [source for source in sources if isinstance(source, str)]:
        with Child() as child:
            named = child.call(_load_by_names, names)
    return [named[each] if isinstance(each, str) else _from_object(each) for each in sources]


def _load_by_names(names: Sequence[str]) -> dict[str, Pretrained]:
    return {name: load_by_name(name) for name in names}


def _from_object(source: Any) -> Pretrained:
    return describe(as_transformers(source), getattr(source, "backend_tokenizer", source))


def as_transformers(source: Any) -> Any:
    """A loaded tokenizer of either library, as one of transformers."""
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    if isinstance(source, Tokenizer):
        source = PreTrainedTokenizerFast(tokenizer_object=source)
    if not hasattr(source, "backend_tokenizer"):
        raise UserError(
            f"A {type(source).__name__} is not a tokenizer that has a tokenizer.json. "
            "Pass one from AutoTokenizer, or a folder or Hub id."
        )
    return source


def load_by_name(name: str) -> Pretrained:
    """This imports `AutoTokenizer`, so it is for a child process."""
    from tokenizers import Tokenizer

    loaded, file = open_by_name(name)
    with _explained(name):
        # A model's own class may rebuild the pipeline, so the file is the one to believe.
        return describe(loaded, Tokenizer.from_file(file) if file else loaded.backend_tokenizer)


def open_by_name(name: str) -> tuple[Any, str | None]:
    """The tokenizer as transformers loads it, and its `tokenizer.json` if it has one."""
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer, PreTrainedTokenizerFast
    from transformers.utils import cached_file

    path = Path(name).expanduser()
    if path.name == "tokenizer.json" and path.with_name("tokenizer_config.json").is_file():
        path = path.parent
    if not path.exists() and (name.startswith((".", "/", "~")) or name.endswith(".json")):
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
        loader = PreTrainedTokenizerFast if bare else AutoTokenizer
        loaded = loader.from_pretrained(location, trust_remote_code=False)
        if not hasattr(loaded, "backend_tokenizer"):
            raise TypeError(f"{type(loaded).__name__} has no form as a tokenizer.json")
        # From a folder with only a model's config, transformers makes up an empty tokenizer.
        if not file and len(loaded) <= len(loaded.added_tokens_decoder) + 1:
            raise ValueError("it holds no vocabulary that its tokenizer class reads")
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
                f"{name} has only a SentencePiece model, {pieces[0].name}, which can't be "
                "converted here.\nGive its folder with a tokenizer_config.json that names its "
                "class, after pip install sentencepiece protobuf; or give a tokenizer.json."
            ) from error
        where = "" if path.exists() else ", which is no folder here, so was taken for a Hub id"
        remedy = "Give a folder, a tokenizer.json or a Hub id that loads without remote code."
        if not path.exists():
            remedy = suggest_path(path) or remedy
        raise UserError(
            f"Can't load a tokenizer from {name}{where}: {first_line(error)}\n{remedy}"
        ) from error


def first_line(error: BaseException) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0][:300]


def spec_of(backend: Any) -> dict[str, Any]:
    """Its `tokenizer.json`, with the entries that saving drops because they share an id."""
    spec = json.loads(backend.to_str())
    if len(spec["model"]["vocab"]) != backend.get_vocab_size(with_added_tokens=False):
        spec["model"]["vocab"] = dict(sorted(backend.get_vocab(with_added_tokens=False).items()))
    return spec


def describe(loaded: Any, backend: Any) -> Pretrained:
    spec = spec_of(backend)
    added = json.loads(loaded.backend_tokenizer.to_str())["added_tokens"] + spec["added_tokens"]
    by_text = {token["content"]: token for token in added}
    spec["added_tokens"] = sorted(by_text.values(), key=lambda token: token["id"])
    templates = loaded.chat_template or {}
    return Pretrained(
        spec=spec,
        size=len(loaded),
        roles={k: v for k, v in loaded.special_tokens_map.items() if isinstance(v, str)},
        templates={"default": templates} if isinstance(templates, str) else dict(templates),
        max_length=loaded.model_max_length if loaded.model_max_length < 10**12 else None,
        input_names=tuple(loaded.model_input_names),
        padding_side=loaded.padding_side,
    )
