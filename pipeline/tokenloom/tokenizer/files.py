"""A tokenizer's files: fetch them from a folder or the Hub, and write them for `AutoTokenizer`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError, first_line
from tokenloom.runtime.manifest import Json, write_json
from tokenloom.tokenizer.classes import PLAIN_CLASS
from tokenloom.tokenizer.formats.table import is_foreign
from tokenloom.tokenizer.loading import STANDARD_ROLES, LoadedTokenizer, folder_of
from tokenloom.tokenizer.spec import TokenizerSpec


@dataclass(frozen=True)
class Files:
    name: str
    """The folder, file or Hub id, as typed."""

    @property
    def folder(self) -> Path | None:
        return folder_of(self.name)

    def fetch(self, filename: str) -> Path | None:
        """Where that file is on this machine, or None if there is no such file."""
        if self.folder:
            return file if (file := self.folder / filename).is_file() else None
        if (lone := Path(self.name).expanduser()).is_file():
            return lone if filename == "tokenizer.json" and not is_foreign(lone) else None
        from transformers.utils import cached_file

        try:
            found = cached_file(self.name, filename, _raise_exceptions_for_missing_entries=False)
        except OSError as error:
            cause = first_line(error)
            raise UserError(
                f"Can't get {filename} from {self.name}: {cause}\nCheck the id and your login."
            ) from error
        return Path(found) if found else None

    def names(self) -> set[str]:
        """The files at its top level, without downloading them. Offline, those in the cache."""
        folder = self.folder
        if not folder:
            if (lone := Path(self.name).expanduser()).is_file():
                return set() if is_foreign(lone) else {"tokenizer.json"}
            from huggingface_hub import list_repo_files

            try:
                return {name for name in list_repo_files(self.name) if "/" not in name}
            except Exception:  # each HTTP client has its own; `fetch` words the ones that matter
                if not (cached := self.fetch("config.json") or self.fetch("tokenizer.json")):
                    return set()
                folder = cached.parent
        return {file.name for file in folder.iterdir() if file.is_file()}

    def read_json(self, filename: str) -> Json | None:
        if not (file := self.fetch(filename)):
            return None
        try:
            return json.loads(file.read_bytes())
        except ValueError as error:
            raise UserError(f"{file} is not valid JSON: {error}. Mend or replace it.") from error


def write_files(
    folder: Path, spec: TokenizerSpec, settings: Mapping[str, object], templates: Mapping[str, str]
) -> None:
    """Write them ourselves: what `save_pretrained` of transformers 5 writes, 4.57 can't load."""
    (folder / "tokenizer.json").write_bytes(spec.file_text().encode())
    write_json(folder / "tokenizer_config.json", settings)
    write_templates(folder, templates)


def write_templates(folder: Path, templates: Mapping[str, str]) -> None:
    for name, template in templates.items():
        if name == "default":
            (folder / "chat_template.jinja").write_bytes(template.encode())
        elif re.fullmatch(r"[\w-]+", name):
            (folder / "additional_chat_templates").mkdir(exist_ok=True)
            (folder / f"additional_chat_templates/{name}.jinja").write_bytes(template.encode())


def tokenizer_config(
    spec: TokenizerSpec,
    roles: Mapping[str, str],
    settings: Mapping[str, object],
    base: LoadedTokenizer | None = None,
) -> dict[str, object]:
    """The contents of `tokenizer_config.json`, with further `settings`.

    The special tokens of a `base` are listed as it listed them, after any new ones.
    """
    standard = {f"{role}_token" for role in STANDARD_ROLES}
    unnamed = [t.text for t in spec.added_tokens if t.special and t.text not in roles.values()]
    if base:
        known, added = {*base.listed, *base.unlisted}, set(spec.added_texts)
        unnamed = [t for t in unnamed if t not in known] + [t for t in base.listed if t in added]
    entries = {
        "tokenizer_class": PLAIN_CLASS,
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
