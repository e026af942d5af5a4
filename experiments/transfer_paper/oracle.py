"""What choosing checkpoints on test data is worth. This breaks the protocol on purpose.

The paper's released script scores the target test set every four steps and reports its best.

python experiments/transfer_oracle.py
"""

import dataclasses
import statistics
import tempfile

import jax
import numpy as np
from cells import Table, print_table
from etils import epath
from sweeping import Sweep, percent
from transfer_paper import DIRECTIONS, SETS, SYSTEMS, Task

from lengthxfer import console
from lengthxfer.config import NUM_FOLDS, flat_defaults
from lengthxfer.data.splits import load_transfer_data, stratified_folds
from lengthxfer.evaluation.published import published_scores
from lengthxfer.sweeps import plan
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import CnnReader
from lengthxfer.training import loop
from lengthxfer.training.compilation_cache import keep_compiled_programs
from lengthxfer.training.devices import Devices

TASKS = [Task(name, direction) for name in SETS for direction in DIRECTIONS]
COMPARED = ("CNN", "LeTraNets")
STEPS_BETWEEN_LOOKS = 4


def oracle(system: str, name: str, direction: str) -> dict[str, float]:
    """The first fold, with the test set in place of its held-out texts."""
    keep_compiled_programs()
    (config,) = plan.configs(None, [Task(name, direction).row(system)])
    data, reader = load_transfer_data(**config.data), CnnReader(config, raw=False)
    both = data.source + data.scored
    training = stratified_folds(data.source.labels, NUM_FOLDS, config.seed)[0][0]
    split = training, np.arange(len(data.source.texts), len(both.texts))
    documents, devices = reader.read(both.texts, [])[0], Devices(tuple(jax.devices()))
    folds = Folds(config, reader, documents, both.labels, 2, devices, splits=[split])
    with tempfile.TemporaryDirectory() as folder:
        honest = folds.plan(0, epath.Path(folder))
        patience = honest.patience * honest.validate_every // STEPS_BETWEEN_LOOKS  # As many steps.
        run = dataclasses.replace(honest, validate_every=STEPS_BETWEEN_LOOKS, patience=patience)
        stages = loop.train(folds.trainer, run).progress.finished_stages
    return {"accuracy": stages[-1][loop.SCORE]}


def main() -> None:
    honest = (task.row(system) for system in (*COMPARED, "TF-IDF") for task in TASKS)
    sweep, table = Sweep(honest, fixed=flat_defaults("transfer")), Table("transfer_oracle")
    rows = {
        "Constant answer": [sweep[task.row("CNN")]["constant"] for task in TASKS],
        "TF-IDF": [sweep.folds(task.row("TF-IDF"))[0] for task in TASKS],
    }
    for system in COMPARED:
        model = SYSTEMS[system]["model.name"]
        ways = {
            "stopped on source texts": [sweep.folds(task.row(system))[0] for task in TASKS],
            "oracle": [table.cell(oracle, system, x.name, x.direction) for x in TASKS],
            "published": [published_scores(model, *task) for task in TASKS],
        }
        rows |= {f"{system}, {way}": scores for way, scores in ways.items()}

    def cells(scores: list) -> list[str]:
        values = [each["accuracy"] for each in scores]
        return [percent(x) for x in (*values, statistics.fmean(values))]

    titles = [f"{name.upper()} {way}" for name in SETS for way in ("L>S", "S>L")]
    print_table(["First fold", *titles, "Mean"], [[k, *cells(x)] for k, x in rows.items()])


if __name__ == "__main__":
    console.set_up_process()
    main()
