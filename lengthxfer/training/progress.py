"""The records of a training: where it stands, and how it went."""

import dataclasses
from typing import Any

ACCURACY = "validation_accuracy"  # Early stopping maximises it.
LOSS = "validation_loss"  # Where it is reported, it breaks ties. Without an accuracy, it decides.


@dataclasses.dataclass
class Progress:
    """Where a training stands. Batches and random keys follow from this, so it resumes exactly."""

    step: int = 0  # Over all stages.
    stage_step: int = 0
    best_metrics: dict[str, float] = dataclasses.field(default_factory=dict)  # In this stage.
    best_step: int = 0  # The `stage_step` of those metrics.
    seconds: float = 0.0
    finished_stages: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def stage(self) -> int:
        return len(self.finished_stages)


@dataclasses.dataclass(frozen=True)
class History:
    """How a finished training went.

    Attributes:
        stages: For each, its `name`, `steps`, `best_step` and validation metrics there.
        earlier_seconds: Spent before the step that it resumed from.
    """

    stages: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    resumed_from_step: int = 0
    earlier_seconds: float = 0.0
    fast_path: bool = False

    @property
    def steps(self) -> int:
        return sum(stage["steps"] for stage in self.stages)

    def followed_by(self, later: "History") -> "History":
        """Joins two trainings as the stages of one."""
        resumed_from_step = self.resumed_from_step
        if later.resumed_from_step:
            resumed_from_step = self.steps + later.resumed_from_step
        seconds = self.earlier_seconds + later.earlier_seconds
        return History(self.stages + later.stages, resumed_from_step, seconds, later.fast_path)
