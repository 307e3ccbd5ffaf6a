"""`encode`."""

from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from tokenloom.api.calling import AnyTokenizer, ConfigFiles, FolderResult, Location, Section, call

if TYPE_CHECKING:
    from tokenloom.views.shards import ShardSummary  # noqa: F401


class EncodeKeys(TypedDict, total=False):
    tokenizer: AnyTokenizer
    corpus: Section | Location
    format: str
    shard_size: int | str | None
    validation: float
    shuffle: int | None
    sequence_length: int | None
    eod: str | None
    add_bos: bool
    match_specials: bool
    engine: Literal["auto", "tokenizers", "native"]
    threads: int | None
    memory: int | str | None
    cluster: str | None
    out: Location | None
    overwrite: bool


class EncodeResult(FolderResult["ShardSummary"]):
    """`.path` is the folder of shards."""


def encode(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[EncodeKeys]
) -> EncodeResult:
    """Encode `data` or `corpus` into shards for a training run. `data` is as for `train`.

    >>> encode(texts, tokenizer="tok", format="megatron", validation=0.01, out="shards").path
    """
    return EncodeResult(call("encode", data, config, keys))
