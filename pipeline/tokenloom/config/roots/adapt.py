"""The keys of `extend`, `prune` and `transplant`."""

from dataclasses import dataclass

from tokenloom.config.roots.tune import TuneConfig
from tokenloom.config.schema import (
    MAX_VOCAB_SIZE,
    ChatConfig,
    CorpusConfig,
    MixConfig,
    SpecialsConfig,
    TrainConfig,
    key,
    same_key,
)


@dataclass(frozen=True)
class AdaptConfig:
    """The keys that the three share."""

    base: str = key("", "the pretrained model, as a folder or Hub id", required=True)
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
    specials: SpecialsConfig = key(SpecialsConfig, "")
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
