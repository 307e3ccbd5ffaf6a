"""The numbering in the files, against the one that loading gives. The library mends it silently."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.labels import listing, quote, so_many
from tokenloom.measure.checks.opening import Opened
from tokenloom.tokenizer.steps import unchain


def colliding_ids(opened: Opened) -> Iterator[Finding]:
    added = [(token["content"], token["id"]) for token in opened.written.get("added_tokens", ())]
    examples: dict[int, list[str]] = {}
    for numbering in ([*opened.entries, *added], opened.own.get_vocab().items()):
        owners = defaultdict(set)
        for text, index in numbering:
            owners[index].add(text)
        examples |= {index: sorted(texts) for index, texts in owners.items() if len(texts) > 1}
    shared = [f"{i} is {' and '.join(map(quote, examples[i]))}" for i in sorted(examples)]
    if shared:
        yield Finding(
            "colliding-ids",
            "error",
            f"Several tokens share an id, in {so_many(len(shared), 'case')}.",
            listing(shared, 3),
            "Give each token an id of its own, and list added tokens in model.vocab too.",
        )


def moved_ids(opened: Opened) -> Iterator[Finding]:
    for file, declared in _declared_ids(opened).items():
        loaded = opened.own if file == "tokenizer.json" or opened.auto is None else opened.auto
        actual = loaded.get_vocab() if declared else {}
        moved = [
            f"{quote(text)} is written as {index} and loads as {actual[text]}"
            for text, index in declared
            if actual.get(text, index) != index
        ]
        if moved:
            yield Finding(
                "moved-ids",
                "error",
                f"Loading renumbers {so_many(len(moved), 'added token')} of {file}.",
                listing(moved, 2),
                "List each added token in model.vocab at its id, with the same name in every file.",
                file,
            )


def _declared_ids(opened: Opened) -> dict[str, list[tuple[str, int]]]:
    added = opened.written.get("added_tokens", ())
    declared = {"tokenizer.json": [(token["content"], token["id"]) for token in added]}
    with suppress(AttributeError, LookupError, TypeError, ValueError):  # absent, or unloadable
        decoder = opened.side_files["tokenizer_config.json"]["added_tokens_decoder"]
        declared["tokenizer_config.json"] = [(t["content"], int(i)) for i, t in decoder.items()]
    declared["added_tokens.json"] = list(opened.side_files.get("added_tokens.json", {}).items())
    return declared


def duplicate_tokens(opened: Opened) -> Iterator[Finding]:
    places = defaultdict(set)
    for text, index in opened.entries:
        places[text].add(index)
    if twice := [(text, sorted(ids)) for text, ids in places.items() if len(ids) > 1]:
        yield Finding(
            "duplicate-tokens",
            "warning",
            f"The vocabulary lists {so_many(len(twice), 'token')} twice, and only one id is used.",
            listing([f"{quote(text)} at {' and '.join(map(str, ids))}" for text, ids in twice], 3),
            "Give the spare id another token, or remove it before a model is trained.",
        )


def id_gaps(opened: Opened) -> Iterator[Finding]:
    tokens = opened.labels.tokens
    highest = max(tokens, default=-1)
    if gaps := highest + 1 - len(tokens):
        first = next(index for index in range(highest) if index not in tokens)
        yield Finding(
            "id-gaps",
            "warning",
            f"{so_many(gaps, 'id')} without a token, so len(tokenizer) rows are too few.",
            f"nothing has the id {first}, and the highest is {highest}",
            f"Give a model at least {highest + 1:,} rows, or fill the gaps with reserved tokens.",
        )


def post_processor_ids(opened: Opened) -> Iterator[Finding]:
    stale = []
    for text, index in dict(_written_by(opened.spec["post_processor"])).items():
        if (actual := opened.own.token_to_id(text)) != index:
            there = "is not in the vocabulary" if actual is None else f"is {actual}"
            stale.append(f"{quote(text)} {there}, but encode writes {opened.labels.one(index)}")
    if stale:
        yield Finding(
            "post-processor-ids",
            "error",
            "The post-processor puts other ids around a text than those of the tokens it names.",
            listing(stale, 2),
            "Correct the ids under post_processor in tokenizer.json.",
        )


def _written_by(processor: Any) -> Iterator[tuple[str, int]]:
    for step in unchain(processor, "processors"):
        yield from ((step[key][0], step[key][1]) for key in ("cls", "sep") if key in step)
        special: Mapping[str, Any] = step.get("special_tokens", {})
        for entry in special.values():
            yield from zip(entry["tokens"], entry["ids"], strict=False)
