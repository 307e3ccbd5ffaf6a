"""Everything about a tokenizer but its learned vocabulary. It is settled before reading."""

from dataclasses import dataclass, replace

from tokenloom.config.schema import TrainConfig
from tokenloom.errors import UserError
from tokenloom.loading import Pretrained
from tokenloom.protocol.specials import Specials, plan_specials
from tokenloom.text.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS
from tokenloom.text.layout import STORED_AS, Layout, plan_layout
from tokenloom.text.pipeline import TextPipeline, build_pipeline, pipeline_of


@dataclass(frozen=True)
class Design:
    config: TrainConfig
    base: Pretrained | None
    pipeline: TextPipeline
    layout: Layout
    specials: Specials


def plan_design(
    config: TrainConfig, base: Pretrained | None, counted: TextPipeline | None
) -> Design:
    """`counted` is the pipeline of the counts that are trained on, if they were made earlier."""
    inherited = pipeline_of(base.spec) if base else counted
    pipeline = build_pipeline(config.normalizer, config.pre_tokenizer, inherited)
    split_from = base.spec if base and pipeline.split_name == "base" else None
    layout = plan_layout(pipeline, config.model, split_from)
    needs_unk = STORED_AS[config.model.name] != "BPE" or not layout.covers_all_text
    specials = plan_specials(config.specials, config.chat, base, needs_unk=needs_unk)
    if specials.chat and config.chat.template:  # a repeat must not depend on the file
        config = replace(config, chat=replace(config.chat, template=specials.chat.template))
    design = Design(config, base, pipeline, layout, specials)
    _check_room(design)
    return design


def _check_room(design: Design) -> None:
    layout, added, size = design.layout, design.specials.texts, design.config.vocab_size
    model = design.config.model
    alphabet = (
        {*CHAR_OF_BYTE.values()} if layout.on_bytes else {*FALLBACK_TOKENS * layout.byte_fallback}
    )
    least = len(alphabet | set(added)) + (not layout.on_bytes)
    if size != "auto" and size < least:
        held = "256 bytes" if alphabet else "an alphabet"
        raise UserError(
            f"vocab_size={size} can't hold {held} and {len(added)} special tokens. "
            f"Set vocab_size to at least {least}."
        )
    if model.character_coverage is not None and layout.on_bytes:
        raise UserError("model.character_coverage needs characters. Set model.alphabet=chars too.")
    if model.character_coverage is not None and model.name in ("word", "char"):
        raise UserError(
            f"For model={model.name} vocab_size decides what is covered. "
            "Leave model.character_coverage out."
        )
    if model.character_coverage == "auto" and not layout.byte_fallback:
        raise UserError(
            "model.character_coverage=auto weighs characters against their bytes, so it needs "
            "byte fallback. Give a share such as 0.9995."
        )
    if model.name == "byte" and size not in ("auto", least) and not design.config.allow_smaller:
        raise UserError(
            f"model=byte has just {least} tokens. Set vocab_size=auto, or pass allow_smaller=true."
        )
