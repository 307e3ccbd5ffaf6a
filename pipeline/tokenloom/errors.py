"""The errors that a user sees as a message instead of a traceback."""

import glob
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy."""


class PassingError(UserError):
    """A fault outside the user's input, such as a dropped connection, that a retry may cure."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(wrong.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[near[0]]}?"
    listed = list(by_lowercase.values())
    return f"Choose from: {', '.join(listed[:20])}{', …' if len(listed) > 20 else ''}."


def suggest_path(missing: Path) -> str:
    """A sentence that offers a neighbour with a similar name, or nothing."""
    siblings = glob.glob("*", root_dir=missing.parent)  # noqa: PTH207
    near = get_close_matches(missing.name, siblings, n=1)
    return f"Did you mean {missing.with_name(near[0])}?" if near else ""


def how_to_install(extra: str) -> str:
    return f"run pip install '.[{extra}]' in tokenloom's folder"
