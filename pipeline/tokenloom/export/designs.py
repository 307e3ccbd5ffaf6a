"""Hold a design against its `runtimes` before training, and find the nearest one that fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from tokenloom.config.convert import convert
from tokenloom.config.files import read_config
from tokenloom.config.groups import choice_file
from tokenloom.errors import UserError
from tokenloom.export.runtimes import CantRun, require_runtimes
from tokenloom.folder.assembly import assemble
from tokenloom.folder.design import Design, plan_design
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.steps import pretokens, word_splitter
from tokenloom.trainers.method import Vocabulary

Changes = Mapping[str, str | bool]

# Any corpus has such text, so a vocabulary has tokens for the neighbours in it.
_SAMPLE = "It's a cat, (or 12).\n    the end"
_UNSPLIT: Changes = {
    "normalizer": "none",
    "pre_tokenizer": "metaspace",
    "pre_tokenizer.training_only": True,
    "model.alphabet": "chars",
    "model.round_scores": True,
}
_ON_BYTES: Changes = {
    "normalizer": "none",
    "pre_tokenizer": "qwen35",
    "pre_tokenizer.add_prefix_space": False,
    "model.alphabet": "bytes",
}
_AS_BERT: Changes = {"normalizer": "uncased", "pre_tokenizer": "bert"}
_SAME_METHOD: tuple[Changes, ...] = (
    {**_UNSPLIT, "model.byte_fallback": True},
    {**_UNSPLIT, "model.byte_fallback": False},
    _ON_BYTES,
    {**_AS_BERT, "specials.cls": "[CLS]", "specials.sep": "[SEP]"},
)
_AS_BPE: tuple[Changes, ...] = tuple(
    {"model": "bpe", **each} for each in (_ON_BYTES, _SAME_METHOD[0])
)


def check_design(design: Design) -> None:
    if not design.config.runtimes:
        return
    try:
        _require(design)
    except CantRun as error:
        changes = _nearest(design)
        keys = " ".join(
            f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in changes.items()
        )
        remedy = f"The nearest design that they all run adds: {keys}"
        if not changes:
            remedy = "No design runs in all of these. Leave one of them out."
        raise CantRun(error.runtime, error.reason, remedy) from error


def run_trained(design: Design, vocabulary: Vocabulary) -> list[str]:
    """Try the finished vocabulary in the runtimes, and give notes on their exceptions."""
    names = design.config.runtimes
    return require_runtimes(names, _as_loaded(design, vocabulary), run=True) if names else []


def _require(design: Design) -> None:
    require_runtimes(design.config.runtimes, _as_loaded(design, _stand_in(design)))


def _as_loaded(design: Design, vocabulary: Vocabulary) -> LoadedTokenizer:
    spec = assemble(design, vocabulary)
    return LoadedTokenizer(spec, spec.model.size, design.specials.roles, {}, None, (), "right")


def _stand_in(design: Design) -> Vocabulary:
    """The alphabet, and every pair of neighbours within the sample's pre-tokens."""
    layout, method = design.layout, design.method
    counted = pretokens(design.pipeline.splitter(), _SAMPLE)
    spelling = word_splitter([], layout.splits)
    if design.pipeline.split_name == "base":  # its steps have spelt the words already
        spelling = word_splitter([], [])
    words = [word for each in counted for word in pretokens(spelling, each)]
    alphabet = [*(CHAR_OF_BYTE.values() if layout.on_bytes else ()), *"".join(words)]
    pairs = [] if method.baseline else [*dict.fromkeys(p for w in words for p in pairwise(w))]
    every = dict.fromkeys([*layout.fallback_tokens, *alphabet, *map("".join, pairs)])
    tokens = [token for token in every if token not in design.specials.texts]
    faint = method.faint_scores and not getattr(design.config.model, "round_scores", False)
    if _reclaims_steps(design):
        return Vocabulary([*tokens, "xyz"], pairs, whole_words=True)
    return Vocabulary(tokens, pairs, dict.fromkeys(tokens, -1.000001 if faint else -1.0))


def _reclaims_steps(design: Design) -> bool:
    return getattr(design.config.model, "reclaim_steps", False)


def _nearest(design: Design) -> Changes:
    """The fewest keys with which it passes, keeping its method if any design does."""
    plain: Changes = {"model.reclaim_steps": False} if _reclaims_steps(design) else {}
    for candidates in (tuple({**plain, **each} for each in _SAME_METHOD), _AS_BPE):
        if found := list(_passing(design, candidates)):
            return min(found, key=len)
    return {}


def _passing(design: Design, candidates: tuple[Changes, ...]) -> Iterator[Changes]:
    for changes in candidates:
        if _passes(design, changes):
            for name in list(changes):
                fewer = {key: value for key, value in changes.items() if key != name}
                changes = fewer if _passes(design, fewer) else changes
            yield changes


def _passes(design: Design, changes: Changes) -> bool:
    config = design.config
    for name, value in changes.items():
        group, _, key = name.partition(".")
        section = getattr(config, group)
        if key:
            section = replace(section, **{key: value})
        else:  # choosing a group discards the keys under it
            section = convert(read_config(choice_file(group, value)), type(section))
        config = replace(config, **{group: section})
    try:
        _require(plan_design(replace(config, vocab_size="auto"), design.base, design.pipeline))
    except UserError:
        return False
    return True
