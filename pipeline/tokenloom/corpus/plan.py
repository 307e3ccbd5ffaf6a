"""Turn the `corpus` keys into shards, and find every mistake that can be known before reading."""

from dataclasses import replace

from tokenloom.config.schema import GIVEN_IN_PYTHON, CorpusConfig
from tokenloom.corpus.cells import DEFAULT_COLUMN
from tokenloom.corpus.columns import settle_columns
from tokenloom.corpus.files import COLUMNAR_FORMATS, File
from tokenloom.corpus.listing import DATASET_KEYS, Listing, list_files
from tokenloom.corpus.objects import object_shard
from tokenloom.corpus.partition import partition
from tokenloom.corpus.reading import sample_file
from tokenloom.corpus.rules import Rules, SplitsCleanly, rules_for
from tokenloom.corpus.shards import Shard
from tokenloom.corpus.sources import Source, as_tuple, flatten_sources
from tokenloom.corpus.stdlib import standard_library
from tokenloom.errors import UserError


def plan_shards(
    config: CorpusConfig, data: object | None = None, *, splits_cleanly: SplitsCleanly
) -> list[Shard]:
    """The shards of a corpus, in an order that doesn't depend on the machine.

    `splits_cleanly(left, right)` says whether a long document may be cut between two texts. It
    travels with the shards, so it has to be picklable, and it is no part of their identity.
    """
    from_python = as_tuple(config.path) == (GIVEN_IN_PYTHON,)
    if data is None and from_python:
        raise UserError("This run's corpus was given in Python. Pass it again, or set corpus.path.")
    if data is not None and (config.sources or (config.path and not from_python)):
        key = "corpus.sources" if config.sources else "corpus.path"
        raise UserError(f"Both data and {key} name the corpus. Pass one of them.")

    sources = [(source, rules_for(source, splits_cleanly)) for source in flatten_sources(config)]
    if data is not None:
        return [object_shard(data, *sources[0])]
    return [shard for source, rules in sources for shard in _file_shards(source, rules)]


def _file_shards(source: Source, rules: Rules) -> list[Shard]:
    if source.config.path is None:
        source.refuse([*DATASET_KEYS, "format"], "the default corpus, which corpus.path replaces")
        listing = Listing(standard_library())
    else:
        listing = list_files(source)
    files = listing.files
    if not files:
        raise UserError(f"{source.key('path')} is empty. Name a file, a folder or a dataset.")
    if all(file.size == 0 for file in files):
        raise UserError(f"{source.key('path')}: {_brief(files)} empty. Name files that hold text.")

    texts = [file for file in files if file.format == "text"]
    records = [file for file in files if file.format != "text"]
    if texts:
        keys = ["where", "group_by"] if rules.group_column else ["where"]
        source.refuse(keys if records else ["column", *keys], f"text files such as {texts[0].name}")
    if all(file.format in COLUMNAR_FORMATS for file in files):
        source.refuse(["encoding"], "Parquet and Arrow, which are always UTF-8")
    if records:
        rules = _with_columns(records, rules, source)
    return partition(files, rules, source.name, listing.ignored)


def _with_columns(files: list[File], rules: Rules, source: Source) -> Rules:
    for file in files:
        if sample := sample_file(file, rules):
            return settle_columns(sample, file.name, rules, source)
    return replace(rules, columns=rules.columns or (DEFAULT_COLUMN,))


def _brief(files: list[File]) -> str:
    others = len(files) - 1
    return f"{files[0].name} and {others:,} more are" if others else f"{files[0].name} is"
