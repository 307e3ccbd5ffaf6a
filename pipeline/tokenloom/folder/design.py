"""Everything about a new tokenizer but its vocabulary, settled before any text is read.

`losses` and `cautions` say what a design gives up, for the summary and the card.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokenloom.config.schema import ModelConfig, TrainConfig
from tokenloom.errors import UserError
from tokenloom.protocol.specials import Specials, plan_specials
from tokenloom.tokenizer.backtracking import check_patterns
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.layout import Layout, layout_of, plan_layout
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.masking import keeps_spaces
from tokenloom.tokenizer.pipeline import TextPipeline, build_pipeline, pipeline_of
from tokenloom.tokenizer.steps import PREFIX_SPACE, adds_prefix_space, has_byte_level
from tokenloom.trainers.method import Method
from tokenloom.trainers.methods import METHODS, model_keys_of

_NORMALIZER_LOSSES = {
    "nfc": "The nfc normalizer composes accents, so decomposed text doesn't come back as it was.",
    "nfkc": "The nfkc normalizer rewrites characters for good: 5² ㎏ becomes 52 kg.",
    "bert": "The bert normalizer lowercases, drops control characters and rewrites spacing.",
    "uncased": "The uncased normalizer lowercases, strips accents and marks, and rewrites spacing.",
    "custom": "normalizer.steps rewrites text, and decoding doesn't undo that.",
}
METASPACE_LOSS = "The metaspace split decodes a literal ▁ (U+2581) as a space."
MASK_LOSS = "The mask token takes the white space before it (specials.mask_takes_space)."


@dataclass(frozen=True)
class Design:
    """A run's config, with the text pipeline, layout and special tokens that follow from it."""

    config: TrainConfig
    base: LoadedTokenizer | None
    pipeline: TextPipeline
    layout: Layout
    specials: Specials

    @property
    def method(self) -> Method[ModelConfig]:
        return METHODS[self.config.model.name]

    @property
    def new_mask(self) -> str | None:
        """The mask token, unless it is a base's, which stays as it was."""
        mask = self.specials.roles.get("mask_token")
        return None if self.base and mask == self.base.roles.get("mask_token") else mask

    @property
    def spaced_mask(self) -> str | None:
        """The new mask token, if it is to take the space before it."""
        spaces = keeps_spaces(self.pipeline.normalizers, self.layout.splits)
        return self.new_mask if spaces and self.config.specials.mask_takes_space else None

    @property
    def trims_offsets(self) -> bool | None:
        """None to leave the post-processor as it is."""
        trim = self.config.pre_tokenizer.trim_offsets
        if trim != "auto":
            return trim
        inherited = self.base.spec.post_processors if self.base else ()
        if self.config.pre_tokenizer.add_prefix_space and any(s.trim_offsets for s in inherited):
            return True  # so that the step learns of the prefix
        # A base's tokens and offsets change together or not at all.
        return True if self.new_mask and (self.spaced_mask or not self.base) else None


def plan_design(
    config: TrainConfig, base: LoadedTokenizer | None, counted: TextPipeline | None
) -> Design:
    """Settle the design, or refuse it. `counted` is the pipeline of counts made earlier."""
    inherited = pipeline_of(base.spec) if base else counted
    pipeline = build_pipeline(config.normalizer, config.pre_tokenizer, inherited)
    if base and has_byte_level(base.spec.normalizers):
        _require_own_pipeline(pipeline)
    check_patterns(pipeline.untried_patterns)
    unsplit = config.pre_tokenizer.training_only
    layout = _layout(
        config.model, _without_split(config.model, pipeline) if unsplit else pipeline, base
    )
    needs_unk = METHODS[config.model.name].stored_as != "BPE" or not layout.covers_all_text
    specials = plan_specials(config.specials, config.chat, base, needs_unk=needs_unk)
    if specials.chat and config.chat.template:  # a repeat must not depend on the file
        config = replace(config, chat=replace(config.chat, template=specials.chat.template))
    design = Design(config, base, pipeline, layout, specials)
    _check_room(design)
    return design


def losses(design: Design) -> list[str]:
    """The ways in which decoding fails to give a text back. Verification measures a base's own."""
    pipeline, model = design.pipeline, design.config.model
    found = []
    if pipeline.normalizer_name in _NORMALIZER_LOSSES:
        found.append(_NORMALIZER_LOSSES[pipeline.normalizer_name])
    if (name := pipeline.split_name) in ("bert", "whitespace"):
        found.append(f"The {name} split drops white space; decoding puts one space between pieces.")
    if pipeline.split_name == "metaspace":
        found.append(METASPACE_LOSS)
    if design.config.pre_tokenizer.add_prefix_space and adds_prefix_space(pipeline.splits):
        found.append(
            "With pre_tokenizer.add_prefix_space, decoding can't tell whether a space stood at "
            "the start of a text or after a special token."
        )
    if design.spaced_mask:
        found.append(MASK_LOSS)
    if design.method.loss:
        found.append(design.method.loss(model))
    elif not design.layout.covers_all_text:
        found.append("Without byte fallback, an unseen character becomes the unknown token.")
    return [f"Lossy: {loss}" for loss in found]


def cautions(design: Design) -> list[str]:
    """Warnings about the special tokens, the template, and runtimes that can't follow."""
    config, specials = design.config, design.specials
    found = [*(specials.chat.notes if specials.chat else ()), *_in_other_runtimes(design)]
    eos = specials.roles.get("eos_token")
    if eos and eos == specials.roles.get("pad_token"):
        found.append(
            f"pad_token is eos_token ({eos}), so collators won't teach a model to stop. "
            "Set specials.pad to a token of its own."
        )
    wrapping = config.specials.cls, config.specials.sep
    if all(wrapping) and {config.specials.bos, eos} - {None, *wrapping}:
        found.append(
            f"encode wraps texts in {wrapping[0]} and {wrapping[1]}, not in bos_token and "
            "eos_token. specials.cls and specials.sep choose those."
        )
    if config.specials.add_eos and specials.end_of_document not in (None, eos):
        found.append(
            f"encode ends texts with {eos}, but documents end with {specials.end_of_document}. "
            f"For pretraining, set specials.eos={specials.end_of_document}."
        )
    return found


def hints(design: Design) -> list[str]:
    """Keys that would suit this design to the tools that it is likely to meet."""
    pipeline, chat = design.pipeline, design.specials.chat
    found = list(chat.hints if chat else ())
    if "mask_token" not in design.specials.roles:
        return found
    if pipeline.with_prefix_space() != pipeline:
        found.append(
            "For token classification (is_split_into_words), train with "
            "pre_tokenizer.add_prefix_space=true. Without it, words lose their spaces there."
        )
    if design.layout.spaces == "replaced":
        found.append(
            "Offsets include each ▁, so whole-word masking would take a text for one word. "
            "Choose a pre_tokenizer other than metaspace for that."
        )
    return found


def _require_own_pipeline(pipeline: TextPipeline) -> None:
    if "base" in (pipeline.normalizer_name, pipeline.split_name):
        raise UserError(
            "The base maps bytes in its normalizer (ByteLevel), and a new vocabulary for that "
            "would lose text.\nKeep the rest of it with: normalizer=none pre_tokenizer=gpt2 "
            "model.alphabet=bytes"
        )


def _without_split(model: ModelConfig, pipeline: TextPipeline) -> TextPipeline:
    """What `pre_tokenizer.training_only` leaves for encoding."""
    method = METHODS[model.name]
    if method.stored_as not in ("BPE", "Unigram") or method.end_of_word or method.exported_split:
        raise UserError(
            f"model={model.name} needs its split when it encodes. Choose a pre_tokenizer that it "
            "keeps, such as qwen35, without pre_tokenizer.training_only."
        )
    if pipeline.split_name == "base" or not keeps_spaces((), pipeline.splits):
        raise UserError(
            "pre_tokenizer.training_only needs a split of its own that keeps spaces, such as "
            "pre_tokenizer=metaspace."
        )
    return replace(pipeline, splits=(PREFIX_SPACE,) if PREFIX_SPACE in pipeline.splits else ())


def _layout(model: ModelConfig, pipeline: TextPipeline, base: LoadedTokenizer | None) -> Layout:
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
            return replace(layout_of(base.spec), splits=pipeline.splits)
    if method.exported_split:
        prefixed, pipeline = PREFIX_SPACE in pipeline.splits, method.exported_split(pipeline)
        pipeline = pipeline.with_prefix_space() if prefixed else pipeline
    return plan_layout(
        pipeline,
        method.stored_as,
        on_bytes=on_bytes,
        byte_fallback=model.byte_fallback,
        suffix=method.end_of_word,
    )


def _check_room(design: Design) -> None:
    layout, added, size = design.layout, design.specials.texts, design.config.vocab_size
    model = design.config.model
    alphabet = {*CHAR_OF_BYTE.values()} if layout.on_bytes else {*layout.fallback_tokens}
    least = len(alphabet | set(added)) + (0 if layout.on_bytes else 1)
    # A Unigram also needs the characters that spell these tokens.
    spelt = design.method.stored_as == "Unigram" and not (layout.on_bytes or design.method.baseline)
    needed = {
        *alphabet,
        *added,
        *layout.space_mark,
        *("".join([*alphabet, *added]) if spelt else ""),
    }
    if size != "auto" and size < max(least, len(needed) if spelt else 0):
        if not layout.on_bytes:  # the commonest character, in each of its forms
            least = len(needed) + (2 if layout.continuation_prefix else 1)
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


def _in_other_runtimes(design: Design) -> Iterator[str]:
    unigram, layout = design.method.stored_as == "Unigram", design.layout
    yield from design.method.caveats
    if unigram and layout.on_bytes:
        yield "tokenizers 1.0 can't load a Unigram on bytes; model.alphabet=chars it can."
    if unigram and layout.byte_fallback:
        yield "transformers.js has no byte fallback in a Unigram, so rare characters get other ids."
    if layout.splits[1:] and any(step.kind == "Metaspace" for step in layout.splits):
        yield "tokenizers 1.0 loads a Metaspace step only after converting the file."
