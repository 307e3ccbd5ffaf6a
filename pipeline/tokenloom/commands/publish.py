"""`tokenloom publish`: a tokenizer or model folder in, one Hub commit out."""

import tempfile
from functools import partial
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.hub.cards import card_for, stated_metadata
from tokenloom.hub.changes import Proposal
from tokenloom.hub.connection import LOGIN, Connection
from tokenloom.hub.publisher import (
    PublishedCommit,
    Publisher,
    check_acceptable,
    check_destination,
    find_destination,
)
from tokenloom.hub.upload import check_upload, choose_files, save_loaded, stage_upload
from tokenloom.views.publication import Publication


def publish(config: PublishConfig, run: Run) -> Publication:
    check_destination(config)
    stated = stated_metadata(config)
    hub = Connection(config.repo, run.progress)
    if not hub.token and not config.dry_run:
        raise UserError(f"You are not logged in to the Hub. {LOGIN}")

    with tempfile.TemporaryDirectory() as scratch:
        name = config.tokenizer
        if name in run.loaded:
            name = f"{scratch}/loaded"
            save_loaded(run.loaded[config.tokenizer], Path(name))
        upload = stage_upload(choose_files(name, run.progress), Path(scratch, "upload"), hub.token)
        with run.progress.stage("Checking"):
            tokenizer, notes = check_upload(upload, config.tokenizer, force=config.force)
        card = card_for(upload, tokenizer, config.repo)
        proposal = Proposal(upload, tokenizer, card, stated, config.force)

        if config.dry_run:
            found = hub.retrying(partial(find_destination, hub, config, proposal))
            hub.retrying(partial(check_acceptable, hub, config, found))
            published = PublishedCommit(
                found, found.existing_commit, found.pull_request, committed=False
            )
            if not hub.token:
                notes.append(f"Without a login, private repositories don't show. {LOGIN}")
        else:
            published = Publisher(hub, config, proposal).run(run.progress)
    return Publication(config, published, upload.left_out, upload.notes + notes)
