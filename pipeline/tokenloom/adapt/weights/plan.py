"""What can be known of a model from its configs, before its weights are downloaded."""

from dataclasses import dataclass
from typing import Any

from tokenloom.adapt.weights.probe import check_one_vocabulary, token_axes
from tokenloom.adapt.weights.skeleton import Skeleton, architectures, parse_config, resolve
from tokenloom.adapt.weights.support import check_ids_are_labels, read_config, unsupported
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ModelConfig, entries
from tokenloom.pretrained.tensors import weight_files
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import Pretrained


@dataclass(frozen=True)
class ModelPlan:
    files: Files
    tokenizer: Pretrained
    config: ModelConfig
    """`config.json`, as it is written."""
    resolved: ModelConfig
    """The same with its class's defaults."""
    generation: ModelConfig | None
    skeleton: Skeleton
    axes: dict[str, int]
    """From each parameter that is indexed by token to the axis that the ids run along."""
    rows: int
    tokens: int
    """One more than the tokenizer's highest id. Rows from here on are padding."""


def plan_model(files: Files, tokenizer: Pretrained) -> ModelPlan:
    config = read_config(files)
    weight_files(files)
    try:
        resolved = resolve(config)
        check_ids_are_labels(files.name, resolved)
        rows = vocabulary_rows(config)
        skeleton = Skeleton(architectures(config)[0], config)
        check_one_vocabulary(files.name, skeleton, resolved, rows)
        axes = token_axes(files.name, skeleton, resolved, rows)
    except UserError:
        raise
    except Exception as error:  # a model's own code may raise anything at a config
        cause = " ".join((str(error) or repr(error)).split())[:300].rstrip(".")
        raise unsupported(files.name, f"its config.json builds no text model ({cause})") from error
    if not axes:
        raise unsupported(files.name, "none of them is indexed by token")
    ids = token_ids(tokenizer)
    # Gemma 3 1B has no row for its image token, so an added token may lack one.
    added = {token["content"] for token in tokenizer.spec["added_tokens"]}
    if (needed := max((ids[token] + 1 for token in ids.keys() - added), default=0)) > rows:
        raise unsupported(files.name, f"its tokenizer has {needed:,} ids for {rows:,} rows")
    generation = files.read_json("generation_config.json")
    if not isinstance(generation, dict | None):
        raise UserError(f"generation_config.json of {files.name} is not a JSON object. Mend it.")
    tokens = max(ids.values()) + 1
    return ModelPlan(files, tokenizer, config, resolved, generation, skeleton, axes, rows, tokens)


def vocabulary_rows(config: ModelConfig) -> int:
    return parse_config(config).get_text_config(decoder=True).vocab_size


def token_ids(tokenizer: Pretrained) -> dict[str, int]:
    vocab: Any = tokenizer.spec["model"]["vocab"]
    if isinstance(vocab, list):  # Unigram's
        vocab = {piece: index for index, (piece, _) in enumerate(vocab)}
    return vocab | {token["content"]: token["id"] for token in tokenizer.spec["added_tokens"]}


def named_ids(plan: ModelPlan) -> set[int]:
    configs = (plan.config, plan.resolved, plan.generation or {})
    naming = [entry for config in configs for entry in entries(config) if entry.names_tokens]
    return {index for entry in naming for index in entry.ids()}


def protected_ids(plan: ModelPlan) -> set[int]:
    """The tokens that the configs name, and those whose loss would move an id that must stay."""
    origin = plan.skeleton.position_origin()
    below_origin = set() if origin is None else set(range(origin + 1))
    return (named_ids(plan) | below_origin) & set(token_ids(plan.tokenizer).values())
