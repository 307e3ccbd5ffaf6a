"""`tokenloom inspect`: a text, a conversation or a document of shards in, its tokens out.

With `search`, it lists tokens of the vocabulary instead.
"""

from itertools import compress

from tokenloom.commands.run import Run
from tokenloom.config.commands import InspectConfig
from tokenloom.errors import UserError
from tokenloom.measure.inspection import (
    Conversation,
    inspect_conversation,
    inspect_document,
    inspect_text,
    read_conversation,
    read_text,
)
from tokenloom.measure.vocab_table.file import stored_rows
from tokenloom.measure.vocab_table.rows import suspects_first, token_rows, token_texts
from tokenloom.views.inspection import Inspections
from tokenloom.views.vocab_search import Matches, Search

_SHOWN_TOKENS = 50_000


def inspect(config: InspectConfig, run: Run) -> Inspections | Search:
    if config.search is not None and (config.text or config.messages or config.shards):
        raise UserError("With search, inspect takes no text, messages or shards. Keep one of them.")
    if config.shards:
        return _inspect_shards(config, config.shards, run)
    if not config.tokenizers:
        raise UserError(
            "inspect needs tokenizers (a list of folders, tokenizer.json files or Hub ids)."
        )
    if config.messages and config.text:
        raise UserError("inspect takes text or messages. Keep one of them.")
    if config.document:
        raise UserError("document is one of a folder from encode. Name that with shards.")
    if config.search is not None:
        return _search(config, config.search, run)
    given = read_conversation(config.messages) if config.messages else read_text(config.text)
    tokenizers = zip(config.tokenizers, run.load(config.tokenizers), strict=True)
    if isinstance(given, Conversation):
        return Inspections([inspect_conversation(name, each, given) for name, each in tokenizers])
    wrap = config.add_special_tokens
    return Inspections([inspect_text(name, each, given, wrapped=wrap) for name, each in tokenizers])


def _search(config: InspectConfig, pattern: str, run: Run) -> Search:
    from tokenloom.corpus.drop import check_pattern
    from tokenloom.trainers.limits import Ban

    check_pattern(pattern, "search")
    found = []
    for name, each in zip(config.tokenizers, run.load(config.tokenizers), strict=True):
        stored = None if name in run.loaded else stored_rows(name, each.spec, run.progress.warn)
        rows = stored or token_rows(each.spec)
        texts = [data.decode(errors="replace") for data in token_texts(each.spec)]
        matching = suspects_first(compress(rows, Ban((pattern,)).matches(texts)))
        found.append(Matches(name, matching, len(rows), has_figures=bool(stored)))
    return Search(found, config.limit)


def _inspect_shards(config: InspectConfig, folder: str, run: Run) -> Inspections:
    from tokenloom.encode.shards.folder import open_shards
    from tokenloom.measure.checks.shards import encoded_with

    if config.messages or config.text or config.tokenizers[1:]:
        raise UserError("With shards, inspect takes one tokenizer, and neither text nor messages.")
    shards = open_shards(folder)
    ids, mask, length = shards.document(config.document, _SHOWN_TOKENS)
    name = config.tokenizers[0] if config.tokenizers else shards.manifest["tokenizer"]
    [tokenizer] = run.load([name])
    if not encoded_with(shards, tokenizer.spec):
        raise UserError(
            f"{folder} was not encoded with {name} as it is now. Name the one that was."
        )
    if length > len(ids):
        run.progress.warn(f"These are the first {len(ids):,} of the document's {length:,} tokens.")
    return Inspections([inspect_document(name, tokenizer, ids, mask)])
