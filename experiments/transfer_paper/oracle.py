"""What choosing checkpoints on test data is worth. This breaks the protocol on purpose.

The paper's released script scores the target test set every four steps and reports its best.

python -m experiments.transfer_paper.oracle
"""

import dataclasses
import statistics
import tempfile

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.store import stored
from experiments.common.sweep import Sweep
from experiments.common.tables import percent, print_table
from experiments.transfer_paper.paper import DIRECTIONS, SETS, SYSTEMS, Task
from lengthxfer.config import flat_defaults
from lengthxfer.data.splits import Fold
from lengthxfer.data.transfer_splits import load_transfer_data
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.fit import build_method
from lengthxfer.training import loop
from lengthxfer.training.compilation_cache import keep_compiled_programs
from lengthxfer.training.progress import ACCURACY

TASKS = [Task(name, direction) for name in SETS for direction in DIRECTIONS]
COMPARED = ("CNN", "LeTraNets")
VALIDATE_EVERY = 4


@stored("oracle")
def oracle(config: ConfigDict) -> dict[str, float]:
    """Trains the first fold with the test set in place of its validation texts."""
    keep_compiled_programs()
    data = load_transfer_data(config)
    both = data.splits.labelled + data.scored
    test = np.arange(len(data.splits.labelled.texts), len(both.texts))
    fold = Fold(data.splits.folds[0].training, test)
    method = build_method(config, dataclasses.replace(data.splits, labelled=both, folds=[fold]))
    with tempfile.TemporaryDirectory() as folder:
        usual = method.plan(0, epath.Path(folder))
        patience = usual.patience * usual.validate_every // VALIDATE_EVERY  # As many steps.
        run = dataclasses.replace(usual, validate_every=VALIDATE_EVERY, patience=patience)
        _, history = loop.train(method.trainer, run)
    return {"accuracy": history.stages[-1][ACCURACY]}


def main() -> None:
    honest = (task.row(system) for system in (*COMPARED, "TF-IDF") for task in TASKS)
    sweep = Sweep(honest, fixed=flat_defaults("transfer"))
    rows = {
        "Constant answer": [sweep[task.row("CNN")]["constant"] for task in TASKS],
        "TF-IDF": [sweep.folds(task.row("TF-IDF"))[0] for task in TASKS],
    }
    for system in COMPARED:
        model = SYSTEMS[system]["model.name"]
        ways = {
            "stopped on source texts": [sweep.folds(task.row(system))[0] for task in TASKS],
            "oracle": [oracle(make_config(task.row(system))) for task in TASKS],
            "published": [published_scores(model, *task) for task in TASKS],
        }
        rows |= {f"{system}, {way}": scores for way, scores in ways.items()}

    def cells(scores: list) -> list[str]:
        values = [each["accuracy"] for each in scores]
        return [percent(x) for x in (*values, statistics.fmean(values))]

    titles = [f"{name.upper()} {way}" for name in SETS for way in ("L>S", "S>L")]
    print_table(["First fold", *titles, "Mean"], [[k, *cells(x)] for k, x in rows.items()])


if __name__ == "__main__":
    script.start(main)
