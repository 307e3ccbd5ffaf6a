"""Write a tokenizer folder, verify it, and describe it in a card and a manifest."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tokenloom.config.files import dump_config
from tokenloom.config.stored import stored_config
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout
from tokenloom.folder.assemble import write_tokenizer
from tokenloom.folder.card import planned_tokens, render_card
from tokenloom.folder.caveats import METASPACE_LOSS, cautions, losses
from tokenloom.folder.design import Design
from tokenloom.folder.verify import Expected, Verified, verify
from tokenloom.measure.tokens import Span
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import write_manifest
from tokenloom.runtime.progress import Progress
from tokenloom.trainers.method import Vocabulary

_SAMPLE_CHARACTERS = 200
_FROM_COUNTS = (
    "read",
    "shards",
    "first_shards",
    "counter",
    "rows",
    "max_pretoken_bytes",
    "long_pretokens",
)


@dataclass(frozen=True)
class Trained:
    design: Design
    """Its config has the engine and the thinning that were chosen."""
    vocabulary: Vocabulary
    counts: Counts
    holdout: Holdout
    shares: Mapping[str, float]
    resumed_shards: int
    notes: list[str]


def write_folder(
    folder: Path, trained: Trained, child: Child, progress: Progress
) -> tuple[dict[str, Any], list[Span]]:
    """Returns the manifest, and a sample cut into tokens, which is corpus text and isn't stored."""
    design, counts = trained.design, trained.counts
    with progress.stage("Verifying"):
        folder.mkdir()
        write_tokenizer(folder, design, trained.vocabulary)
        expected = _expectations(trained)
        texts = {name: group.texts for name, group in trained.holdout.groups.items()}
        sample = "\n".join(texts[max(trained.shares, key=trained.shares.__getitem__)])
        verified: Verified = child.call(
            verify, folder, expected, texts, sample[:_SAMPLE_CHARACTERS]
        )

    limits = losses(design)
    if verified.changed and "base" in (design.pipeline.normalizer_name, design.pipeline.split_name):
        text, decoded = verified.changed
        limits.append(f"Lossy: With the base's text pipeline, {text!a} comes back as {decoded!a}.")
    first = [token.text for token in design.specials.first]
    ids = {
        token: index + (0 if index < len(first) else len(trained.vocabulary.tokens))
        for index, token in enumerate(design.specials.texts)
    }
    contents = {
        "fingerprint": hashlib.sha256((folder / "tokenizer.json").read_bytes()).hexdigest(),
        "vocab_size": expected.size,
        "model": design.config.model.name,
        "engine": design.config.engine,
        "thinning": design.config.thinning,
        "stop_ids": [ids[token] for token in design.specials.stop_tokens],
        **{key: counts.manifest[key] for key in _FROM_COUNTS},
        "resumed_shards": trained.resumed_shards,
        "groups": _groups(trained, verified),
        "checks": verified.checks,
        "lossless": expected.round_trip == "always",
        "limits": limits + cautions(design),
        "notes": trained.notes + _unknown_tokens(verified),
        "seconds": progress.seconds,
    }
    config, tokens = stored_config(design.config), planned_tokens(design.specials, ids)
    card = render_card(config, contents, tokens, expected.template)
    (folder / "config.yaml").write_bytes(dump_config(config).encode())
    (folder / "README.md").write_bytes(card.encode())
    return write_manifest(folder, "tokenizer", contents), verified.sample


def _expectations(trained: Trained) -> Expected:
    design, chat = trained.design, trained.design.specials.chat
    pipeline, lost = design.pipeline, losses(design)
    round_trip: Literal["always", "without metaspace", "not promised"] = "not promised"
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
    )


def _groups(trained: Trained, verified: Verified) -> dict[str, dict[str, Any]]:
    groups = {}
    for name, size in trained.counts.groups.items():
        measured = verified.figures[name]
        groups[name] = {
            "documents": size.documents,
            "bytes": size.bytes,
            "share": round(trained.shares[name], 6),
            "held_out_documents": trained.holdout.groups[name].held_out_documents,
            "measured": measured,
            "bytes_per_token": round(measured["bytes"] / max(measured["tokens"], 1), 4),
        }
    return groups


def _unknown_tokens(verified: Verified) -> list[str]:
    unknown, tokens = (
        sum(figures[key] for figures in verified.figures.values())
        for key in ("unknown_tokens", "tokens")
    )
    return [f"{unknown:,} of the {tokens:,} tokens measured are unknown."] * bool(unknown)
