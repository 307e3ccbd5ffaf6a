"""What a design loses, and where other runtimes can't follow it. The summary and card say so."""

from collections.abc import Iterator

from tokenloom.folder.design import Design

_NORMALIZER_LOSSES = {
    "nfc": "The nfc normalizer composes accents, so decomposed text doesn't come back as it was.",
    "nfkc": "The nfkc normalizer rewrites characters for good: 5² ㎏ becomes 52 kg.",
    "bert": "The bert normalizer lowercases, drops control characters and rewrites spacing.",
    "custom": "normalizer.steps rewrites text, and decoding doesn't undo that.",
}
METASPACE_LOSS = "The metaspace split decodes a literal ▁ (U+2581) as a space."


def losses(design: Design) -> list[str]:
    """A base's own steps are not judged here: verification measures what they lose."""
    pipeline, model = design.pipeline, design.config.model
    found = []
    if pipeline.normalizer_name in _NORMALIZER_LOSSES:
        found.append(_NORMALIZER_LOSSES[pipeline.normalizer_name])
    if pipeline.split_name == "bert":
        found.append("The bert split drops white space; decoding puts one space between pieces.")
    if pipeline.split_name == "metaspace":
        found.append(METASPACE_LOSS)
    if design.method.loss:
        found.append(design.method.loss(model))
    elif not design.layout.covers_all_text:
        found.append("Without byte fallback, an unseen character becomes the unknown token.")
    return [f"Lossy: {loss}" for loss in found]


def _in_other_runtimes(design: Design) -> Iterator[str]:
    unigram, layout = design.method.stored_as == "Unigram", design.layout
    yield from design.method.caveats
    if unigram and layout.on_bytes:
        yield "tokenizers 1.0 can't load a Unigram on bytes; model.alphabet=chars it can."
    if unigram and layout.byte_fallback:
        yield "transformers.js has no byte fallback in a Unigram, so rare characters get other ids."
    if any(step.kind == "Metaspace" for step in layout.splits):
        yield "tokenizers 1.0 loads a Metaspace step only after converting the file."


def cautions(design: Design) -> list[str]:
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
