"""`tokenloom publish`: a tokenizer or model folder in, one Hub commit out."""

import tempfile
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.commands.vetting import vet
from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.hub.cards import card_for
from tokenloom.hub.changes import Changes, plan_changes
from tokenloom.hub.connection import LOGIN, Connection
from tokenloom.hub.delivery import Delivery, Receipt
from tokenloom.hub.destination import check_destination, stated_metadata
from tokenloom.hub.parcel import pack
from tokenloom.hub.protection import weigh_risks
from tokenloom.hub.repository import Snapshot
from tokenloom.hub.sources import open_source, save_loaded
from tokenloom.hub.survey import survey
from tokenloom.views.publication import Publication


def publish(config: PublishConfig, run: Run) -> Publication:
    progress = run.progress
    check_destination(config)
    stated = stated_metadata(config)
    hub = Connection(config.repo, progress)
    if not hub.token and not config.dry_run:
        raise UserError(f"You are not logged in to the Hub. {LOGIN}")
    with tempfile.TemporaryDirectory() as scratch:
        name = config.tokenizer
        if name in run.loaded:
            name = f"{scratch}/loaded"
            save_loaded(run.loaded[config.tokenizer], Path(name))
        parcel = pack(open_source(name, progress), Path(scratch, "parcel"), hub.token)
        with progress.stage("Checking"):
            tokenizer, notes = vet(parcel, config.tokenizer, force=config.force)
        card = card_for(parcel, tokenizer, config.repo)

        def plan(there: Snapshot) -> tuple[Changes, list[str]]:
            changes = plan_changes(parcel, card, stated, there)
            risks = weigh_risks(tokenizer, changes, there)
            if risks.objections and not config.force:
                raise UserError(
                    f"{risks.objections[0]}\nIds are bound to weights. Choose another repo, adapt "
                    "the model with extend or transplant, or pass force=true."
                )
            return changes, [f"Forced: {each}" for each in risks.objections] + risks.notes

        if config.dry_run:
            found = hub.retrying(lambda: survey(hub, config, plan))
            receipt = Receipt(found, found.holder, found.pull_request, committed=False)
            if not hub.token:
                notes.append(f"Without a login, private repositories don't show. {LOGIN}")
        else:
            receipt = Delivery(hub, config, plan).run(progress)
    return Publication(config, receipt, parcel.left_out, parcel.notes + notes)
