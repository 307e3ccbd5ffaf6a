"""Everything about a tokenizer but its learned vocabulary. It is settled before reading."""

from dataclasses import dataclass, replace

from tokenloom.config.schema import ModelConfig, TrainConfig
from tokenloom.errors import UserError
from tokenloom.protocol.specials import Specials, plan_specials
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.layout import Layout, layout_of, plan_layout
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.pipeline import TextPipeline, build_pipeline, pipeline_of
from tokenloom.trainers.method import Method
from tokenloom.trainers.methods import METHODS, model_keys_of


@dataclass(frozen=True)
class Design:
    config: TrainConfig
    base: Pretrained | None
    pipeline: TextPipeline
    layout: Layout
    specials: Specials

    @property
    def method(self) -> Method[ModelConfig]:
        return METHODS[self.config.model.name]


def plan_design(
    config: TrainConfig, base: Pretrained | None, counted: TextPipeline | None
) -> Design:
    """Settle the design, or refuse it. `counted` is the pipeline of counts made earlier."""
    inherited = pipeline_of(base.spec) if base else counted
    pipeline = build_pipeline(config.normalizer, config.pre_tokenizer, inherited)
    layout = _layout(config.model, pipeline, base)
    needs_unk = METHODS[config.model.name].stored_as != "BPE" or not layout.covers_all_text
    specials = plan_specials(config.specials, config.chat, base, needs_unk=needs_unk)
    if specials.chat and config.chat.template:  # a repeat must not depend on the file
        config = replace(config, chat=replace(config.chat, template=specials.chat.template))
    design = Design(config, base, pipeline, layout, specials)
    _check_room(design)
    return design


def _layout(model: ModelConfig, pipeline: TextPipeline, base: Pretrained | None) -> Layout:
    method, on_bytes = METHODS[model.name], model.alphabet == "bytes"
    if method.only_alphabet not in (None, model.alphabet):
        units = "bytes" if method.only_alphabet == "bytes" else "characters"
        raise UserError(
            f"{model.name} is built from {units}. Use model.alphabet={method.only_alphabet}."
        )
    if base and pipeline.split_name == "base":
        theirs = model_keys_of(base.spec)
        same_fallback = on_bytes or model.byte_fallback == theirs["byte_fallback"]
        if same_fallback and (model.name, model.alphabet) == (theirs["name"], theirs["alphabet"]):
            return layout_of(base.spec)
    if method.exported_split:
        pipeline = method.exported_split(pipeline)
    return plan_layout(
        pipeline, method.stored_as, on_bytes=on_bytes, byte_fallback=model.byte_fallback
    )


def _check_room(design: Design) -> None:
    layout, added, size = design.layout, design.specials.texts, design.config.vocab_size
    model = design.config.model
    alphabet = {*CHAR_OF_BYTE.values()} if layout.on_bytes else {*layout.fallback_tokens}
    least = len(alphabet | set(added)) + (not layout.on_bytes)
    if size != "auto" and size < least:
        held = "256 bytes" if alphabet else "an alphabet"
        raise UserError(
            f"vocab_size={size} can't hold {held} and {len(added)} special tokens. "
            f"Set vocab_size to at least {least}."
        )
    if model.character_coverage is not None and layout.on_bytes:
        raise UserError("model.character_coverage needs characters. Set model.alphabet=chars too.")
    if model.character_coverage is not None and design.method.baseline:
        raise UserError(
            f"For model={model.name} vocab_size decides what is covered. "
            "Leave model.character_coverage out."
        )
    if model.character_coverage == "auto" and not layout.byte_fallback:
        raise UserError(
            "model.character_coverage=auto weighs characters against their bytes, so it needs "
            "byte fallback. Give a share such as 0.9995."
        )
    if design.method.fixed_size and size not in ("auto", least) and not design.config.allow_smaller:
        raise UserError(
            f"model={model.name} has just {least} tokens. "
            "Set vocab_size=auto, or pass allow_smaller=true."
        )
