"""`tokenloom count`: a corpus in, a counts folder out."""

from tokenloom.commands.counting import check_inputs, obtain_counts, open_given_counts
from tokenloom.commands.run import Run
from tokenloom.config.schema import TrainConfig
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.errors import UserError
from tokenloom.folder.design import plan_design
from tokenloom.runtime.budget import plan_budget
from tokenloom.views.summary import Summary


def count(config: TrainConfig, run: Run) -> Summary:
    if len(config.counts) == 1:
        raise UserError("count reads a corpus, or adds two or more counts folders. Give either.")
    budget, given = plan_budget(config.threads, config.memory), open_given_counts(config)
    design = plan_design(config, run.base, given[0].pipeline if given else None)
    inputs = check_inputs(design.config, run, given, design.pipeline, design.specials.cut)

    with run.start((design, inputs.identity), budget) as workspace:
        sample_bytes = max(config.running_text or RUNNING_TEXT_BYTES, HELD_OUT_BYTES)
        counts, resumed = obtain_counts(inputs, workspace, budget, run.progress, sample_bytes)
        workspace.commit(counts.folder, "counts", overwrite=config.overwrite)
    return Summary(run.target, counts.manifest | {"resumed_shards": resumed})
