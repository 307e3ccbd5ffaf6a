"""The ready-made sets of terms that `word_sets` names."""

from collections.abc import Iterable, Mapping, Sequence

from tokenloom.errors import UserError
from tokenloom.protocol.chat_check import own_words
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens, word_splitter
from tokenloom.trainers.terms import plan_terms

_SPACES = {
    "line_ends": ["\n", "\n\n", "\r\n", "\r\n\r\n"],
    # Most splits give an indent's last space to the word after it, so every width occurs.
    "indentation": [*(" " * n for n in range(2, 33)), *("\t" * n for n in range(1, 9))],
}


def terms_of_sets(
    names: Sequence[str], spec: TokenizerSpec, templates: Iterable[str], roles: Mapping[str, str]
) -> tuple[str, ...]:
    """The terms of these sets that the text pipeline of `spec` keeps whole."""
    terms: list[str] = []
    for name in names:
        if name == "chat":
            added = spec.added_texts
            wanted = [word for each in templates for word in own_words(each, roles, added)]
            why = "there is no chat template, or it writes no words"
        else:
            wanted = [each for each in _SPACES[name] if not taken_for_a_space(spec, each)]
            why = "the text pipeline doesn't keep such white space"
        if not (whole := plan_terms(spec, wanted).forms.values()):
            raise UserError(f"word_sets has {name}, but {why}. Leave it out.")
        terms += whole
    return tuple(dict.fromkeys(terms))


def taken_for_a_space(spec: TokenizerSpec, space: str) -> bool:
    """Whether this white space never gets to the model: T5 makes a line end a space."""
    splitter = word_splitter(spec.normalizers, spec.splits)
    return space != " " and pretokens(splitter, f"a{space}b") == pretokens(splitter, "a b")
