"""The commit of a base on the Hub: the one that was loaded, or the one that a config asks for."""

from contextlib import suppress
from pathlib import Path

from tokenloom.errors import UserError, first_line

_LOADED_FILES = ("tokenizer_config.json", "tokenizer.json", "config.json")
_SETTINGS = (
    ".json",
    ".txt",
    ".jinja",
    ".model",
    ".spm",
    ".tiktoken",
    ".codes",
    "LICENSE",
    "NOTICE",
)


def is_on_hub(name: str) -> bool:
    return not Path(name).expanduser().exists()


def loaded_commit(name: str) -> str | None:
    """The commit that loading `name` has just read. The cache knows it without a request."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not an id
        for file in _LOADED_FILES:
            if isinstance(cached := try_to_load_from_cache(name, file), str):
                return Path(cached).parent.name
    return None


def at_revision(name: str, revision: str, *, weights: bool) -> tuple[str, str]:
    """What to load for that revision, and its commit.

    That is `name` while the revision is the newest, and otherwise a folder in the cache.
    """
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        commit = _commit(name, revision)
        with suppress(OSError):
            if commit == _commit(name, None):
                return name, commit
        names = list_repo_files(name, revision=commit)
        safe = any(each.endswith(".safetensors") for each in names)
        endings = (*_SETTINGS, ".safetensors" if safe else ".bin") if weights else _SETTINGS
        wanted = [each for each in names if each.endswith(endings)]
        return snapshot_download(name, revision=commit, allow_patterns=wanted), commit
    except Exception as error:  # each HTTP client has its own
        raise UserError(
            f"Can't get {name} at base_revision={revision}: {first_line(error)}\n"
            "Check both and the network, or set base_revision=null for the newest."
        ) from error


def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for file in _LOADED_FILES:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(name, file, revision=revision)).parent.name
    raise FileNotFoundError("no tokenizer was found there")
