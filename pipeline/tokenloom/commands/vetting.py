"""`check`, as `publish` applies it: an error stops it, unless the base has the same fault."""

from tokenloom.commands.check import findings_of
from tokenloom.config.schema import GIVEN_IN_PYTHON
from tokenloom.errors import UserError
from tokenloom.hub.parcel import Parcel
from tokenloom.measure.checks.examine import Examined, examine
from tokenloom.measure.checks.finding import Finding
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.loading import Pretrained


def vet(parcel: Parcel, name: str, *, force: bool) -> tuple[Pretrained, list[str]]:
    """The parcel's tokenizer, and what to warn of. `name` is what the user calls it."""

    def said(text: str) -> str:
        return text.replace(str(parcel.folder), name)

    try:
        with Child() as child:
            examined: Examined = child.call(examine, str(parcel.folder))
    except UserError as error:
        raise UserError(said(str(error))) from None
    errors = [each for each in examined.findings if each.severity == "error"]
    if examined.pretrained is None:
        raise UserError(said(f"{name} doesn't load: {errors[0].example}.\n{errors[0].remedy}"))
    inherited = _inherited(errors, parcel.config.get("base"))
    own = [each for each in errors if each not in inherited]
    if own and not force:
        more = f" (and {len(own) - 1} more)" * (len(own) > 1)
        raise UserError(
            said(f"{name} fails the check {own[0].name}{more}: {own[0].message}\n")
            + f"{own[0].remedy} tokenloom check shows the details, and force=true publishes anyway."
        )
    warnings = [each for each in examined.findings if each.severity == "warning"]
    return examined.pretrained, [
        said(f"{prefix}{each.name}: {each.message}")
        for prefix, some in (("Forced past ", own), ("As in the base, ", inherited), ("", warnings))
        for each in some
    ]


def _inherited(errors: list[Finding], base: str | None) -> list[Finding]:
    if not errors or base is None or base == GIVEN_IN_PYTHON:
        return []
    try:
        faults = {(each.name, each.subject) for each in findings_of(base)}
    except UserError:  # the base is gone, so nothing shows whose faults these are
        return []
    return [each for each in errors if (each.name, each.subject) in faults]
