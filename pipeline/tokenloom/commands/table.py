"""The table of commands, and the schema that each one's keys are checked against."""

from dataclasses import dataclass, make_dataclass

from tokenloom.config import adapting
from tokenloom.config import commands as keys
from tokenloom.config.encoding import EncodeConfig
from tokenloom.config.keys import Tables
from tokenloom.config.probing import ProbeConfig
from tokenloom.config.schema import ModelConfig, TrainConfig, key
from tokenloom.corpus.formats.table import CORPUS_FORMATS
from tokenloom.encode.formats.table import SHARD_FORMATS
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.runtime.manifest import Kind
from tokenloom.trainers.methods import METHODS


@dataclass(frozen=True)
class Command:
    """Its function is `NAME(config, run)` in `commands/NAME.py`, imported only when it runs."""

    summary: str
    keys: type
    writes: Kind | None = None
    """The kind of folder that it makes of `out`, if it makes one."""


def _with_every_methods_keys() -> type:
    """`TrainConfig` with a `model` that has the own keys of all methods, in the table's order."""
    own = [m.keys for m in reversed(METHODS.values()) if m.keys is not ModelConfig]
    model = make_dataclass("ModelConfig", [], bases=tuple(dict.fromkeys(own)), frozen=True)
    section = ("model", model, key(model, ""))
    return make_dataclass("TrainConfig", [section], bases=(TrainConfig,), frozen=True)


_TRAIN_KEYS = _with_every_methods_keys()

TABLES: Tables = {
    "corpus formats": CORPUS_FORMATS,
    "export formats": EXPORT_FORMATS,
    "shard formats": SHARD_FORMATS,
}

COMMANDS = {
    "train": Command(
        "Train a tokenizer on a corpus, and write a folder that AutoTokenizer loads.",
        _TRAIN_KEYS,
        writes="tokenizer",
    ),
    "count": Command(
        "Read a corpus once, into counts that serve any size, model or mix.",
        _TRAIN_KEYS,
        writes="counts",
    ),
    "encode": Command(
        "Encode a corpus into shards for a training run.", EncodeConfig, writes="shards"
    ),
    "evaluate": Command(
        "Compare tokenizers on a corpus: efficiency, coverage, robustness, fairness.",
        keys.EvaluateConfig,
        writes="evaluation",
    ),
    "probe": Command(
        "Train a small language model with each tokenizer, and compare their bits per byte.",
        ProbeConfig,
        writes="probe",
    ),
    "inspect": Command(
        "Show how tokenizers cut a text or a conversation, or search their tokens.",
        keys.InspectConfig,
    ),
    "check": Command(
        "Find the faults of a tokenizer or model folder, or compare two tokenizers.",
        keys.CheckConfig,
    ),
    "extend": Command(
        "Add tokens to a pretrained model, keeping every old id.",
        adapting.ExtendConfig,
        writes="model",
    ),
    "prune": Command(
        "Drop the tokens of a pretrained model that a corpus needs least.",
        adapting.PruneConfig,
        writes="model",
    ),
    "transplant": Command(
        "Give a pretrained model another tokenizer.", adapting.TransplantConfig, writes="model"
    ),
    "tune": Command(
        "Train the new rows of an adapted model, and nothing else.",
        adapting.TuneRowsConfig,
        writes="model",
    ),
    "export": Command(
        "Write a tokenizer or a model in the format of another runtime.", keys.ExportConfig
    ),
    "publish": Command(
        "Send a tokenizer or model folder to the Hub, as one commit.", keys.PublishConfig
    ),
}
