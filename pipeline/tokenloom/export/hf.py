"""A folder that `AutoTokenizer` loads, verified as a trained one is."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenloom.export.folders import is_marked, mark_folder
from tokenloom.export.format import Export, ExportFormat
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.renumbering import with_every_id


def plan_hf(source: LoadedTokenizer, files: Files | None) -> Export:
    spec = with_every_id(source.spec)
    whole = replace(source, spec=spec, size=spec.model.size)
    notes: list[str] = []
    facts = [f"A {spec.model.kind} model, with {len(spec.added_tokens):,} added tokens."]
    return Export(partial(_write, whole, notes), whole.size, facts, notes=notes)


def _write(source: LoadedTokenizer, notes: list[str], folder: Path) -> None:
    from tokenloom.folder.configured import ConfiguredTokenizer, write_configured
    from tokenloom.folder.verify import AdaptedFrom, Expected, classes_of, verify

    folder.mkdir()
    write_configured(folder, ConfiguredTokenizer(**vars(source)))
    if source.stop_ids:
        write_json(folder / "generation_config.json", {"eos_token_id": source.stop_ids})
    expected = Expected(
        size=source.size,
        added=source.spec.added_texts,
        roles=source.roles,
        round_trip="not promised",
        template=source.templates.get("default"),
        mask_ends_with=None,
        adapted=AdaptedFrom(None, source.spec, source.spec),
        classes=classes_of(source),
    )
    with Child() as child:
        notes += child.call(verify, folder, expected, dict[str, list[str]]()).notes
    mark_folder(folder, "hf")


HF = ExportFormat("hf", "transformers", plan_hf, partial(is_marked, name="hf"), is_folder=True)
