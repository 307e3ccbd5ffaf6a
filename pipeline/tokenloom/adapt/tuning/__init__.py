"""Train the new rows of a causal model, and nothing else. Importing this doesn't import torch."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from tokenloom.adapt.tuning.job import Tuned, TuningJob
from tokenloom.errors import UserError, how_to_install
from tokenloom.runtime.progress import Progress

__all__ = ["Tuned", "TuningJob", "check_tunable", "require_libraries", "tune_rows"]


def require_libraries() -> None:
    if missing := [name for name in ("torch", "accelerate") if not find_spec(name)]:
        raise UserError(
            f"Tuning needs {' and '.join(missing)}. "
            f"Leave out the tune keys, or {how_to_install('adapt')}."
        )


def check_tunable(model_config: Mapping[str, Any]) -> None:
    """Raise unless the model of this `config.json` can be tuned here."""
    require_libraries()
    from tokenloom.adapt.tuning.model import causal_class

    causal_class(model_config)


def tune_rows(job: TuningJob, progress: Progress) -> Tuned:
    from tokenloom.adapt.tuning.stages import tune

    return tune(job, progress)
