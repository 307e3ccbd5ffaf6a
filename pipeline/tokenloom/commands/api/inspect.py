"""`inspect` as a Python function."""

import json
from collections.abc import Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from tokenloom.commands.api.calling import Location, Result, Section, call


class InspectKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom inspect --help` gives their meanings."""

    tokenizers: Any
    messages: Sequence[Section] | Section | Location | None
    add_special_tokens: bool


class InspectResult(Result):
    """Shows the tokens when it is printed, or in a notebook."""

    @property
    def ids(self) -> dict[str, list[int]]:
        """Each tokenizer's ids, by its name."""
        return {each.name: each.ids for each in self._outcome.inspections}


def inspect(
    text: str | None = None, *, config: Location | None = None, **keys: Unpack[InspectKeys]
) -> InspectResult:
    """Cut a text, or `messages` through the chat template, with each of `tokenizers`.

    >>> inspect("Hello world", tokenizers=["openai-community/gpt2"]).ids
    {'openai-community/gpt2': [15496, 995]}
    """
    given: dict[str, Any] = {**keys} if text is None else {**keys, "text": text}
    if not isinstance(messages := keys.get("messages"), str | PathLike | None):
        given["messages"] = json.dumps(messages)
    return InspectResult(call("inspect", None, config, given))
