"""What the runtimes all ask of a BPE and of added tokens, for them to give its ids."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tokenloom.errors import listed
from tokenloom.export.differences import NOT_NFC, Difference, containing, matching
from tokenloom.export.format import TRAIN_THE_DEFAULT, Refusal, quoted
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, IN_UTF8, to_chars
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.ranked import last_parts
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import Step


@dataclass(frozen=True)
class Derivations:
    ranks: dict[str, int]
    """For each token that merges build, the rank of the last of them."""
    unmerged: list[str]
    """Tokens whose text stays in two parts."""
    scattered: list[str]
    """Tokens whose text stays in three or more."""

    @property
    def unreachable(self) -> list[str]:
        return self.unmerged + self.scattered


def require_plain_bpe(model: Model, runtime: str) -> None:
    if model.kind != "BPE":
        raise Refusal(
            f"{runtime} has no {model.kind} model that cuts text as this one does.",
            TRAIN_THE_DEFAULT,
        )
    if len(set(model.vocabulary.values())) < model.size:
        raise Refusal(f"Tokens share an id, and in {runtime} none can.", "Give each its own.")
    if model.dropout:
        raise Refusal(f"{runtime} has no BPE dropout.", "Export the tokenizer without dropout.")
    if model.prefix or model.suffix:
        raise Refusal(f"{runtime}'s BPE can't mark a token's place in its word.", TRAIN_THE_DEFAULT)


def derive(spellings: Iterable[str], model: Model) -> Derivations:
    """Find how BPE makes each token from its own text. `tokenizer/ranked.py` says why."""
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    found = Derivations({}, [], [])
    for spelling in spellings:
        match last_parts(spelling, ranks.get):
            case [left, right] if (left, right) in ranks:
                found.ranks[spelling] = ranks[left, right]
            case [_, _]:
                found.unmerged.append(spelling)
            case [_, _, *_]:
                found.scattered.append(spelling)
    return found


def refuse_normalizer(step: Step, runtime: str) -> Refusal:
    return Refusal(
        f"{runtime} can't apply this tokenizer's {step.kind} normalizer.",
        "Train with normalizer=none.",
    )


def splits_of(spec: TokenizerSpec, runtime: str) -> tuple[tuple[Step, ...], list[Difference]]:
    """The steps that cut the text, which must be all that happens before bytes are mapped.

    NFC may come before them, since nearly all text is in that form already.
    """
    pipeline = pipeline_of(spec)
    if strange := [step for step in pipeline.normalizers if step.kind != "NFC"]:
        raise refuse_normalizer(strange[0], runtime)
    if any(step.add_prefix_space for step in pipeline.splits):
        raise Refusal(
            f"{runtime} can't put a space before the text, as add_prefix_space does.",
            "Train with a pre_tokenizer such as gpt2.",
        )
    if pipeline.unmapped_splits is None:
        raise Refusal(f"{runtime} can't split text after mapping its bytes.", TRAIN_THE_DEFAULT)
    _require_one_meaning(spec, runtime)
    return pipeline.unmapped_splits, [NOT_NFC] if pipeline.normalizers else []


def require_no_nul(spec: TokenizerSpec, runtime: str) -> None:
    if text := next((t.spelling for t in spec.tokens.values() if "\0" in t.spelling), None):
        raise Refusal(
            f"{runtime} would cut the token {quoted(text)} short at its NUL.",
            r"Train without it, as with corpus.drop='[\x00]'.",
        )


def missing_bytes(spec: TokenizerSpec) -> list[int]:
    return [byte for byte in IN_UTF8 if CHAR_OF_BYTE[byte] not in spec.model.vocabulary]


def listed_bytes(values: list[int]) -> str:
    return listed([f"0x{byte:02X}" for byte in values], 12, rest=", …")


def _require_one_meaning(spec: TokenizerSpec, runtime: str) -> None:
    """Refuse an added token such as Ġthe, which shares its id with the learned " the"."""
    built = {*CHAR_OF_BYTE.values(), *map("".join, spec.model.merges)}
    for text in spec.added_texts:
        if text in built and to_chars(text.encode()) != text:
            raise Refusal(
                f"The added token {quoted(text)} is also how this vocabulary spells other bytes, "
                f"and in {runtime} an id has one meaning.",
                "Leave that token out, or spell it otherwise.",
            )


def added_differences(
    source: LoadedTokenizer,
    runtime: str,
    added: Sequence[AddedToken],
    *,
    longest_first: bool | None,
) -> list[Difference]:
    """The texts in which the runtime finds other added tokens than `tokenizers` does.

    `tokenizers` takes the leftmost and then the longest: first among those that aren't normalized,
    then among the rest. llama.cpp takes the longest wherever it is (`longest_first`), tiktoken any
    leftmost one (False), and sentencepiece the leftmost and then the longest (None).
    """
    differences, rewrites = [], any(step.kind != "NFC" for step in source.spec.normalizers)
    for token in added:
        flags: list[str] = [f for f in ("lstrip", "rstrip", "single_word") if f in token.flags]
        if "normalized" in token.flags and rewrites:
            flags.append("normalized")
        if flags == ["lstrip"] and token.text == source.roles.get("mask_token"):
            kind = f"white space before {token.text}"
            differences.append(matching(kind, rf"\s{re.escape(token.text)}"))
        elif flags:
            raise Refusal(
                f"The added token {quoted(token.text)} is {flags[0]}, which {runtime} "
                "can't be told.",
                f"Add it without {flags[0]}, if no model depends on that yet.",
            )
    if longest_first is False:
        _require_no_prefixes(added, runtime)
    if overlap := next(_overlaps(added, longest_first=bool(longest_first)), None):
        kind = f"added tokens that overlap, as in {quoted(overlap)}"
        differences.append(containing(kind, [token.text for token in added]))
    return differences


def _require_no_prefixes(added: Sequence[AddedToken], runtime: str) -> None:
    for short, long in pairwise(sorted(token.text for token in added)):
        if long.startswith(short):
            raise Refusal(
                f"The added token {quoted(long)} begins with another, {quoted(short)}, and "
                f"{runtime} may take either.",
                "Train with added tokens of which none begins with another.",
            )


def _overlaps(added: Sequence[AddedToken], *, longest_first: bool) -> Iterator[str]:
    """Texts in which two added tokens compete, and the runtime may choose the other one."""
    late = {token.text: "normalized" in token.flags for token in added}
    beginning = defaultdict(list)
    for text in late:
        for end in range(1, len(text)):
            beginning[text[:end]].append(text)
    early = [text for text in late if not late[text]]
    for first in late:
        if late[first] and any(text in first for text in early):
            yield first
        for start in range(1, len(first)):
            for second in beginning.get(first[start:], ()):
                both = first[:start] + second
                outranks = len(second.encode()) >= len(first.encode())
                jumps_ahead = longest_first and outranks and not both.startswith(second)
                if jumps_ahead or late[first] != late[second]:
                    yield both
