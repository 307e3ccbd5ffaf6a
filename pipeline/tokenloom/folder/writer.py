"""Write and verify a trained tokenizer's folder. `finish_folder` completes an adapted one too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from tokenloom.config.files import dump_config, stored_config
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout
from tokenloom.counts.workers import thread_pool
from tokenloom.folder.assembly import assemble
from tokenloom.folder.card import planned_tokens, render_card
from tokenloom.folder.design import MASK_LOSS, METASPACE_LOSS, Design, cautions, hints, losses
from tokenloom.folder.manifest import (
    AdaptedManifest,
    FairMixRecord,
    TrainedGroup,
    TrainedManifest,
    group_record,
    reading_record,
)
from tokenloom.folder.verify import Expected, RoundTrip, Verified, classes_of, verify
from tokenloom.measure.tokens import Span
from tokenloom.measure.vocab_table.file import TableRecord, write_table
from tokenloom.measure.vocab_table.rows import token_rows
from tokenloom.measure.vocab_table.training import TrainingText, training_uses
from tokenloom.runtime.budget import Budget, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import file_sha256, write_manifest
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.classes import TEMPLATE_SETTINGS
from tokenloom.tokenizer.files import tokenizer_config, write_files
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.method import Vocabulary

_SAMPLE_CHARACTERS = 200


def write_tokenizer(folder: Path, design: Design, vocabulary: Vocabulary) -> None:
    spec, chat = assemble(design, vocabulary), design.specials.chat
    others = design.base.templates if design.base and chat and chat.name == "base" else {}
    templates = {**others, "default": chat.template} if chat else {}
    write_files(folder, spec, _tokenizer_config(design, spec), templates)


def _tokenizer_config(design: Design, spec: TokenizerSpec) -> dict[str, object]:
    config, specials, base = design.config, design.specials, design.base
    segments = ["token_type_ids"] if config.specials.cls and config.specials.sep else []
    input_names = base.input_names if base else ["input_ids", *segments, "attention_mask"]
    settings = {
        "model_input_names": input_names,
        "model_max_length": config.model_max_length,
        "padding_side": base.padding_side if base else None,
        "response_template": specials.chat.response_template if specials.chat else None,
    }
    return tokenizer_config(spec, specials.roles, settings | _inherited_settings(design), base)


def _inherited_settings(design: Design) -> dict[str, object]:
    """The base's settings, but for those of a template or a split that was replaced."""
    chat, replaced = design.specials.chat, set[str]()
    if not chat or chat.name != "base":
        replaced.update(TEMPLATE_SETTINGS)
    if design.pipeline.split_name != "base":
        replaced.add("clean_up_tokenization_spaces")
    settings = design.base.settings if design.base else {}
    return {key: value for key, value in settings.items() if key not in replaced}


@dataclass(frozen=True)
class Trained:
    """What a training run has produced, and from which text."""

    design: Design
    """Its config has the engine and the thinning that were chosen."""
    vocabulary: Vocabulary
    counts: Counts
    holdout: Holdout
    shares: Mapping[str, float]
    resumed_shards: int
    notes: list[str]
    fair_mix: FairMixRecord | None = None


def write_folder(
    folder: Path,
    trained: Trained,
    training_text: TrainingText,
    child: Child,
    budget: Budget,
    progress: Progress,
) -> tuple[TrainedManifest, list[Span]]:
    """Write the whole folder, and verify it in `child`.

    Returns the manifest, and a sample cut into tokens, which is corpus text and so isn't stored.
    """
    design = trained.design
    with progress.stage("Verifying"):
        folder.mkdir()
        write_tokenizer(folder, design, trained.vocabulary)
        expected = _expectations(trained)
        texts = {name: group.texts for name, group in trained.holdout.groups.items()}
        sample = "\n".join(texts[max(trained.shares, key=trained.shares.__getitem__)])
        check = partial(child.call, verify, folder, expected, texts, sample[:_SAMPLE_CHARACTERS])
        with thread_pool(1) as pool:
            checking = pool.submit(check) if budget.has_spare_core else None
            try:
                table = _write_vocab_table(folder, trained, training_text)
                release_memory()
            finally:  # a tokenizer that can't encode is best explained by its check
                verified: Verified = checking.result() if checking else check()

    limits = losses(design)
    if verified.changed and "base" in (design.pipeline.normalizer_name, design.pipeline.split_name):
        text, decoded = verified.changed
        limits.append(f"Lossy: With the base's text pipeline, {text!a} comes back as {decoded!a}.")
    first = [token.text for token in design.specials.first]
    ids = {
        token: index + (0 if index < len(first) else len(trained.vocabulary.tokens))
        for index, token in enumerate(design.specials.texts)
    }
    manifest: TrainedManifest = {
        "vocab_size": expected.size,
        "model": design.config.model.name,
        "engine": design.config.engine,
        "thinning": design.config.thinning,
        "stop_ids": [ids[token] for token in design.specials.stop_tokens],
        **reading_record(trained.counts, trained.resumed_shards),
        "groups": _groups(trained, verified),
        "training": trained.vocabulary.figures,
        "fair_mix": trained.fair_mix,
        "vocab_table": table,
        "checks": verified.checks,
        "lossless": expected.round_trip == "always" and not design.spaced_mask,
        "limits": limits + cautions(design),
        "notes": trained.notes + verified.notes + _unknown_tokens(verified) + hints(design),
        "seconds": progress.seconds,
    }
    config, tokens = stored_config(design.config), planned_tokens(design.specials, ids)
    card = render_card(config, manifest, tokens, expected.template)
    finish_folder(folder, "tokenizer", config, card, manifest)
    return manifest, verified.sample


def _write_vocab_table(folder: Path, trained: Trained, text: TrainingText) -> TableRecord:
    design = trained.design
    spec = assemble(design, trained.vocabulary)
    uses, sample_bytes = training_uses(
        spec, text, None if design.method.exported_split else design.layout
    )
    if design.config.corpus.count_column:  # its rows are no documents
        uses = replace(uses, documents=None)
    return write_table(folder, token_rows(spec, uses), sample_bytes)


def finish_folder(
    folder: Path,
    kind: Literal["tokenizer", "model"],
    config: Mapping[str, object],
    card: str,
    manifest: TrainedManifest | AdaptedManifest,
) -> None:
    """Add the stored config, the card, and last the manifest, with the tokenizer's fingerprint."""
    (folder / "config.yaml").write_bytes(dump_config(config).encode())
    (folder / "README.md").write_bytes(card.encode())
    base = {"base": config["base"]} if kind == "model" else {}
    fingerprint = file_sha256(folder / "tokenizer.json")
    write_manifest(folder, kind, {**base, "fingerprint": fingerprint, **manifest})


def _expectations(trained: Trained) -> Expected:
    design, chat = trained.design, trained.design.specials.chat
    pipeline = design.pipeline
    lost = [loss for loss in losses(design) if not loss.endswith(MASK_LOSS)]
    round_trip: RoundTrip = "not promised"
    if pipeline.split_name != "base" and not pipeline.normalizers:
        if not lost:
            round_trip = "always"
        elif len(lost) == 1 and lost[0].endswith(METASPACE_LOSS):
            round_trip = "without metaspace"
    return Expected(
        size=len(trained.vocabulary.tokens) + len(design.specials.texts),
        added=design.specials.texts,
        roles=design.specials.roles,
        round_trip=round_trip,
        template=chat.template if chat else None,
        mask_ends_with=chat.end_of_turn if chat and chat.name not in ("base", "custom") else None,
        classes=classes_of(design.base),
    )


def _groups(trained: Trained, verified: Verified) -> dict[str, TrainedGroup]:
    groups: dict[str, TrainedGroup] = {}
    for name in trained.counts.groups:
        measured = verified.figures[name]
        groups[name] = {
            **group_record(trained.counts, trained.holdout, name, trained.shares[name]),
            "measured": measured,
            "bytes_per_token": round(measured["bytes"] / max(measured["tokens"], 1), 4),
        }
    return groups


def _unknown_tokens(verified: Verified) -> list[str]:
    unknown = sum(figures["unknown_tokens"] for figures in verified.figures.values())
    tokens = sum(figures["tokens"] for figures in verified.figures.values())
    return [f"{unknown:,} of the {tokens:,} tokens measured are unknown."] if unknown else []
