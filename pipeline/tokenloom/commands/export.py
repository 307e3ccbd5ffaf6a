"""`tokenloom export`: a tokenizer in, the files of another runtime out."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.commands import ExportConfig
from tokenloom.errors import UserError
from tokenloom.export import gguf, tiktoken
from tokenloom.export.gguf_specials import Surroundings, surroundings_of
from tokenloom.runtime.workspace import flush, open_workspace, target_of
from tokenloom.tokenizer.files import Files
from tokenloom.views.export import Exported


def export(config: ExportConfig, run: Run) -> Exported:
    name = config.tokenizer
    kind = gguf if config.format == "gguf" else tiktoken
    if kind is gguf:
        gguf.require_library()
    target = target_of(config.out)
    if not config.out:
        target = target.with_suffix(f".{config.format}")
    if (named := target.suffix[1:].lower()) in {"gguf", "tiktoken"} - {config.format}:
        raise UserError(
            f"out={config.out} names a {named} file, but format={config.format}. Change either."
        )
    if target.is_dir():
        raise UserError(
            f"out={target} is a folder. Name a file, such as out={target}/vocab.{config.format}."
        )
    files: list[Path] = kind.files_of(target)

    with open_workspace(target) as workspace, run.progress.stage("Exporting"):
        _check_target(target, files, kind.is_ours, overwrite=config.overwrite)
        [source] = run.load([name])
        if kind is gguf:
            around = Surroundings() if name in run.loaded else surroundings_of(Files(name))
            export = gguf.plan(source, around)
        else:
            export = tiktoken.plan(source)
        export.write(workspace.scratch / target.name)
        flush(workspace.scratch)
        _check_target(target, files, kind.is_ours, overwrite=config.overwrite)  # it may be new
        for file in files:
            (workspace.scratch / file.name).replace(file)
    return Exported(target, [file for file in files if file != target], kind.RUNTIME, export)


def _check_target(
    target: Path, files: Sequence[Path], is_ours: Callable[[Path], bool], *, overwrite: bool
) -> None:
    if not (there := [file for file in files if file.exists()]):
        return
    if not all(file.is_file() for file in there) or not is_ours(target):
        raise UserError(
            f"{there[-1]} is not an export of this format by tokenloom, so it is never replaced. "
            "Choose another out."
        )
    if not overwrite:
        raise UserError(f"{there[-1]} already exists. Pass overwrite=true to replace it.")
