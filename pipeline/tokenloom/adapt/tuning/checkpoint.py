"""The state of a run, in a file that only the same job finds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    digest: str
    state: Mapping[str, Tensor]

    @property
    def path(self) -> Path:
        return self.folder / f"tuning-{VERSION}-{self.digest}.safetensors"

    def restore(self) -> tuple[int, float]:
        """Fill `state`, and give the steps and seconds spent. Without a sound file, none were."""
        try:
            with safe_open(self.path, "pt") as file:
                for name, tensor in self.state.items():
                    tensor.copy_(file.get_tensor(name))
                spent = file.metadata()
        except (FileNotFoundError, SafetensorError):
            return 0, 0.0
        return int(spent["steps"]), float(spent["seconds"])

    def save(self, steps: int, seconds: float) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / "tuning.partial"
        with partial.open("wb") as file:
            file.write(save(dict(self.state), {"steps": str(steps), "seconds": str(seconds)}))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)
