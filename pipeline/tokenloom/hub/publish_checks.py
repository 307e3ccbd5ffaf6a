"""`check`, as `publish` applies it: an error stops it, unless the base has the same fault."""

from tokenloom.config.schema import GIVEN_IN_PYTHON
from tokenloom.errors import UserError
from tokenloom.hub.upload import StagedUpload
from tokenloom.measure.checks.examine import examine_in_child
from tokenloom.measure.checks.finding import Finding
from tokenloom.tokenizer.loading import Pretrained


def check_upload(upload: StagedUpload, name: str, *, force: bool) -> tuple[Pretrained, list[str]]:
    """The upload's tokenizer, and what to warn of. `name` is what the user calls it."""

    def as_named(text: str) -> str:
        return text.replace(str(upload.folder), name)

    try:
        examined = examine_in_child(str(upload.folder))
    except UserError as error:
        raise UserError(as_named(str(error))) from None
    errors = [each for each in examined.findings if each.severity == "error"]
    if examined.pretrained is None:
        raise UserError(as_named(f"{name} doesn't load: {errors[0].example}.\n{errors[0].remedy}"))
    inherited = _inherited(errors, upload.config.get("base"))
    own = [each for each in errors if each not in inherited]
    if own and not force:
        more = f" (and {len(own) - 1} more)" if len(own) > 1 else ""
        raise UserError(
            as_named(f"{name} fails the check {own[0].name}{more}: {own[0].message}\n")
            + f"{own[0].remedy} tokenloom check shows the details, and force=true publishes anyway."
        )
    warnings = [each for each in examined.findings if each.severity == "warning"]
    return examined.pretrained, [
        as_named(f"{prefix}{each.name}: {each.message}")
        for prefix, some in (("Forced past ", own), ("As in the base, ", inherited), ("", warnings))
        for each in some
    ]


def _inherited(errors: list[Finding], base: str | None) -> list[Finding]:
    if not errors or base is None or base == GIVEN_IN_PYTHON:
        return []
    try:
        faults = {(each.name, each.subject) for each in examine_in_child(base).findings}
    except UserError:  # the base is gone, so nothing shows whose faults these are
        return []
    return [each for each in errors if (each.name, each.subject) in faults]
