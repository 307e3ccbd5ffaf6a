"""`tokenloom export`: a tokenizer in, the files of another runtime out."""

import os
from dataclasses import replace
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.commands import ExportConfig
from tokenloom.errors import UserError, require_extra
from tokenloom.export.format import Export, ExportFormat
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.export.trial import tried
from tokenloom.protocol.specials import closes_prompts
from tokenloom.runtime.workspace import flush, open_workspace, target_of
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.views.summary import Exported

_CLOSED_PROMPTS = (
    "This tokenizer ends every text with {}, so where a runtime follows that, every prompt looks "
    "finished. For generating, export a copy made by: tokenloom extend specials.add_eos=false"
)


def export(config: ExportConfig, run: Run) -> Exported:
    form = EXPORT_FORMATS[str(config.format)]
    if config.weights and form.name != "gguf":
        raise UserError(f"format={form.name} holds no weights. Use format=gguf, or leave them out.")
    if config.converter and not config.weights:
        raise UserError("converter is for a model's weights. Pass weights=true too.")
    if form.extra:
        require_extra(form.extra, f"format={form.name}")
    target = _target(config, form)

    with open_workspace(target) as workspace, run.progress.stage("Exporting"):
        form.check_target(target, overwrite=config.overwrite)
        [tokenizer] = run.load([config.tokenizer])
        planned = _plan(config, form, tokenizer, run)
        planned.write(built := workspace.scratch / target.name)
        planned = tried(form, planned, tokenizer.spec, built)
        if eos := closes_prompts(tokenizer):
            planned = replace(planned, notes=[*planned.notes, _CLOSED_PROMPTS.format(eos)])
        flush(workspace.scratch)
        form.check_target(target, overwrite=config.overwrite)  # one may have come meanwhile
        if target.is_dir():  # the workspace puts it back if the run is stopped here
            target.rename(workspace.root / "replaced")
        for file in form.files_of(target):
            (workspace.scratch / file.name).replace(file)
    return Exported(target, form.files_of(target)[:-1], form.runtime, planned)


def _target(config: ExportConfig, form: ExportFormat) -> Path:
    target = target_of(config.out) if config.out else target_of(None).with_suffix(form.ending)
    named = [
        f.name for f in EXPORT_FORMATS.values() if f.ending and f.ending == target.suffix.lower()
    ]
    llama3 = form.name == "tiktoken" and target.suffix == ".model"  # so Meta names its rank file
    if named and named != [form.name] and not llama3:
        raise UserError(
            f"out={config.out} names a {named[0]} file, but format={form.name}. Change either."
        )
    source = Path(config.tokenizer).expanduser()
    if target.exists() and source.exists() and target.samefile(source):
        raise UserError(
            f"out={config.out} is the tokenizer that is being exported, and whatever else it "
            "holds, such as weights, would be lost. Choose another out."
        )
    if target.is_dir() and not form.is_folder:
        raise UserError(
            f"out={target} is a folder. Name a file, such as out={target}/vocab{form.ending}."
        )
    if form.is_folder and (os.path.ismount(target) or Path.cwd().is_relative_to(target)):
        raise UserError(f"out={target} is a mount or the working folder. Choose a new folder.")
    return target


def _plan(config: ExportConfig, form: ExportFormat, tokenizer: LoadedTokenizer, run: Run) -> Export:
    files = None if config.tokenizer in run.loaded else Files(config.tokenizer)
    if not config.weights:
        return form.plan(tokenizer, files)
    from tokenloom.export.gguf_weights import plan_whole_model

    return plan_whole_model(tokenizer, files, config.converter)
