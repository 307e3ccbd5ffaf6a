"""Mistakes in the keys of `publish` that show without asking the Hub."""

import re
from typing import Any

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.folder.card_metadata import is_language
from tokenloom.folder.public import is_hub_id

_NOT_IN_A_REF = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[/-]|[/.]$|^(@|HEAD)$"
)


def check_destination(config: PublishConfig) -> None:
    try:
        validate_repo_id(config.repo)
        valid = is_hub_id(config.repo)
    except HFValidationError:
        valid = False
    if not valid:
        raise UserError(
            f"repo={config.repo} is not a repository's name. Write user/name in letters, digits, "
            "_ and single - or . between them, with at most 96 in the name."
        )
    for key, name in (("revision", config.revision), ("tag", config.tag)):
        if name and (_NOT_IN_A_REF.search(name) or (key == "tag" and name.startswith("refs/"))):
            raise UserError(f"{key}={name} is not a name that git allows. Use one such as v1.0.")


def stated_metadata(config: PublishConfig) -> dict[str, Any]:
    """The Hub has the list of licences, and refuses any other before the commit."""
    licence = config.license and config.license.lower()
    if licence and not re.fullmatch(r"[a-z0-9][a-z0-9.+_-]*", licence):
        raise UserError(
            f"license={config.license} is not one of the Hub's names for a licence. "
            "Write it as mit, apache-2.0, cc-by-4.0 or other."
        )
    for language in config.languages:
        if not is_language(language):
            raise UserError(
                f"languages has {language}, which is not an ISO 639 code. Write each in two or "
                "three small letters, as en or yue, or as code or multilingual."
            )
    stated = {"license": licence, "language": list(dict.fromkeys(config.languages))}
    return {key: value for key, value in stated.items() if value}
