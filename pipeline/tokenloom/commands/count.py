"""`tokenloom count`: a corpus in, a counts folder out."""

from pathlib import Path

from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Plan, obtain_counts, plan_run
from tokenloom.config.schema import TrainConfig
from tokenloom.counts.samples import RUNNING_TEXT_BYTES
from tokenloom.errors import UserError
from tokenloom.runtime.budget import hold_libraries_to
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.views.summary import Summary

WRITES = "counts"


def plan(setup: Setup[TrainConfig]) -> Plan:
    if len(setup.config.counts) == 1:
        raise UserError("count reads a corpus, or adds two or more counts folders. Give either.")
    return plan_run(setup)


def run(plan: Plan, target: Path, progress: Progress, shared: Workspace | None = None) -> Summary:
    """Each run of a sweep owns its counts, so there is nothing to keep in `shared`."""
    with open_workspace(target) as workspace, hold_libraries_to(plan.budget):
        counts, resumed = obtain_counts(
            plan, workspace, progress, running_text_bytes=RUNNING_TEXT_BYTES
        )
        workspace.commit(counts.folder, "counts", overwrite=plan.design.config.overwrite)
    return Summary(target, counts.manifest | {"resumed_shards": resumed})
