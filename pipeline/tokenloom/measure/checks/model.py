"""Checks of a model's configs and embeddings against its tokenizer."""

from collections.abc import Iterator, Mapping

from tokenloom.errors import plural
from tokenloom.measure.checks.chat import end_of_turn
from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.tokenizer import CheckedTokenizer
from tokenloom.pretrained.config import stated_ids, stated_rows

# Rows are padded to a multiple of 64 to 1,024 for each of up to a few devices.
_USUAL_PADDING = 4096


def embedding_size(checked: CheckedTokenizer, stored: Mapping[str, int]) -> Iterator[Finding]:
    """Compare the ids with the model's rows. `stored` has those of each embedding, if read."""
    stated = stated_rows(checked.side_files.get("config.json", {}))
    sizes = {"vocab_size in config.json": stated} if stated is not None else {}
    if sizes and stored and stated not in stored.values():
        name, rows = next(iter(stored.items()))
        yield Finding(
            "embedding-shape",
            "error",
            "config.json and the weights disagree, so the model doesn't load.",
            f"vocab_size is {stated:,}, and {name} has {rows:,} rows",
            "Set vocab_size to the number of rows.",
        )
    # An output head may be short on purpose: some tokens are only ever read.
    if not (sizes := dict([max(stored.items(), key=lambda row: row[1])]) if stored else sizes):
        return
    ((source, rows),), needed = sizes.items(), max(checked.labels.tokens, default=-1) + 1
    example = f"{source} gives {rows:,} rows for {needed:,} ids"
    if beyond := [index for index in checked.labels.tokens if index >= rows]:
        yield Finding(
            "embedding-too-small",
            "error",
            f"The model has no row for {plural(len(beyond), 'token')}, and fails on meeting one.",
            f"{example}, so none for {checked.labels.some(beyond, 3)}",
            "Use the model's own tokenizer, or add tokens with tokenloom extend, which adds rows.",
            tokens=checked.labels.records(beyond),
        )
    elif spare := rows - needed:
        usual = spare <= min(_USUAL_PADDING, max(needed // 4, 128))
        yield Finding(
            "embedding-padded",
            "note" if usual else "warning",
            f"The model has {plural(spare, 'row')} without a token, "
            + ("as padding for speed." if usual else "more than padding explains."),
            example,
            "Don't resize it to len(tokenizer), which would shrink it."
            if usual
            else "Make sure that this is the model's own tokenizer.",
        )


def stop_ids(checked: CheckedTokenizer) -> Iterator[Finding]:
    stated = _stated(checked, "eos_token_id")
    if not stated:
        return
    (file, stops), labels = stated[0], checked.labels
    turn, eos = end_of_turn(checked), checked.role_id("eos_token")
    stopping = f"{file} stops at {labels.some(stops)}"
    remedy = "List both the end of a turn and of a document in eos_token_id of {}."
    if unknown := [index for index in stops if index not in labels.tokens]:
        message = f"The model stops at the id {unknown[0]}, which has no token."
        yield Finding("stop-ids", "error", message, stopping, remedy.format(file), "no token")
    for subject, index, end in (("turn", turn, "a reply ends with"), ("eos", eos, "eos_token is")):
        if index is not None and index not in stops:
            runs_on = turn not in stops
            yield Finding(
                "stop-ids",
                "error" if runs_on else "warning",
                f"Generation won't stop {'after a reply' if index == turn else 'at eos_token'}."
                if runs_on
                else "Generation stops after a reply, but not at eos_token.",
                f"{end} {labels.one(index)}, but {stopping}",
                remedy.format(file),
                subject,
            )
            return


def other_special_ids(checked: CheckedTokenizer) -> Iterator[Finding]:
    for role in ("bos_token", "pad_token"):
        if (index := checked.role_id(role)) is None:
            continue
        # Many a model pads what it generates with its stop token, and that harms nothing.
        allowed = {index, checked.role_id("eos_token")}
        for file, ids in _stated(checked, f"{role}_id"):
            if allowed.isdisjoint(ids):
                yield Finding(
                    "model-special-ids",
                    "warning",
                    f"The model and the tokenizer disagree on {role}.",
                    f"it is {checked.labels.one(index)}, but {file} has {checked.labels.some(ids)}",
                    f"Set {role}_id to {index} there.",
                    role,
                )
                break


def _stated(checked: CheckedTokenizer, key: str) -> list[tuple[str, list[int]]]:
    """Each file that states ids under this key, with them. Generation obeys the first."""
    found = []
    for file in ("generation_config.json", "config.json"):
        if ids := stated_ids(checked.side_files.get(file, {}), key):
            found.append((file, ids))
    return found
