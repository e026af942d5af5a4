"""Settles what the paper leaves open in LeTraNets, on one fold and never on test.

python experiments/choose_settings.py
"""

from typing import Any

import jax
import numpy as np
from cells import Table, print_table, run

from lengthxfer.data.splits import load_transfer_data
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.flags import load_config
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import CnnReader
from lengthxfer.training.devices import Devices

ON_DEV = {"data.score_on": "dev", "train.folds": 1}
READING_TASKS = [
    ("mov_en", "short_to_long"),
    ("res_en", "short_to_long"),
    ("mov_ko", "short_to_long"),
    ("res_en", "long_to_short"),
]


def regularization(weight: float) -> dict[str, float]:
    results, _ = run("mov_en", ON_DEV | {"model.prediction_regularization": weight})
    return {"validation_accuracy": results["validation_accuracy"]}


def readings(name: str, direction: str) -> dict[str, float]:
    """Dev accuracy of one trained model under each way to get an answer from its heads."""
    overrides: dict[str, Any] = ON_DEV | {"data.direction": direction}
    _, folder = run(name, overrides)
    config = load_config(name)
    config.update_from_flattened_dict(overrides)
    data = load_transfer_data(**config.data)
    reader = CnnReader(config, raw=False)
    source, scored = reader.read(data.source.texts, data.scored.texts)
    devices = Devices(tuple(jax.devices()))
    folds = Folds(config, reader, source, data.source.labels, 2, devices)
    params = folds.train(0, folder / "fold_0").params  # Only restores: the run has finished.

    def predict(documents: list) -> dict[str, np.ndarray]:
        return folds.predict(params, documents)

    heads = predict(scored)
    alone = predict([[segment] for document in scored for segment in document])["joint"]
    starts = np.cumsum([0, *map(len, scored[:-1])])
    answers = {
        "joint head, document": heads["joint"],
        "joint head, mean over segments": np.add.reduceat(np.log(alone), starts),
        "joint head, text as one segment": predict([[np.hstack(d)] for d in scored])["joint"],
        "sum of the three heads": heads["joint"] + heads["lone"] + heads["bag"],
    }
    return {reading: accuracy(each, data.scored.labels) for reading, each in answers.items()}


def main() -> None:
    table = Table("choose_settings")
    print_table(
        ["Lambda", "Source validation accuracy"],
        [[str(x), table.cell(regularization, x)["validation_accuracy"]] for x in (0.01, 0.1, 1.0)],
    )
    cells = [table.cell(readings, *task) for task in READING_TASKS]
    print_table(
        ["Reading", *(f"{name.upper()} {way.replace('_', ' ')}" for name, way in READING_TASKS)],
        [[reading, *(cell[reading] for cell in cells)] for reading in cells[0]],
    )


if __name__ == "__main__":
    main()
