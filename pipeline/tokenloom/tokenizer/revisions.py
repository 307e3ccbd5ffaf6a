"""The commit of a base on the Hub: the one that was loaded, or the one that a config asks for."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from tokenloom.errors import UserError, causes, first_line

_LOADED_FILES = ("tokenizer_config.json", "tokenizer.json", "config.json")
_USUAL_FILES = (
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "normalizer.json"),
    *("generation_config.json", "preprocessor_config.json", "model.safetensors", "README.md"),
)
_SETTINGS = (
    *(".json", ".txt", ".jinja", ".model", ".spm", ".tiktoken", ".codes"),
    *("README.md", "LICENSE", "NOTICE"),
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
    try:
        commit = _commit(name, revision)
        with suppress(OSError):
            if commit == _commit(name, None):
                return name, commit
        return _snapshot(name, commit, weights=weights), commit
    except Exception as error:  # each HTTP client has its own
        raise UserError(
            f"Can't get {name} at base_revision={revision}: {first_line(error)}\n"
            "Check both and the network, or set base_revision=null for the newest."
        ) from error


def _snapshot(name: str, commit: str, *, weights: bool) -> str:
    from huggingface_hub import list_repo_files

    try:
        names = list_repo_files(name, revision=commit)
    except OSError as error:
        if not _is_not_found(error):
            raise
        names = [*_LOADED_FILES, *_USUAL_FILES]  # a mirror serves old commits, but lists none
    safe = any(each.endswith(".safetensors") for each in names)
    endings = (*_SETTINGS, ".safetensors" if safe else ".bin") if weights else _SETTINGS
    files = {each: _fetch(name, each, commit) for each in names if each.endswith(endings)}
    return str(next(file.parent for each, file in files.items() if file and "/" not in each))


def _commit(name: str, revision: str | None) -> str:
    for each in _LOADED_FILES:
        if file := _fetch(name, each, revision):
            return file.parent.name
    raise FileNotFoundError("no tokenizer was found there")


def _fetch(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except OSError as error:
        if not _is_not_found(error):
            raise
        return None


def _is_not_found(error: OSError) -> bool:
    replies = (getattr(each, "response", None) for each in causes(error))
    return any(reply is not None and reply.status_code == HTTPStatus.NOT_FOUND for reply in replies)
