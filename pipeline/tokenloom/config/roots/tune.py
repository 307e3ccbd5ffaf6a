"""The keys of tuning."""

from dataclasses import dataclass

from tokenloom.config.schema import key


@dataclass(frozen=True)
class TuneConfig:
    minutes: float | None = key(None, "train the new rows for so long", low=0)
    steps: int | None = key(
        None, "train the new rows for so many steps, which repeats a run exactly", low=0
    )
    batch_tokens: int | None = key(
        None, "tokens in a step, for each process; 256 on a CPU and 2048 on a GPU", low=16
    )
