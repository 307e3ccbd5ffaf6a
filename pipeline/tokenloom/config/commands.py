"""The keys of the commands other than `train` and `count`."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from tokenloom.config.schema import (
    MAX_VOCAB_SIZE,
    ChatConfig,
    CorpusConfig,
    MixConfig,
    SpecialsConfig,
    TrainConfig,
    Verbatim,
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
    """The keys that the three share."""

    base: str = key("", "the pretrained model, as a folder or Hub id", required=True)
    base_revision: str | None = same_key(TrainConfig, "base_revision")
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = same_key(TrainConfig, "counts")
    mix: MixConfig = key(MixConfig, "")
    weights: bool = key(True, "adapt the model's weights too; false writes the tokenizer alone")
    pad_to_multiple_of: int | None = key(
        None, "round the matrices' rows up to a multiple of this", low=1, high=65_536
    )
    threads: int | None = same_key(TrainConfig, "threads")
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
    repair_split: bool = key(False, "let combining marks stay with their letters")
    specials: SpecialsChanges = key(SpecialsChanges, "")
    chat: ChatConfig = key(lambda: ChatConfig("base"), "")
    tune: TuneConfig = key(TuneConfig, "")


@dataclass(frozen=True)
class PruneConfig(AdaptConfig):
    vocab_size: int = key(
        0,
        "exactly len(tokenizer) afterwards, specials included",
        low=1,
        high=MAX_VOCAB_SIZE,
        required=True,
    )
    keep: str | tuple[str, ...] | None = key(
        None, "a list of texts, or a file with one a line, whose tokens all stay"
    )


@dataclass(frozen=True)
class TransplantConfig(AdaptConfig):
    tokenizer: str = key(
        "", "the tokenizer to give it: a folder, tokenizer.json or Hub id", required=True
    )
    tune: TuneConfig = key(TuneConfig, "")


@dataclass(frozen=True)
class EvaluateConfig:
    tokenizers: tuple[str, ...] = key(
        (),
        "a list of folders, tokenizer.json files or Hub ids; a sweep's folder stands for its runs",
        required=True,
    )
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = key((), "counts folders, whose held-out sample stands for a corpus")
    parallel: str | None = key(None, "a folder of LANG.txt files that translate one text")
    hidden_size: int | None = key(
        None, "a model's width, to price each vocabulary in parameters", low=1
    )
    context_window: int = key(8192, "a number of tokens, to say how much text fits in it", low=1)
    price_per_million: float | None = key(
        None, "what a million tokens cost, to price each group and language", low=0, high=1e9
    )
    threads: int | None = same_key(TrainConfig, "threads")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")


@dataclass(frozen=True)
class InspectConfig:
    tokenizers: tuple[str, ...] = key(
        (), "a list of folders, tokenizer.json files or Hub ids", required=True
    )
    text: Verbatim | None = key(None, "the text to cut; without one, standard input")
    messages: str | None = key(
        None, "a conversation for the chat template: JSON, a file of it, or - for standard input"
    )
    add_special_tokens: bool = key(False, "show what encode puts around a text, such as BOS")


@dataclass(frozen=True)
class CheckConfig:
    tokenizer: str = key(
        "", "a tokenizer or model folder, a tokenizer.json or a Hub id", required=True
    )
    against: str | None = key(None, "another tokenizer to compare it with")
    corpus: CorpusConfig = key(CorpusConfig, "")
    weights: bool = key(False, "read the model's weights, and rank its under-trained tokens")
    json: bool = key(False, "print only JSON, for CI")


@dataclass(frozen=True)
class ExportConfig:
    tokenizer: str = same_key(CheckConfig, "tokenizer")
    format: str | None = key(None, "the runtime's format", required=True, table="export formats")
    out: str | None = key(None, "the file to write; without one, a new file under outputs/")
    overwrite: bool = key(False, "replace out if tokenloom wrote it")


@dataclass(frozen=True)
class PublishConfig:
    tokenizer: str = same_key(CheckConfig, "tokenizer")
    repo: str = key("", "the Hub repository, as user/name", required=True)
    private: bool = key(True, "whether a new repository is private")
    revision: str | None = key(None, "the branch to commit to; without one, main")
    create_pr: bool = key(False, "open a pull request instead of committing to the branch")
    tag: str | None = key(None, "a tag for the commit")
    license: str | None = key(None, "the card's licence, as the Hub names it: mit, apache-2.0")
    languages: tuple[str, ...] = key(
        (),
        "the card's ISO 639 codes, as [en,fr,code]; without them, the groups that are such codes",
    )
    force: bool = key(False, "publish in spite of errors, or over an incompatible tokenizer")
    dry_run: bool = key(False, "list what would change, and change nothing")
