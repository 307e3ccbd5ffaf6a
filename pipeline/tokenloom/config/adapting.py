"""The keys of the commands that change a pretrained model."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from tokenloom.config.schema import (
    MAX_VOCAB_SIZE,
    ByteSize,
    ChatConfig,
    CorpusConfig,
    LimitsConfig,
    MixConfig,
    SpecialsConfig,
    TrainConfig,
    WordSet,
    key,
    same_key,
)


@dataclass(frozen=True)
class TuneConfig:
    minutes: float | None = key(None, "train the new rows for so long", low=0)
    steps: int | None = key(
        None, "train the new rows for so many steps, which repeats a run exactly", low=0
    )
    batch_tokens: int | None = key(
        None, "tokens in a step, for each process; 256 on a CPU and 2048 on a GPU", low=16
    )


def _as_in_base(name: str) -> Any:
    return key("base", same_key(SpecialsConfig, name).metadata["meaning"])


@dataclass(frozen=True)
class SpecialsChanges:
    """The `specials.*` of `train`, as changes to a base: each default leaves it as it is."""

    bos: str | None = _as_in_base("bos")
    eod: str | None = key("base", "the token that ends a document")
    eos: str | None = key("base", "eos_token; with a new chat template, its end of a turn")
    pad: str | None = _as_in_base("pad")
    unk: str | None = key("base", "the unknown token")
    mask: str | None = _as_in_base("mask")
    mask_takes_space: bool = key(
        True, "whether a new mask token takes the white space before it, and offsets leave it out"
    )
    cls: str | None = _as_in_base("cls")
    sep: str | None = _as_in_base("sep")
    extra: tuple[str, ...] = same_key(SpecialsConfig, "extra")
    reserved: int = key(0, "further spare slots, named <|reserved_N|>", low=0, high=100_000)
    rename: dict[str, str] = key(
        dict, "new names for spare tokens, which keep their ids and rows, as {<old>:<new>}"
    )
    add_bos: bool | Literal["base"] = _as_in_base("add_bos")
    add_eos: bool | Literal["base"] = _as_in_base("add_eos")
    fim: bool | tuple[str, ...] = same_key(SpecialsConfig, "fim")
    image: bool | str = _as_in_base("image")
    audio: bool | str = _as_in_base("audio")
    video: bool | str = _as_in_base("video")

    def changed(self) -> dict[str, Any]:
        stock = SpecialsChanges()
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value != getattr(stock, name)}


@dataclass(frozen=True)
class AdaptConfig:
    """The keys that all of them share."""

    base: str = key("", "the pretrained model, as a folder or Hub id", required=True)
    base_revision: str | None = same_key(TrainConfig, "base_revision")
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = same_key(TrainConfig, "counts")
    mix: MixConfig = key(MixConfig, "")
    weights: bool = key(True, "adapt the model's weights too; false writes the tokenizer alone")
    pad_to_multiple_of: int | None = key(
        None, "round the matrices' rows up to a multiple of this", low=1, high=65_536
    )
    measure: bool = key(True, "run the model before and after, and report how much it changed")
    threads: int | None = same_key(TrainConfig, "threads")
    memory: ByteSize | None = key(
        None, "a bound on the memory of counting, as 4GB; the model needs its own besides", low=1
    )
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")


@dataclass(frozen=True)
class ExtendConfig(AdaptConfig):
    new_tokens: int = key(
        0,
        "tokens to learn from the corpus; words and specials come on top",
        low=0,
        high=MAX_VOCAB_SIZE,
    )
    scripts: tuple[str, ...] = key((), "the Unicode scripts that new tokens keep to, as [Cyrillic]")
    words: str | tuple[str, ...] | None = same_key(TrainConfig, "words")
    word_sets: tuple[WordSet, ...] = same_key(TrainConfig, "word_sets")
    ban: str | tuple[str, ...] | None = same_key(TrainConfig, "ban")
    model: LimitsConfig = key(LimitsConfig, "")
    markers: tuple[str, ...] = key(
        (), "strings that are never cut, and that survive skip_special_tokens"
    )
    tokens_from: str | None = key(
        None, "a tokenizer whose ordinary tokens are added: a folder, file or Hub id"
    )
    keep_size: bool = key(False, "give new tokens the ids of the least used, so no matrix grows")
    repair_split: bool = key(False, "let combining marks stay with their letters")
    runtimes: tuple[str, ...] = same_key(TrainConfig, "runtimes")
    specials: SpecialsChanges = key(SpecialsChanges, "")
    chat: ChatConfig = key(lambda: ChatConfig("base"), "")
    tune: TuneConfig = key(TuneConfig, "")


@dataclass(frozen=True)
class PruneConfig(AdaptConfig):
    vocab_size: int | None = key(
        None,
        "exactly len(tokenizer) afterwards, specials included; else what scripts and ban leave",
        low=1,
        high=MAX_VOCAB_SIZE,
    )
    scripts: tuple[str, ...] = key(
        (), "the Unicode scripts whose tokens go last, as [Latin]; auto takes the corpus's"
    )
    keep: str | tuple[str, ...] | None = key(
        None, "a list of texts, or a file with one a line, whose tokens all stay"
    )
    ban: str | tuple[str, ...] | None = key(
        None, "a list of RE2 patterns, or a file with one a line; every token that matches one goes"
    )


@dataclass(frozen=True)
class TransplantConfig(AdaptConfig):
    tokenizer: str = key(
        "", "the tokenizer to give it: a folder, tokenizer.json or Hub id", required=True
    )
    tune: TuneConfig = key(TuneConfig, "")


@dataclass(frozen=True)
class TuneRowsConfig(AdaptConfig):
    base: str = key("", "a model that extend or transplant wrote, or one made of it", required=True)
    against: str | None = key(
        None, "the model to fit the rows to and to measure against; without one, the first base"
    )
    tune: TuneConfig = key(TuneConfig, "")
