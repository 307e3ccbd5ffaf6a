"""Checks of what the files state against what loading gives: ids, settings and model configs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tokenloom.errors import listed, plural
from tokenloom.measure.checks.chat import end_of_turn
from tokenloom.measure.checks.finding import Finding, quote
from tokenloom.measure.checks.tokenizer import CheckedTokenizer
from tokenloom.pretrained.config import stated_ids, stated_rows
from tokenloom.tokenizer.post_processor import written_tokens
from tokenloom.tokenizer.probes import PLAIN, PROBES

_SAMPLED_TOKENS = 2000
# Rows are padded to a multiple of 64 to 1,024 for each of up to a few devices.
_USUAL_PADDING = 4096


def colliding_ids(checked: CheckedTokenizer) -> Iterator[Finding]:
    written = checked.written
    examples: dict[int, list[str]] = {}
    for numbering in (written.entries + written.added, checked.backend.get_vocab().items()):
        owners = defaultdict(set)
        for text, index in numbering:
            owners[index].add(text)
        examples |= {index: sorted(texts) for index, texts in owners.items() if len(texts) > 1}
    shared = [f"{i} is {' and '.join(map(quote, examples[i]))}" for i in sorted(examples)]
    if shared:
        yield Finding(
            "colliding-ids",
            "error",
            f"Several tokens share an id, in {plural(len(shared), 'case')}.",
            listed(shared, 3),
            "Give each token an id of its own, and list added tokens in model.vocab too.",
        )


def moved_ids(checked: CheckedTokenizer) -> Iterator[Finding]:
    """Added tokens that load with another id than a file states. The library doesn't say so."""
    for file, declared in _declared_ids(checked).items():
        loaded = (
            checked.backend if file == "tokenizer.json" or checked.auto is None else checked.auto
        )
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
                f"Loading renumbers {plural(len(moved), 'added token')} of {file}.",
                listed(moved, 2),
                "List each added token in model.vocab at its id, with the same name in every file.",
                file,
            )


def duplicate_tokens(checked: CheckedTokenizer) -> Iterator[Finding]:
    places = defaultdict(set)
    for text, index in checked.written.entries:
        places[text].add(index)
    if twice := [(text, sorted(ids)) for text, ids in places.items() if len(ids) > 1]:
        yield Finding(
            "duplicate-tokens",
            "warning",
            f"The vocabulary lists {plural(len(twice), 'token')} twice, and only one id is used.",
            listed([f"{quote(text)} at {' and '.join(map(str, ids))}" for text, ids in twice], 3),
            "Give the spare id another token, or remove it before a model is trained.",
        )


def id_gaps(checked: CheckedTokenizer) -> Iterator[Finding]:
    tokens = checked.labels.tokens
    highest = max(tokens, default=-1)
    if gaps := highest + 1 - len(tokens):
        first = next(index for index in range(highest) if index not in tokens)
        yield Finding(
            "id-gaps",
            "warning",
            f"{plural(gaps, 'id')} without a token, so len(tokenizer) rows are too few.",
            f"nothing has the id {first}, and the highest is {highest}",
            f"Give a model at least {highest + 1:,} rows, or fill the gaps with reserved tokens.",
        )


def post_processor_ids(checked: CheckedTokenizer) -> Iterator[Finding]:
    stale = []
    for text, index in dict(written_tokens(checked.spec.post_processors)).items():
        if (actual := checked.backend.token_to_id(text)) != index:
            there = "is not in the vocabulary" if actual is None else f"is {actual}"
            stale.append(f"{quote(text)} {there}, but encode writes {checked.labels.one(index)}")
    if stale:
        yield Finding(
            "post-processor-ids",
            "error",
            "The post-processor puts other ids around a text than those of the tokens it names.",
            listed(stale, 2),
            "Correct the ids under post_processor in tokenizer.json.",
        )


def saved_settings(checked: CheckedTokenizer) -> Iterator[Finding]:
    """Truncation, padding or dropout that one call set, and that saving made permanent."""
    spec = checked.pretrained.spec
    if spec.truncation is not None:
        yield Finding(
            "saved-truncation",
            "error",
            "tokenizer.json silently cuts long texts wherever the tokenizers library reads it.",
            f"every text ends after {spec.truncation:,} tokens",
            'Set "truncation": null there, and model_max_length in tokenizer_config.json.',
        )
    if padding := spec.padding:
        length = (
            "the longest of their batch" if padding.length is None else f"{padding.length:,} tokens"
        )
        yield Finding(
            "saved-padding",
            "warning",
            "tokenizer.json pads unasked wherever the tokenizers library reads it.",
            f"texts are filled with id {padding.id} up to {length}",
            'Set "padding": null there.',
        )
    if dropout := spec.model.dropout:
        yield Finding(
            "saved-dropout",
            "error",
            "The same text gets other ids each time, at inference too.",
            f"each merge is skipped with chance {dropout:g}",
            'Set "dropout": null, and train through tokenloom.with_dropout.',
        )


def loader_mismatch(checked: CheckedTokenizer) -> Iterator[Finding]:
    """The first text for which `AutoTokenizer` and `tokenizer.json` give different ids."""
    auto, labels = checked.auto, checked.labels
    for text in (*PROBES, *_from_vocabulary(checked)):
        with suppress(Exception):  # a text that can't be encoded is another finding
            if (loaded := auto(text)["input_ids"]) == (own := checked.backend.encode(text).ids):
                continue
            shown = [labels.cut(ids) for ids in (loaded, own)]
            if shown[0] == shown[1]:
                shown = [str(ids[:12]) for ids in (loaded, own)]
            plain = text in PLAIN or text.isascii() or text.isalpha()
            yield Finding(
                "loader-mismatch",
                "error" if plain else "warning",
                f"AutoTokenizer ({type(auto).__name__}) gives other ids than tokenizer.json, "
                f"for {'ordinary text' if plain else 'unusual characters'}.",
                f"{quote(text)} is {shown[0]} to AutoTokenizer, and {shown[1]} to the file",
                'Set "tokenizer_class": "PreTrainedTokenizerFast" in tokenizer_config.json. Where '
                "the model's type overrides that, load with that class.",
                "ordinary text" if plain else "unusual characters",
            )
            return


def added_on_loading(checked: CheckedTokenizer) -> Iterator[Finding]:
    added = checked.auto.get_added_vocab()
    if not (new := {t: i for t, i in added.items() if checked.backend.token_to_id(t) is None}):
        return
    config = checked.side_files.get("tokenizer_config.json", {})
    decoder = config.get("added_tokens_decoder") or {}
    meant = all(decoder.get(str(i), {}).get("content") == text for text, i in new.items())
    yield Finding(
        "loader-mismatch",
        "warning" if meant else "error",
        f"AutoTokenizer adds {plural(len(new), 'token')} that tokenizer.json lacks.",
        listed([f"{quote(text)} ({index})" for text, index in new.items()]),
        "Correct the name in tokenizer_config.json, or add the token to tokenizer.json.",
        "declared tokens" if meant else "added tokens",
    )


def _declared_ids(checked: CheckedTokenizer) -> dict[str, list[tuple[str, int]]]:
    declared = {"tokenizer.json": checked.written.added}
    with suppress(AttributeError, LookupError, TypeError, ValueError):  # absent, or unloadable
        decoder = checked.side_files["tokenizer_config.json"]["added_tokens_decoder"]
        declared["tokenizer_config.json"] = [(t["content"], int(i)) for i, t in decoder.items()]
    declared["added_tokens.json"] = list(checked.side_files.get("added_tokens.json", {}).items())
    return declared


def _from_vocabulary(checked: CheckedTokenizer) -> list[str]:
    """Probe texts in the tokenizer's own languages, made of its added and ordinary tokens."""
    labels = checked.labels
    added = [f"a {text} b" for text in checked.spec.added_texts[:20]]
    ids = [index for index, token in labels.tokens.items() if token.kind == "piece"]
    texts = (labels.text(index) for index in ids[:: len(ids) // _SAMPLED_TOKENS + 1])
    return added + [text.strip() for text in texts if text.strip().isalpha()]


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
