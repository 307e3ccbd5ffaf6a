"""The base's configs with only sizes and ids changed, so that whatever read them still does."""

from typing import Any

from tokenloom.adapt.weights.ids import Renumbering
from tokenloom.adapt.weights.layout import Layout
from tokenloom.adapt.weights.plan import ModelPlan
from tokenloom.adapt.weights.probe import size_entries
from tokenloom.adapt.weights.skeleton import parse_config, quietly, resolve
from tokenloom.adapt.weights.support import unsupported
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigEntry, KeyPath, ModelConfig, entries, with_values


def model_config(plan: ModelPlan, layout: Layout, ids: Renumbering) -> ModelConfig:
    def edits(config: ModelConfig) -> dict[KeyPath, Any]:
        sizes = [(entry, layout.length(entry.value)) for entry in size_entries(config, plan.rows)]
        return {e.path: size for e, size in sizes if size != e.value} | id_edits(config, ids)

    def unmet(config: ModelConfig) -> dict[KeyPath, Any]:
        read = {entry.path: entry.value for entry in entries(resolve(config))}
        return {path: value for path, value in wanted.items() if read.get(path) != value}

    _check_pad_stays(plan, ids)
    wanted = edits(plan.resolved)
    config = with_values(plan.config, edits(plan.config))
    config = with_values(config, unmet(config))  # those that the file left to defaults
    if ignored := unmet(config):
        raise unsupported(plan.files.name, f"its {'.'.join(min(ignored))} can't be changed")
    return config


def id_edits(config: ModelConfig, ids: Renumbering) -> dict[KeyPath, Any]:
    values = [(entry, ids.value(entry)) for entry in entries(config) if entry.names_tokens]
    return {entry.path: value for entry, value in values if value != entry.value}


def _check_pad_stays(plan: ModelPlan, ids: Renumbering) -> None:
    if (origin := plan.skeleton.position_origin()) is None:
        return
    if (pad := ids.value(ConfigEntry(("pad_token_id",), origin, True, False))) != origin:
        raise UserError(
            f"{plan.files.name} counts positions on from its pad id, so that must stay {origin}, "
            f"not become {pad}.\nUse a tokenizer whose pad token has id {origin}."
        )


def generation_config(plan: ModelPlan, ids: Renumbering) -> ModelConfig | None:
    """None if the base has none and `config.json` still says all that there is to say."""
    if plan.generation is None and not plan.skeleton.model.can_generate():
        return None
    implied = _implied_generation(plan)
    before = implied if plan.generation is None else plan.generation
    after = with_values(before, id_edits(before, ids))
    for role in sorted(ids.changed_roles & {"bos_token", "pad_token"}):
        after[f"{role}_id"] = ids.roles[role]

    stated = before.get("eos_token_id", implied.get("eos_token_id"))
    end = ConfigEntry(("eos_token_id",), stated, True, False)
    stops, plain = ids.stop_ids(end), ids.value(end)
    if stops and stops not in (plain, [plain]):
        after["eos_token_id"] = stops if len(stops) > 1 else stops[0]
        after.pop("_from_model_config", None)  # or transformers 4 may rebuild it from config.json
        return after
    if "eos_token" in ids.changed_roles:
        after["eos_token_id"] = plain
    return None if plan.generation is None else after


def _implied_generation(plan: ModelPlan) -> ModelConfig:
    """What `generate` takes from `config.json` where there is no other file."""
    from transformers import GenerationConfig

    with quietly():
        known = GenerationConfig().to_dict().keys() - {"transformers_version"}
    text = parse_config(plan.config).get_text_config(decoder=True).to_dict()
    defaults = {key: value for key, value in text.items() if key.endswith("_token_id")}
    stated = {key: value for key, value in plan.config.items() if value is not None}
    return {k: v for k, v in (defaults | stated).items() if k in known and v is not None}
