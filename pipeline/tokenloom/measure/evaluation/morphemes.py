"""How often a tokenizer cuts words where a gold file has their morphemes meet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tokenizers import Encoding

from tokenloom.errors import UserError, shortened
from tokenloom.measure.evaluation.records import MorphemeFigures, ratio
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer
from tokenloom.runtime.user_files import read_user_text

_FORM = "Write a word, a tab, and its morphemes with spaces between them."
# After another word, because some tokenizers put a space of their own before a text.
_OPENING = "a "
# As R and spreadsheets write cells. A gold file that isn't quoted may have a lone " in a word.
_QUOTED = re.compile(r'"(.+)"\t"(.*)"')


@dataclass(frozen=True)
class GoldWords:
    file: str
    cuts: Mapping[str, frozenset[int]]
    """For each word, the numbers of characters after which a morpheme ends and another begins."""
    skipped: int
    """Lines whose morphemes don't spell their word, as `try @@ed` for `tried`."""


def read_gold_words(file: str) -> GoldWords:
    cuts: dict[str, frozenset[int]] = {}
    skipped = 0
    for number, line in enumerate(read_user_text(file, "morphemes").split("\n"), 1):
        if not line.strip():
            continue
        word, stated, *_ = (*map(str.strip, line.split("\t")), "")
        if quoted := _QUOTED.fullmatch(f"{word}\t{stated}"):
            word, stated = (cell.replace('""', '"') for cell in quoted.groups())
        if not stated:
            shown = shortened(line.strip(), 40)
            raise UserError(f"{file}:{number} has no morphemes after a tab: {shown}\n{_FORM}")
        morphemes = [each.removeprefix("@@") for each in stated.split()]
        if "".join(morphemes) == word:
            cuts.setdefault(word, frozenset(accumulate(map(len, morphemes))) - {0, len(word)})
        else:
            skipped += 1
    if not any(cuts.values()):
        raise UserError(f"morphemes={file} has no word that several morphemes spell. {_FORM}")
    return GoldWords(file, cuts, skipped)


def alignment(tokenizer: EvaluatedTokenizer, golds: Sequence[GoldWords]) -> list[MorphemeFigures]:
    """The tokenizer's figures for each file."""
    rows: list[MorphemeFigures] = []
    for gold in golds:
        encodings = tokenizer.encode([_OPENING + word for word in gold.cuts], offsets=True)
        made = right = 0
        for wanted, encoding in zip(gold.cuts.values(), encodings, strict=True):
            cuts = list(_cuts(tokenizer, encoding))
            made, right = made + len(cuts), right + len(wanted.intersection(cuts))
        stated = sum(map(len, gold.cuts.values()))
        rows.append(
            {
                "tokenizer": tokenizer.name,
                "file": gold.file,
                "words": len(gold.cuts),
                "skipped": gold.skipped,
                "precision": ratio(right, made),
                "recall": right / stated,
                "f1": 2 * right / (made + stated),
            }
        )
    return rows


def _cuts(tokenizer: EvaluatedTokenizer, encoding: Encoding) -> Iterator[int | None]:
    """Each place where the word is cut. None for one inside a character."""
    spans = [
        (start - len(_OPENING), end - len(_OPENING))
        for index, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
        if end > len(_OPENING) and tokenizer.tokens[index].data != b" "
    ]
    return (start if start >= end else None for (_, end), (start, _) in pairwise(spans))
