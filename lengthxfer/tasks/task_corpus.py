"""A classify task's own texts as a pretraining corpus, and keeping its test texts out of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import default_config
from lengthxfer.data.holdout_splits import has_own_test, load_holdout_data
from lengthxfer.errors import UserError
from lengthxfer.keys import TASK_CORPUS
from lengthxfer.pretrained import stored
from lengthxfer.storage import fingerprint, folder_path
from lengthxfer.tasks.workdir import CONFIG


def task_texts(data: Mapping[str, Any]) -> list[str]:
    """Returns the training and validation texts that a pretraining's `data` keys name."""
    task = default_config("classify")
    task.data.name = data["name"].removeprefix(TASK_CORPUS)
    for key in "variant", "min_words", "read":
        task.data[key] = data[key]
    # Files often come sorted by class, and a row that spans two texts would then learn of labels.
    return sorted(set(load_holdout_data(task).splits.labelled.texts), key=fingerprint)


def refuse_pretraining_on(scored: Sequence[str], config: ConfigDict) -> None:
    """Refuses weights that were pretrained on test texts, under another split of the same data."""
    if config.data.score_on != "test" or has_own_test(config.data):
        return
    for name, data in _pretrainings(config.model.pretrained):
        kind, _, source = data["name"].partition(TASK_CORPUS)
        is_same = not kind and _resolved(source) == _resolved(config.data.name)
        if is_same and (seen := set(scored).intersection(task_texts(data))):
            raise UserError(
                f"{name} was pretrained on {len(seen)} of this run's test texts; give both runs "
                "the same data.variant, data.min_words and columns"
            )


def _pretrainings(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a pretraining's workdir with its `data` keys, and then those that it continued."""
    visited = {""}
    while name not in visited:
        visited.add(name)
        folder = folder_path(name)
        folder = folder.parent.parent if folder.parent.name == "checkpoints" else folder
        if not (stored.is_workdir(str(folder)) and (folder / CONFIG).exists()):
            return
        try:
            config = json.loads((folder / CONFIG).read_bytes())["config"]
        except (ValueError, KeyError):
            raise UserError(f"{folder / CONFIG} is damaged") from None
        yield name, config["data"]
        name = config["train"].get("init_from") or config["model"]["pretrained"]


def _resolved(name: str) -> Path:
    return Path(name).expanduser().resolve()
