"""Find the ordinary tokens that no text produces."""

import re
from contextlib import suppress
from itertools import product

from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.spec import Token, TokenizerSpec
from tokenloom.tokenizer.steps import pretokens, word_splitter

# A noncharacter that merges with nothing, to stand for the rest of a word.
_REST = "\U0010fffe"
_NEIGHBOURS = ("", "a", " ", "1", ".", "\n", "a ", " a")


def unreachable_ids(spec: TokenizerSpec) -> list[int]:
    """The tokens that the model never produces, whatever word it is given.

    BPE and Unigram cut a stretch between two token boundaries as they cut it alone, so one
    trial for each token settles it. With `ignore_merges`, every entry is reachable as a word.
    """
    model = spec.model
    if model.ignore_merges or model.kind == "WordLevel":
        return []
    tokenize = _knowing_rest(model).backend().model.tokenize

    def produced(index: int, spelling: str) -> bool:
        text, continues, ends = _without_affixes(spelling, model)
        before, after = _REST if continues else "", _REST if model.suffix and not ends else ""
        return any(token.id == index for token in tokenize(before + text + after))

    return [i for i, token in spec.ordinary_tokens.items() if not produced(i, token.spelling)]


def split_apart_ids(spec: TokenizerSpec) -> list[int]:
    """The tokens whose text never gets to the model whole, beside any of a few neighbours.

    An added token is cut out of it, the normalizer rewrites it, or the split cuts it. This is
    evidence and no proof, so nothing should be deleted on its word.
    """
    splitter = word_splitter(spec.normalizers, spec.splits)
    cut_out = {token.text for token in spec.added_tokens if "single_word" not in token.flags}
    holds_added = re.compile("|".join(map(re.escape, cut_out)) or "(?!)").search

    def survives(token: Token) -> bool:
        inner = _without_affixes(token.spelling, spec.model)[0]
        with suppress(UnicodeDecodeError):  # part of a character can't be tried alone
            text = token.data.decode()
            return not holds_added(text) and any(
                inner in piece
                for left, right in product(_NEIGHBOURS, repeat=2)
                for piece in pretokens(splitter, left + text + right)
            )
        return True

    return [index for index, token in spec.ordinary_tokens.items() if not survives(token)]


def _without_affixes(spelling: str, model: Model) -> tuple[str, bool, bool]:
    """The text, whether it continues a word, and whether it ends one."""
    rest = spelling.removeprefix(model.prefix) or spelling
    text = rest.removesuffix(model.suffix) or rest
    return text, rest != spelling, text != rest


def _knowing_rest(model: Model) -> Model:
    """The model with `_REST` in its vocabulary. That is its unk too, so that it never raises."""
    forms = {a + _REST + b for a in ("", model.prefix) for b in ("", model.suffix)}
    free = max((index for _, index in model.entries), default=-1) + 1
    ids = {form: index for index, form in enumerate(forms, free)}
    grown = model.with_tokens(ids, {_REST: min(model.scores, default=0.0)}).without_dropout()
    unknown = {"unk_id": free} if model.kind == "Unigram" else {"unk_token": _REST}
    return Model(grown.to_json() | unknown)
