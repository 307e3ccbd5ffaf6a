"""Write the files that `AutoTokenizer` reads, in a form that transformers 4.57 and 5 both load."""

import re
from collections.abc import Mapping
from pathlib import Path

from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.loading import STANDARD_ROLES
from tokenloom.tokenizer.spec import TokenizerSpec


def write_files(
    folder: Path, spec: TokenizerSpec, settings: Mapping[str, object], templates: Mapping[str, str]
) -> None:
    """Write them ourselves: what `save_pretrained` of transformers 5 writes, 4.57 can't load."""
    (folder / "tokenizer.json").write_bytes(spec.file_text().encode())
    write_json(folder / "tokenizer_config.json", settings)
    for name, template in templates.items():
        if name == "default":
            (folder / "chat_template.jinja").write_bytes(template.encode())
        elif re.fullmatch(r"[\w-]+", name):
            (folder / "additional_chat_templates").mkdir(exist_ok=True)
            (folder / f"additional_chat_templates/{name}.jinja").write_bytes(template.encode())


def tokenizer_config(
    spec: TokenizerSpec, roles: Mapping[str, str], settings: Mapping[str, object]
) -> dict[str, object]:
    """The contents of `tokenizer_config.json`, with further `settings`."""
    standard = {f"{role}_token" for role in STANDARD_ROLES}
    unnamed = [t.text for t in spec.added_tokens if t.special and t.text not in roles.values()]
    entries = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{role: token for role, token in roles.items() if role in standard},
        "additional_special_tokens": unnamed,
        # Only as a mapping do both versions read this key.
        "extra_special_tokens": {k: v for k, v in roles.items() if k not in standard},
        # Without it, 4.57 takes the prefix space out of the pre-tokenizer.
        "add_prefix_space": (spec.to_json()["pre_tokenizer"] or {}).get("add_prefix_space"),
        **settings,
    }
    cleans = bool(settings.get("clean_up_tokenization_spaces"))
    return {k: v for k, v in entries.items() if v} | {"clean_up_tokenization_spaces": cleans}
