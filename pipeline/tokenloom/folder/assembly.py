"""Join a design and a vocabulary as a `tokenizer.json`."""

from collections.abc import Mapping

from tokenloom.errors import UserError
from tokenloom.folder.design import Design
from tokenloom.protocol.specials import base_specials, wanted_wrapping
from tokenloom.tokenizer.byte_level import guarded_decoders
from tokenloom.tokenizer.masking import with_mask_taking_space, with_trimmed_offsets
from tokenloom.tokenizer.model import Model, never_chosen_score
from tokenloom.tokenizer.post_processor import build_processors, rewritten
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import Step
from tokenloom.trainers.method import Vocabulary


def assemble(design: Design, vocabulary: Vocabulary) -> TokenizerSpec:
    """The `tokenizer.json` of a design with this vocabulary."""
    specials = design.specials
    first, last = ([token.text for token in end] for end in (specials.first, specials.last))
    # Added tokens are in the model's vocabulary too; otherwise loading may renumber them.
    ids = {token: index for index, token in enumerate((*first, *vocabulary.tokens, *last))}
    spec = TokenizerSpec.of(_model(design, vocabulary, ids)).replace(
        added_tokens=[token.with_id(ids[token.text]) for token in specials.first + specials.last],
        normalizers=design.pipeline.normalizers,
        splits=design.layout.splits,
        post_processors=_post_processors(design, ids),
        decoders=_decoders(design, vocabulary),
    )
    if mask := design.spaced_mask:
        spec = with_mask_taking_space(spec, mask)
    return spec if (trim := design.trims_offsets) is None else with_trimmed_offsets(spec, trim)


def _model(design: Design, vocabulary: Vocabulary, ids: Mapping[str, int]) -> Model:
    kind, layout = design.method.stored_as, design.layout
    unk = design.specials.roles.get("unk_token")
    if kind == "WordLevel":
        return Model.of(kind, ids, unk_token=unk)
    if kind == "WordPiece":
        return Model.of(
            kind,
            ids,
            unk_token=unk,
            continuing_subword_prefix=layout.continuation_prefix,
            max_input_chars_per_word=vocabulary.max_word_length,
        )
    if kind == "Unigram":
        # Special and byte tokens score below their own spelling, so plain text never becomes one.
        worst = min(vocabulary.scores.values())
        scores = [(t, vocabulary.scores.get(t, never_chosen_score(t, worst))) for t in ids]
        return Model.of(kind, scores, unk_id=ids[str(unk)], byte_fallback=layout.byte_fallback)
    inherited = design.base.spec.model if design.base else None
    looks_up = vocabulary.whole_words or bool(inherited and inherited.ignore_merges)
    return Model.of(
        kind,
        ids,
        merges=vocabulary.merges,
        unk_token=None if layout.on_bytes else unk,
        fuse_unk=bool(inherited and inherited.fuse_unk),
        byte_fallback=layout.byte_fallback,
        ignore_merges=layout.on_bytes and looks_up,
        continuing_subword_prefix=layout.continuation_prefix or None,
        end_of_word_suffix=layout.end_of_word_suffix or None,
    )


def _decoders(design: Design, vocabulary: Vocabulary) -> list[Step]:
    if not design.layout.on_bytes:
        return list(design.layout.decoders)
    learned = {left + right for left, right in vocabulary.merges} | set(vocabulary.scores)
    return guarded_decoders(design.layout.decoders, design.specials.texts, learned)


def _post_processors(design: Design, ids: Mapping[str, int]) -> list[Step]:
    config, base = design.config.specials, design.base
    wrapping = wanted_wrapping(config, design.specials.roles)
    if not base or wrapping != wanted_wrapping(base_specials(base), base.roles):
        return build_processors(wrapping, ids, segments=bool(config.cls and config.sep))
    before, after = base.spec.wrapping
    if missing := [token for token in before + after if token not in design.specials.texts]:
        raise UserError(f"The base adds {missing[0]} to texts. Put it in specials.extra.")
    return rewritten(base.spec.post_processors, {}, lambda token, _: ids[token])
