"""The packaged `conf/` folder: Hydra's groups, and the defaults that they compose to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from tokenloom.errors import UserError, suggest
from tokenloom.runtime.process import STATE_LOCK

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it at the root.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

GROUPS = ("normalizer", "pre_tokenizer", "model", "chat")


def choices(group: str) -> list[str]:
    """The names that a user picks from. `base` and `custom` follow from other keys."""
    return sorted({file.stem for file in (CONF / group).glob("*.yaml")} - {"base", "custom"})


def choice_file(group: str, name: Any) -> Path:
    by_name = {file.stem: file for file in (CONF / group).glob("*.yaml")}
    if not isinstance(name, str) or name not in by_name:
        remedy = suggest(str(name), choices(group))
        if "," in str(name):
            remedy = "To sweep over several, add -m."
        raise UserError(f"{group}={name} is not a choice. {remedy}")
    return by_name[name]


def compose_defaults(command: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Have Hydra compose a command's config with these choices of group."""
    overrides = [f"{group}={choice_file(group, name).stem}" for group, name in chosen.items()]
    return deepcopy(_compose(command, *overrides))


@cache
def _compose(command: str, *overrides: str) -> dict[str, Any]:
    with STATE_LOCK, _own_hydra():
        from hydra import compose, initialize_config_dir
        from omegaconf import OmegaConf

        with initialize_config_dir(str(CONF), version_base="1.3"):
            composed = OmegaConf.to_container(compose(command, list(overrides)))
    assert isinstance(composed, dict)
    return {str(name): value for name, value in composed.items()}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself, and Hydra keeps its state in singletons."""
    from hydra.core.global_hydra import GlobalHydra
    from hydra.core.singleton import Singleton
    from hydra.core.utils import JobRuntime
    from hydra.version import VersionBase

    instances = Singleton._instances
    kinds: list[type] = [GlobalHydra, JobRuntime, VersionBase]
    callers = {kind: instances.pop(kind) for kind in kinds if kind in instances}
    try:
        yield
    finally:
        for kind in kinds:
            instances.pop(kind, None)
        instances.update(callers)
