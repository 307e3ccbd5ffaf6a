"""Read a folder whose files state all that encoding needs. It spares the import of transformers."""

import json
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

from tokenloom.runtime.manifest import MANIFEST, Json, is_ours
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.spec import TokenizerSpec

_TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens", "added_tokens_decoder")
# What these hold is left to transformers.
_OTHER_FILES = (
    *("special_tokens_map.json", "added_tokens.json", "generation_config.json"),
    *("additional_chat_templates", "chat_template.json"),
)


def read_stated(name: str) -> LoadedTokenizer | None:
    """Its tokens, roles, template and stop ids, but not its class or settings.

    None where only transformers can tell them, or can say what is wrong with the files.
    """
    folder = Path(name).expanduser()
    with suppress(Exception):  # `tokenizers` raises the bare Exception
        if not any((folder / file).exists() for file in _OTHER_FILES):
            return _read(folder, json.loads((folder / "tokenizer_config.json").read_bytes()))
    return None


def _read(folder: Path, config: Json) -> LoadedTokenizer | None:
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    spec = TokenizerSpec.from_backend(backend)
    roles = {key: text for key, text in config.items() if key.endswith("_token") and text}
    roles = {key: text for key, text in roles.items() if not isinstance(text, bool)}
    named = list(roles.values())
    for tokens in filter(None, map(config.get, _TOKEN_LISTS)):
        named += tokens.values() if isinstance(tokens, dict) else tokens
    special = {token.text for token in spec.added_tokens if token.special}
    if "eos_token" not in roles or "chat_template" in config or not special.issuperset(named):
        return None
    if isinstance(own_roles := config.get("extra_special_tokens"), dict):
        roles |= own_roles
    template = folder / "chat_template.jinja"
    manifest = json.loads((folder / MANIFEST).read_bytes()) if is_ours(folder) else {}
    return LoadedTokenizer(
        spec=spec,
        size=backend.get_vocab_size(),
        roles=roles,
        templates={"default": template.read_text("utf-8")} if template.exists() else {},
        max_length=None,
        input_names=(),
        padding_side="right",
        stop_ids=tuple(manifest.get("stop_ids", ())),
    )
