"""Whether a folder of shards is whole, and was encoded with this tokenizer."""

from collections.abc import Iterator

from tokenloom.encode.shards.folder import ShardFolder
from tokenloom.errors import listed, plural
from tokenloom.measure.checks.finding import Finding
from tokenloom.tokenizer.behaviour import behaviour_digest
from tokenloom.tokenizer.spec import TokenizerSpec


def encoded_with(shards: ShardFolder, spec: TokenizerSpec) -> bool:
    return shards.manifest["behaviour"] == behaviour_digest(spec)


def shard_findings(shards: ShardFolder, spec: TokenizerSpec) -> Iterator[Finding]:
    if not encoded_with(shards, spec):
        source = shards.manifest["tokenizer"]
        yield Finding(
            "foreign-shards",
            "error",
            f"The shards in {shards.path} were encoded with another tokenizer.",
            f"They name {source}, which had {shards.manifest['vocab_size']:,} ids.",
            f"Use that one, or encode the corpus again. check against={source} shows what differs.",
        )
    if damaged := shards.damaged_files():
        yield Finding(
            "damaged-shards",
            "error",
            f"{shards.path} has {plural(len(damaged), 'file')} missing, or changed since encoding.",
            listed(damaged),
            "Copy them again, or repeat the run with its config.yaml.",
        )
    if stray := shards.stray_files():
        yield Finding(
            "stray-shards",
            "warning",
            f"{shards.path} has {plural(len(stray), 'shard')} that encode didn't write there.",
            listed(stray),
            "Move them away, or a pattern such as train-* loads them too.",
        )
