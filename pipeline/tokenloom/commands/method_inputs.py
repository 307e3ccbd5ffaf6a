"""What some methods need beside the counts: running text, or parallel text and groups."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tokenloom.artifact.design import Design
from tokenloom.config.schema import ModelConfig
from tokenloom.corpus.parallel import read_parallel
from tokenloom.counts.counter import Counting
from tokenloom.counts.holdout import count_documents
from tokenloom.counts.words import Words
from tokenloom.errors import UserError, suggest
from tokenloom.trainers.respell import respell


def check_parity(model: ModelConfig, groups: Collection[str] | None) -> list[str]:
    """`groups` is None while only reading the corpus can tell them. Returns notes."""
    if model.name != "parity_bpe":
        return ["Only parity_bpe uses model.parallel and model.ratios."] * bool(
            model.parallel or model.ratios
        )
    if bool(model.parallel) == bool(model.ratios):
        raise UserError(
            "parity_bpe measures the languages on model.parallel, a folder of LANG.txt files, or "
            "by model.ratios. Give one of them."
        )
    languages = read_parallel(model.parallel, "model.parallel").lines if model.parallel else {}
    if groups is None:
        return []
    if strangers := [name for name in model.ratios if name not in groups]:
        raise UserError(
            f"model.ratios names {strangers[0]}, which is not a group with text. "
            f"{suggest(strangers[0], groups)}"
        )
    named = {*languages, *model.ratios}
    if len(named & set(groups)) < 2:
        raise UserError(
            f"parity_bpe needs two groups named as the languages are ({_listed(named)}), and the "
            f"corpus's groups are named: {_listed(groups)}. Set corpus.group_by or corpus.sources."
        )
    notes = []
    if unmeasured := set(groups) - named:
        notes.append(f"Merges went to {_listed(unmeasured)} by share of the text, not by parity.")
    if untrained := named - set(groups):
        notes.append(f"model.parallel has {_listed(untrained)}, but the corpus has no such group.")
    return notes


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:12]) + ", …" * (len(names) > 12)


def parallel_words(design: Design, groups: Collection[str]) -> dict[str, Words]:
    """The words of each group's translation, line by line."""
    model = design.config.model
    if model.name != "parity_bpe" or not model.parallel:
        return {}
    counting, words = Counting(design.pipeline, tuple(design.specials.texts), native=False), {}
    for language, lines in read_parallel(model.parallel, "model.parallel").lines.items():
        if language in groups:
            documents = pa.table({"text": lines, "copies": np.ones(len(lines), np.int64)})
            table = count_documents(language, documents, counting)
            counted = Words(table["pretoken"].combine_chunks(), table["count"].to_numpy())
            words[language] = respell(counted, design.layout, ())
    return words
