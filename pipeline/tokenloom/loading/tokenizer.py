"""From a folder, a `tokenizer.json`, a Hub id or a loaded tokenizer to what it is made of."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.errors import UserError
from tokenloom.runtime.child import Child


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
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    if isinstance(source, Tokenizer):
        source = PreTrainedTokenizerFast(tokenizer_object=source)
    if not hasattr(source, "backend_tokenizer"):
        raise UserError(
            f"A {type(source).__name__} is not a tokenizer that has a tokenizer.json. "
            "Pass one from AutoTokenizer, or a folder or Hub id."
        )
    return _describe(source, source.backend_tokenizer)


def load_by_name(name: str) -> Pretrained:
    """This imports `AutoTokenizer`, so it is for a child process."""
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer, PreTrainedTokenizerFast
    from transformers.utils import cached_file

    path = Path(name).expanduser()
    if path.name == "tokenizer.json" and path.with_name("tokenizer_config.json").is_file():
        path = path.parent
    if not path.exists() and (name.startswith((".", "/", "~")) or name.endswith(".json")):
        raise UserError(f"There is no tokenizer at {name}. Check the path.")
    try:
        if path.is_file():
            own = Tokenizer.from_file(str(path))
            return _describe(PreTrainedTokenizerFast(tokenizer_object=own), own)
        location = str(path) if path.exists() else name
        file = cached_file(location, "tokenizer.json", _raise_exceptions_for_missing_entries=False)
        bare = file and path.is_dir() and not any(path.glob("*config.json"))
        loader = PreTrainedTokenizerFast if bare else AutoTokenizer
        loaded = loader.from_pretrained(location, trust_remote_code=False)
        # A model's own class may rebuild the pipeline, so the file is the one to believe.
        described = _describe(
            loaded, Tokenizer.from_file(file) if file else loaded.backend_tokenizer
        )
    except Exception as error:  # these libraries raise every kind, the bare Exception included
        cause = (str(error).strip() or repr(error)).splitlines()[0][:300]
        raise UserError(
            f"Can't load a tokenizer from {name}: {cause}\n"
            "Give a folder, a tokenizer.json or a Hub id that loads without remote code."
        ) from error
    # From a folder with only a model's config, transformers makes up an empty tokenizer.
    if not file and described.size <= len(described.spec["added_tokens"]) + 1:
        raise UserError(f"{name} holds no vocabulary. Give a folder with a tokenizer.json.")
    return described


def _describe(loaded: Any, backend: Any) -> Pretrained:
    spec = json.loads(backend.to_str())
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
