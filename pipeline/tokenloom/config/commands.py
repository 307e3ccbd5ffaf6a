"""The keys of the commands that use a finished tokenizer."""

from dataclasses import dataclass
from typing import Literal

from tokenloom.config.schema import (
    CorpusConfig,
    MixConfig,
    TrainConfig,
    Verbatim,
    key,
    same_key,
)


@dataclass(frozen=True)
class EvaluateConfig:
    tokenizers: tuple[str, ...] = key(
        (),
        "a list of folders, vocabulary files or Hub ids; a sweep's folder stands for its runs",
        required=True,
    )
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = key((), "counts folders, whose held-out sample stands for a corpus")
    mix: MixConfig = key(MixConfig, "")
    baseline: str | None = key(None, "the tokenizer to show the others against, group by group")
    parallel: str | None = key(None, "a folder of LANG.txt files that translate one text")
    hidden_size: int | None = key(
        None, "a model's width, to price each vocabulary in parameters", low=1
    )
    layers: int | None = key(
        None, "its depth, to name the best size; without one, half the root of its width", low=1
    )
    training_tokens: int | None = key(
        None, "its training budget, as 2e10; without one, 20 for each parameter of its body", low=1
    )
    context_window: int = key(8192, "a number of tokens, to say how much text fits in it", low=1)
    price_per_million: float | None = key(
        None, "what a million tokens cost, to price each group and language", low=0, high=1e9
    )
    wages: str | None = key(
        None, "a CSV file of languages and hourly wages, to give each price as hours of work"
    )
    morphemes: tuple[str, ...] = key(
        (), "files with a word, a tab and its morphemes on each line, to hold the cuts against"
    )
    bigram_passages: int = key(
        2000, "the passages to fit and score a bigram model on; 0 skips it", low=0, high=200_000
    )
    threads: int | None = same_key(TrainConfig, "threads")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")


@dataclass(frozen=True)
class InspectConfig:
    tokenizers: tuple[str, ...] = key(
        (), "a list of folders, vocabulary files or Hub ids; with shards, the one they name"
    )
    text: Verbatim | None = key(None, "the text to cut; without one, standard input")
    messages: str | None = key(
        None, "a conversation for the chat template: JSON, a file of it, or - for standard input"
    )
    add_special_tokens: bool = key(False, "show what encode puts around a text, such as BOS")
    shards: str | None = key(None, "a folder from encode, to show a document of in place of a text")
    document: int = key(0, "which document of the shards, counted from 0", low=0)
    search: Verbatim | None = key(
        None, "an RE2 pattern: list the tokens that match it, in place of cutting a text"
    )
    limit: int = key(50, "with search, the most tokens to show for each tokenizer", low=1)


@dataclass(frozen=True)
class CheckConfig:
    tokenizer: str = key(
        "", "a tokenizer or model folder, a vocabulary file or a Hub id", required=True
    )
    against: str | None = key(None, "another tokenizer to compare it with")
    require: Literal["same_ids", "equivalent"] | None = key(
        None, "fail unless it only adds to the tokenizer in against, or gives just the same ids"
    )
    shards: str | None = key(None, "a folder from encode, to verify and to hold against it")
    corpus: CorpusConfig = key(CorpusConfig, "")
    weights: bool = key(False, "read the model's weights, and rank its under-trained tokens")
    json: bool = key(False, "print only JSON, for CI")
    threads: int | None = same_key(TrainConfig, "threads")


@dataclass(frozen=True)
class ExportConfig:
    tokenizer: str = same_key(CheckConfig, "tokenizer")
    format: str | None = key(None, "the runtime's format", required=True, table="export formats")
    weights: bool = key(False, "for gguf, write the whole model, which llama.cpp then runs")
    converter: str | None = key(
        None, "a checkout of llama.cpp, whose converter then writes the weights of any architecture"
    )
    out: str | None = key(
        None, "the file or folder to write; without one, a new one under outputs/"
    )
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
