"""Warnings of keys that the user set, and that do nothing beside the others."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any

from tokenloom.config.convert import is_null
from tokenloom.config.keys import leaves
from tokenloom.config.layers import Layer, resolve_corpus, stack
from tokenloom.config.schema import CorpusConfig
from tokenloom.errors import listed


def idle_keys(
    command: str, config: Any, chat_switches: Collection[str], *, base_on_hub: bool
) -> list[str]:
    """`chat_switches` are those that the chosen template has."""

    def value(key: str) -> Any:
        return reduce(lambda section, name: getattr(section, name, None), key.split("."), config)

    holdout, tuned = value("corpus.holdout"), value("tune.minutes") or value("tune.steps")
    cases = {
        "base_revision does nothing without a base on the Hub.": (
            value("base_revision") and not base_on_hub
        ),
        "cluster does nothing with counts, as only counting uses it.": (
            value("cluster") and value("counts")
        ),
        f"corpus.holdout does nothing here, as {command} reads all of a corpus.": (
            (command == "evaluate" or not value("mix"))
            and not value("counts")
            and holdout not in (None, CorpusConfig.holdout)
        ),
        "corpus.holdout does nothing with test_path.": (
            value("test_path") and holdout != CorpusConfig.holdout
        ),
        f"corpus.max_repeats does nothing here, as {command} counts no words.": (
            value("corpus.max_repeats") and command not in ("train", "count", "extend", "prune")
        ),
        "corpus.dedup does nothing here, as check reads all of a corpus.": (
            value("corpus.dedup") and command == "check"
        ),
        "mix.max_cost does nothing without mix.parallel.": (
            value("mix.max_cost") is not None and not (value("mix.parallel") or value("recipe"))
        ),
        f"Only train solves for mix.parallel, so {command} takes the mix without it.": (
            value("mix.parallel") and command not in ("train", "count")
        ),
        "tune.batch_tokens does nothing without tune.minutes or tune.steps.": (
            value("tune.batch_tokens") and not tuned
        ),
    }
    for key in ("layers", "training_tokens"):
        cases[f"{key} does nothing without hidden_size."] = value(key) and not value("hidden_size")
    for key in ("tools", "append_only", "require_ids"):
        message = f"chat.{key} does nothing with chat={value('chat.name')}."
        cases[message] = value(f"chat.{key}") and key not in chat_switches
    for key in ("add_prefix_space", "trim_offsets"):
        message = f"pre_tokenizer.{key} does nothing with pre_tokenizer=bert, which drops spaces."
        cases[message] = (
            value(f"pre_tokenizer.{key}") is True and value("pre_tokenizer.name") == "bert"
        )
    return [message for message, applies in cases.items() if applies]


def replaced_drop(layers: Sequence[Layer]) -> Iterator[str]:
    """A list in a higher layer replaces the lower one's, which for `drop` may let a secret in."""
    patterns = [set(_drop_of(layer)) for layer in layers]
    merged = stack(layers)
    if "drop" in merged.get("corpus", {}) and (
        lost := set().union(*patterns) - set(_drop_of(merged))
    ):
        yield (
            f"corpus.drop is set more than once, and the last list lacks {len(lost):,} of the "
            "earlier patterns. To cut those too, repeat them in it."
        )


def discarded_limits(layers: Sequence[Layer], config: Any, limited: type) -> Iterator[str]:
    """To choose a method starts `model` afresh. `limited` is a schema whose `model` has limits."""
    merged = stack(layers).get("model", {})
    limits = [(key, each) for key, each in leaves(limited) if key.startswith("model.")]
    lost = [
        key
        for key, each in limits
        for value in (layer.get("model", {}).get(each.name) for layer in layers)
        if each.name not in merged and not is_null(value) and str(value) != str(each.default)
    ]
    if lost:
        yield (
            f"Choosing model={config.model.name} discards the config's {listed(sorted({*lost}))}. "
            f"To keep a limit, repeat it beside the choice."
        )


def _drop_of(layer: Layer) -> tuple[str, ...]:
    return resolve_corpus({"drop": layer.get("corpus", {}).get("drop")}).drop
