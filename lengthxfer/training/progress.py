"""The records of a training: where it stands, and how it went."""

import dataclasses
from typing import Any

ACCURACY = "validation_accuracy"  # Early stopping maximises it.
LOSS = "validation_loss"


@dataclasses.dataclass(frozen=True)
class Work:
    """What some steps did, and how long they took without validation.

    Attributes:
        seconds_at_peak: What their operations would take at the devices' peak rate.
        waiting_seconds: Of `seconds`, those in which the devices lacked a batch.
    """

    tokens: float = 0.0
    seconds_at_peak: float = 0.0
    seconds: float = 0.0
    waiting_seconds: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Work(*(a + b for a, b in pairs))

    def rates(self) -> dict[str, float]:
        """Returns the speed, the model FLOP utilisation, and the share spent waiting for input."""
        totals = self.tokens, self.seconds_at_peak, self.waiting_seconds
        rates = (total / self.seconds if self.seconds else 0.0 for total in totals)
        return dict(zip(("tokens_per_second", "mfu", "input_wait_share"), rates, strict=True))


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
    work: Work = Work()

    def __post_init__(self) -> None:
        if isinstance(self.work, dict):  # As JSON gives it back.
            self.work = Work(**self.work)

    @property
    def stage(self) -> int:
        return len(self.finished_stages)

    def end_stage(self, name: str) -> None:
        record = {"name": name, "steps": self.stage_step, "best_step": self.best_step}
        self.finished_stages.append(record | self.best_metrics)
        self.stage_step, self.best_step, self.best_metrics = 0, 0, {}

    def reopen_stage(self) -> None:
        """Undoes `end_stage`."""
        record = self.finished_stages.pop()
        del record["name"]
        self.stage_step, self.best_step = record.pop("steps"), record.pop("best_step")
        self.best_metrics = record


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
    work: Work = Work()

    @property
    def steps(self) -> int:
        return sum(stage["steps"] for stage in self.stages)

    def followed_by(self, later: "History") -> "History":
        """Joins two trainings as the stages of one."""
        resumed_from_step = self.resumed_from_step
        if later.resumed_from_step:
            resumed_from_step = self.steps + later.resumed_from_step
        seconds = self.earlier_seconds + later.earlier_seconds
        stages, work = self.stages + later.stages, self.work + later.work
        return History(stages, resumed_from_step, seconds, later.fast_path, work)
