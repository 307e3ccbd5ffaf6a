"""The files of a folder or a Hub repository. A Hub file is downloaded when it is asked for."""

import json
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError, first_line
from tokenloom.runtime.manifest import Json


@dataclass(frozen=True)
class Files:
    name: str
    """The folder, file or Hub id, as typed."""

    @property
    def folder(self) -> Path | None:
        """None for a Hub id. A `tokenizer.json` with its config stands for their folder."""
        path = Path(self.name).expanduser()
        if path.name == "tokenizer.json" and path.with_name("tokenizer_config.json").is_file():
            return path.parent
        return path if path.is_dir() else None

    def fetch(self, filename: str) -> Path | None:
        """Where that file is on this machine, or None if there is no such file."""
        if self.folder:
            return file if (file := self.folder / filename).is_file() else None
        if (lone := Path(self.name).expanduser()).is_file():
            return lone if filename == "tokenizer.json" else None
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
            if Path(self.name).expanduser().is_file():
                return {"tokenizer.json"}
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
