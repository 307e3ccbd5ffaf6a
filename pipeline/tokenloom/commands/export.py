"""`tokenloom export`: a tokenizer in, the files of another runtime out."""

from dataclasses import replace
from importlib.util import find_spec

from tokenloom.commands.run import Run
from tokenloom.config.commands import ExportConfig
from tokenloom.errors import UserError, how_to_install
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.protocol.specials import closes_prompts
from tokenloom.runtime.workspace import flush, open_workspace, target_of
from tokenloom.tokenizer.files import Files
from tokenloom.views.summary import Exported

_CLOSED_PROMPTS = (
    "This tokenizer ends every text with {}, so where a runtime follows that, every prompt looks "
    "finished. For generating, export a copy made by: tokenloom extend specials.add_eos=false"
)


def export(config: ExportConfig, run: Run) -> Exported:
    name, form = config.tokenizer, EXPORT_FORMATS[str(config.format)]
    if (library := form.library) and not find_spec(library):
        raise UserError(
            f"format={form.name} needs the {library} library: {how_to_install(library)}."
        )
    target = target_of(config.out) if config.out else target_of(None).with_suffix(f".{form.name}")
    if (ending := target.suffix[1:].lower()) in EXPORT_FORMATS and ending != form.name:
        raise UserError(
            f"out={config.out} names a {ending} file, but format={form.name}. Change either."
        )
    if target.is_dir():
        raise UserError(
            f"out={target} is a folder. Name a file, such as out={target}/vocab.{form.name}."
        )

    with open_workspace(target) as workspace, run.progress.stage("Exporting"):
        form.check_target(target, overwrite=config.overwrite)
        [tokenizer] = run.load([name])
        planned = form.plan(tokenizer, None if name in run.loaded else Files(name))
        if eos := closes_prompts(tokenizer):
            planned = replace(planned, notes=[*planned.notes, _CLOSED_PROMPTS.format(eos)])
        planned.write(workspace.scratch / target.name)
        flush(workspace.scratch)
        form.check_target(target, overwrite=config.overwrite)  # one may have come meanwhile
        for file in form.files_of(target):
            (workspace.scratch / file.name).replace(file)
    return Exported(target, form.files_of(target)[:-1], form.runtime, planned)
