"""The tasks and systems of Amplayo, Lim and Hwang (2019), as rows of a sweep."""

from typing import Any, NamedTuple

from experiments.common.configs import paper_recipe

SETS = ("mov_en", "res_en", "mov_ko")
RATED_SETS = ("res_en", "mov_ko")
DIRECTIONS = {"long_to_short": "Long to short", "short_to_long": "Short to long"}

# To add a row to Table 3 and Figure 3, give its title and overrides here.
SYSTEMS: dict[str, dict[str, Any]] = {
    "BoW": {"model.name": "bow"},
    "TF-IDF": {"model.name": "tfidf"},
    "CNN": {"model.name": "cnn"},
    "CNNx2": {"model.name": "cnnx2"},
    "SCL": {"model.name": "scl"},
    "NeuSCL": {"model.name": "neuscl"},
    "SCL+CNN": {"model.name": "scl_cnn"},
    "NeuSCL+CNN": {"model.name": "neuscl_cnn"},
    "MILNet": {"model.name": "milnet"},
    "MASM+CNN": {"model.name": "masm_cnn"},
    "BaggedCNN": {"model.name": "bagged_cnn"},
    "LeTraNets": {"model.name": "letranets"},
}
_ONE_WAY = {"MILNet": "long_to_short", "MASM+CNN": "short_to_long"}


class Task(NamedTuple):
    name: str
    direction: str
    labels: str = "polarity"

    @property
    def title(self) -> str:
        return self.name.upper() + ("" if self.labels == "polarity" else ", 5 classes")

    @property
    def in_channel(self) -> "Task":
        """The task that scores the same texts, after training on texts of their own length."""
        length = self.direction.split("_to_")[1]
        return self._replace(direction=f"{length}_to_{length}")

    def shipped(self, suffix: str = "") -> dict[str, Any]:
        """Returns the set's shipped config on this task, or with a suffix its `*_best` one."""
        config = self.name + suffix
        return {"config": config, "data.direction": self.direction, "data.labels": self.labels}

    def base_row(self) -> dict[str, Any]:
        """Returns the paper's recipe on this task."""
        return paper_recipe(self.name) | self.shipped()

    def row(self, system: str, overrides: Any = ()) -> dict[str, Any]:
        return self.base_row() | SYSTEMS[system] | dict(overrides)


def tasks(direction: str, *labels: str) -> list[Task]:
    """Returns a direction's tasks, in the order of the paper's columns."""
    every = (
        Task(name, direction, kind) for name in SETS for kind in labels or ("polarity", "fine")
    )
    return [task for task in every if task.labels == "polarity" or task.name in RATED_SETS]


def systems(direction: str) -> list[str]:
    return [title for title in SYSTEMS if _ONE_WAY.get(title, direction) == direction]
