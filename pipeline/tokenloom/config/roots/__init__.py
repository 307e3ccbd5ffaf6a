"""The schema of each command. `--help` and the reference of keys are made from these."""

from typing import Any

from tokenloom.config.roots.adapt import ExtendConfig, PruneConfig, TransplantConfig
from tokenloom.config.roots.check import CheckConfig
from tokenloom.config.roots.evaluate import EvaluateConfig
from tokenloom.config.roots.export import ExportConfig
from tokenloom.config.roots.inspect import InspectConfig
from tokenloom.config.roots.publish import PublishConfig
from tokenloom.config.schema import TrainConfig

ROOTS: dict[str, Any] = {
    "train": TrainConfig,
    "count": TrainConfig,
    "evaluate": EvaluateConfig,
    "inspect": InspectConfig,
    "check": CheckConfig,
    "extend": ExtendConfig,
    "prune": PruneConfig,
    "transplant": TransplantConfig,
    "export": ExportConfig,
    "publish": PublishConfig,
}
