"""The keys of `train`, with their types and meanings. `commands.py` has the other commands'."""

from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NewType

ByteSize = NewType("ByteSize", int)
"""A number of bytes, written as 500MB or 2GiB."""

Regex = NewType("Regex", str)
"""A pattern, whose brackets the command line must not take for a list."""

Verbatim = NewType("Verbatim", str)
"""Text that the command line must not take for null."""

Column = NewType("Column", str)
"""A column's name, which in a file without a header is a number."""

Digits = Literal["single", "threes_left", "threes_right"]

MAX_VOCAB_SIZE = 4_000_000
AUTO_VOCAB_SIZE = 32_000
GIVEN_IN_PYTHON = "<given in Python>"
"""Stands in a stored config for an object that has no path, so a repeat asks for it again."""


WordSet = Literal["line_ends", "indentation", "chat"]


def key(
    default: Any,
    meaning: str,
    *,
    low: float | None = None,
    high: float | None = None,
    required: bool = False,
    table: str | None = None,
) -> Any:
    """A field with its help text, a number's inclusive range, or the `table` of its choices."""
    metadata = {"meaning": meaning, "low": low, "high": high, "required": required, "table": table}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def same_key(section: Any, name: str) -> Any:
    """A key that means what it means in `section`."""
    return copy(next(each for each in fields(section) if each.name == name))


@dataclass(frozen=True)
class SourceConfig:
    path: str | tuple[str, ...] | None = key(
        None,
        "a file, folder, glob, fsspec URL or Hub dataset id, or a list of them; "
        "without one, train and count read the source of Python's standard library",
    )
    format: str | None = key(
        None, "how to read the files, where their names don't say", table="corpus formats"
    )
    column: Column | tuple[Column, ...] | None = key(
        None,
        "the column of text or chat messages, a dotted path, or a list of columns; "
        "without one, text, else the one column that holds most of the text",
    )
    count_column: Column | None = key(
        None, "a column that says how many times each row counts, as in a word-frequency list"
    )
    header: bool = key(
        True, "whether CSV and TSV files name their columns; if not, they are 0, 1 and so on"
    )
    quoting: bool | Literal["auto", "none"] = key(
        "auto",
        "whether quotes enclose cells in CSV and TSV; with false or none they are plain text, "
        "and auto stops where it can't tell",
    )
    name: str | tuple[str, ...] | None = key(
        None, "a Hub dataset's configuration; a list makes each a group"
    )
    split: str | None = key(None, "a dataset's split; without one, train or the only split")
    revision: str | None = key(None, "a Hub dataset's branch, tag or commit")
    data_dir: str | None = key(None, "a folder within the dataset, as in load_dataset")
    data_files: str | tuple[str, ...] | None = key(
        None, "files within the dataset, as in load_dataset"
    )
    group: str | None = key(None, "the group that all of this text belongs to")
    group_by: Column | None = key(
        None, "a column that names each row's group, or file for the name up to its first dot"
    )
    where: tuple[str, ...] = key((), 'comparisons that a row must meet, as ["score >= 0.9"]')
    drop: tuple[str, ...] = key(
        (), "RE2 patterns cut from the text before anything is counted or sampled"
    )
    max_bytes: ByteSize | None = key(
        None, "stop after this much text, as 500MB; sources without their own share it", low=1
    )
    sample: Literal["first", "spread"] = key(
        "first", "whether max_bytes takes the files in name order, or a share of each"
    )
    max_document_bytes: ByteSize | None = key(None, "use only so much of each document", low=1)
    dedup: Literal["documents", "lines"] | None = key(
        None, "keep one copy of each document, or of each line; the corpus is then read twice"
    )
    encoding: str = key("utf-8", "the encoding of text, JSON and CSV files")
    on_error: Literal["fail", "skip"] = key(
        "fail", "whether a record that can't be read stops the run, or is counted and skipped"
    )


@dataclass(frozen=True)
class CorpusConfig(SourceConfig):
    # Layering fills each source with the keys it inherits, its share of max_bytes excepted.
    sources: dict[str, SourceConfig] = key(
        dict, "named sources, each a group, which inherit the corpus keys above"
    )
    holdout: float = key(
        0.01, "the largest share of documents to hold out; 0 trains on everything", low=0, high=0.5
    )
    max_repeats: int | None = key(
        None, "the most that a document, or each MB of a long one, adds to a word's count", low=1
    )


@dataclass(frozen=True)
class MixConfig:
    weights: dict[str, float] = key(dict, "relative shares of bytes, one for each group", low=0)
    alpha: float = key(
        1.0, "shares proportional to size^alpha; 0 makes groups equal", low=0, high=10
    )
    fixed: dict[str, float] = key(
        dict, "shares of the whole for some groups or sources; the others divide the rest", low=0
    )
    parallel: str | None = key(
        None, "a folder of GROUP.txt translations; train solves for the shares that even out cost"
    )
    max_cost: float | None = key(
        None, "how much dearer mix.parallel may make a group, as 0.05 for 5 %", low=0, high=1
    )

    @property
    def free_share(self) -> float:
        """What `fixed` leaves to the other groups."""
        return round(1 - sum(self.fixed.values()), 9)


@dataclass(frozen=True)
class NormalizerConfig:
    name: str = key("none", "how text is rewritten before it is split")
    steps: tuple[Any, ...] = key(
        (), "your own steps: names such as nfkc and lowercase, or mappings as in tokenizer.json"
    )


@dataclass(frozen=True)
class PreTokenizerConfig:
    name: str = key("qwen35", "how text is split into pre-tokens, which no token spans")
    pattern: Regex | tuple[str, ...] | None = key(
        None, "your own regular expression, or several that are applied in turn"
    )
    digits: Digits | None = key(
        None, "cut numbers into single digits, or threes from either end; without one, as named"
    )
    add_prefix_space: bool = key(
        False, "put a space before a text that has none, as is_split_into_words needs"
    )
    trim_offsets: bool | Literal["auto"] = key(
        "auto", "leave a token's spaces out of its offsets; auto does if there is a new mask token"
    )
    training_only: bool = key(
        False, "split only while training, and encode a text whole, as SentencePiece does"
    )


@dataclass(frozen=True)
class LimitsConfig:
    """The `model` keys that limit what is learned, in `extend` as in `train`."""

    min_frequency: int = key(
        0, "the fewest occurrences in the corpus that a token needs, whatever the mix", low=0
    )
    min_documents: int = key(
        0, "the fewest distinct documents that a learned token must occur in", low=0, high=100
    )
    max_token_length: int | None = key(
        None, "the longest token, in units of the alphabet: bytes or characters", low=1
    )
    max_token_characters: int | None = key(
        None, "the longest token in characters, however many bytes each takes", low=1
    )


@dataclass(frozen=True)
class ModelConfig(LimitsConfig):
    """The keys that all methods share. Each method declares its own in a subclass."""

    name: str = key("bpe", "the method that learns the vocabulary")
    alphabet: Literal["bytes", "chars"] = key("bytes", "what tokens are built from")
    byte_fallback: bool = key(True, "on chars, spell unseen characters with 256 byte tokens")
    character_coverage: float | Literal["auto"] | None = key(
        None,
        "on chars, the share of the text that the alphabet covers, or auto for the characters that "
        "save most tokens; without one, auto for pathpiece and native unigram, else 0.9995 with "
        "byte fallback and 1 without, in at most half of the vocabulary",
        low=0,
        high=1,
    )


@dataclass(frozen=True)
class SpecialsConfig:
    bos: str | None = key("<|startoftext|>", "the token that begins a sequence")
    eod: str | None = key(
        "auto", "the token that ends a document; auto is specials.eos, else <|endoftext|>"
    )
    eos: str | None = key(
        None, "eos_token; without one, the end of a turn if there is a chat, else of a document"
    )
    pad: str | None = key("<|pad|>", "the padding token")
    unk: str | None = key(None, "the unknown token; a model that needs one gets <|unk|>")
    mask: str | None = key(None, "the mask token")
    mask_takes_space: bool = key(True, "whether a new mask token takes the white space before it")
    cls: str | None = key(None, "the classifier token; with sep, encode adds both as BERT does")
    sep: str | None = key(None, "the separator token")
    extra: tuple[str, ...] = key((), "further special tokens")
    reserved: int = key(0, "spare slots, named <|reserved_0|> and so on", low=0, high=100_000)
    sentinels: int = key(
        0, "T5's <extra_id_N> tokens, counted down from the last id", low=0, high=100_000
    )
    add_bos: bool = key(False, "whether encode puts bos_token first")
    add_eos: bool = key(False, "whether encode puts eos_token last")
    fim: bool | tuple[str, ...] = key(
        False, "fill-in-the-middle tokens: true, or your own [prefix,middle,suffix]"
    )
    image: bool | str = key(False, "an image placeholder: true for <|image|>, or your own")
    audio: bool | str = key(False, "an audio placeholder: true for <|audio|>, or your own")
    video: bool | str = key(False, "a video placeholder: true for <|video|>, or your own")
    position: Literal["first", "last"] | None = key(
        None, "whether specials take the first ids or the last; without one, first, or as in base"
    )


@dataclass(frozen=True)
class ChatConfig:
    name: str = key("chatml", "the chat template")
    template: str | None = key(None, "your own template: a Jinja file, or the Jinja itself")
    end_of_turn: str | None = key(
        None, "the token that ends a reply in your own template; without one, found by rendering"
    )
    tools: bool = key(
        False, "for llama3, add <|python_tag|>, which servers' parsers of tool calls look up"
    )
    append_only: bool = key(
        False, "for qwen3 and mistral, never rewrite earlier turns, as TRL's GRPO needs with tools"
    )
    require_ids: bool = key(
        False, "for mistral, refuse a tool call or result without an id, rather than number it"
    )


@dataclass(frozen=True)
class TrainConfig:
    recipe: str | None = key(None, "a bundle of the choices below: balanced, or a known family's")
    runtimes: tuple[str, ...] = key(
        (),
        "runtimes that must give the same ids, of llama.cpp, sentencepiece, tiktoken and "
        "transformers.js; a design that one can't run is refused at once",
    )
    base: str | None = key(
        None, "a folder, vocabulary file or Hub id whose design is kept for a new vocabulary"
    )
    base_revision: str | None = key(None, "a Hub base's branch, tag or commit")
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = key((), "one or more counts folders, in place of a corpus")
    running_text: ByteSize | None = key(
        None,
        "how much text of each group counts keep and superbpe reads, as 500MB; without one, they "
        "keep 16MB, and it reads 64MB in all",
        low=1,
    )
    mix: MixConfig = key(MixConfig, "")
    normalizer: NormalizerConfig = key(NormalizerConfig, "")
    pre_tokenizer: PreTokenizerConfig = key(PreTokenizerConfig, "")
    model: ModelConfig = key(ModelConfig, "")
    vocab_size: int | Literal["auto"] = key(
        "auto",
        "exactly len(tokenizer), specials included; auto is 32,000 or what a small corpus supplies",
        low=1,
        high=MAX_VOCAB_SIZE,
    )
    allow_smaller: bool = key(False, "accept fewer tokens when the corpus can't supply vocab_size")
    words: str | tuple[str, ...] | None = key(
        None, "a list of terms, or a file with one a line, each to be one ordinary token"
    )
    word_sets: tuple[WordSet, ...] = key(
        (), "ready-made lists of words, of line_ends, indentation and chat (the template's words)"
    )
    ban: str | tuple[str, ...] | None = key(
        None, "a list of RE2 patterns, or a file with one a line, that no learned token may match"
    )
    specials: SpecialsConfig = key(SpecialsConfig, "")
    chat: ChatConfig = key(ChatConfig, "")
    model_max_length: int | None = key(None, "the length that truncation=True cuts to", low=1)
    engine: Literal["auto", "tokenizers", "native"] = key(
        "auto", "what counts and merges; auto takes tokenizers for a small corpus, else native"
    )
    threads: int | None = key(None, "cores to use; without one, all that the process may", low=1)
    memory: ByteSize | None = key(
        None, "a bound on the whole run's memory, as 4GB; rare words are thinned to keep it", low=1
    )
    thinning: int | None = key(
        None, "the count under which words are thinned; without one, it follows from memory", low=1
    )
    cluster: str | None = key(None, "count with Dask: local, or a scheduler's address")
    out: str | None = key(None, "the folder to write; without one, a new folder under outputs/")
    overwrite: bool = key(False, "replace out if tokenloom wrote it")
