"""What choosing checkpoints on test data is worth. This breaks the protocol on purpose.

The paper's released script trains on all source texts, for every epoch of every stage. About every
third step it scores each head on the target test set, and it reports the best score of them all.

python -m experiments.transfer_paper.oracle
"""

import dataclasses
import statistics
import tempfile

from etils import epath
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed, make_config
from experiments.common.tables import percent, print_table
from experiments.common.training import Sweep, cached
from experiments.transfer_paper.paper import DIRECTIONS, SETS, Task
from lengthxfer.config import flat_defaults
from lengthxfer.data.splits import Splits
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.fit import build_method
from lengthxfer.inference.networks import predict
from lengthxfer.tasks import transfer
from lengthxfer.training import loop
from lengthxfer.training.compilation_cache import keep_compiled_programs
from lengthxfer.training.progress import ACCURACY
from lengthxfer.training.stages import Params

TASKS = [Task(name, direction) for name in SETS for direction in DIRECTIONS]
HEADS = ("lone", "bag", "joint")
SCORE_EVERY = 3


@cached("released_oracle")
def oracle(config: ConfigDict) -> dict[str, float]:
    """Returns the best test accuracy of any head at any look, and the joint head's at the last."""
    keep_compiled_programs()
    data = transfer.load_data(config)
    source = data.splits
    splits = Splits.of(source.classes, source.labelled, data.scored, segmenter=source.segmenter)
    method, looks = build_method(changed(config, {"train.folds": 1}), splits), []
    test = method.batches(0).validation

    def look(params: Params, head: str) -> dict[str, float]:
        heads = predict(method.model, params, test, method.trainer.devices, all_heads=True).heads
        looks.append({name: accuracy(heads[name], data.scored.labels) for name in HEADS})
        return {ACCURACY: looks[-1]["joint"]}

    with tempfile.TemporaryDirectory() as folder:
        usual = method.plan(0, epath.Path(folder))
        run = dataclasses.replace(usual, validate=look, validate_every=SCORE_EVERY, patience=None)
        loop.train(method.trainer, run)
    best = max(max(each.values()) for each in looks)
    return {"accuracy": best, "last": looks[-1]["joint"], "looks": len(looks)}


def main() -> None:
    sweep = Sweep((task.row("LeTraNets") for task in TASKS), fixed=flat_defaults("transfer"))
    honest = [sweep[task.row("LeTraNets")] for task in TASKS]
    oracles = [oracle(make_config(task.row("LeTraNets"))) for task in TASKS]
    rows = {
        "Constant answer": [each["constant"] for each in honest],
        "Stopped on source texts, five folds": honest,
        "The oracle's run at its last step, joint head": [{"accuracy": x["last"]} for x in oracles],
        "Oracle": oracles,
        "Published": [published_scores("letranets", *task) for task in TASKS],
    }

    def cells(scores: list) -> list[str]:
        values = [each["accuracy"] for each in scores]
        return [percent(x) for x in (*values, statistics.fmean(values))]

    titles = [f"{name.upper()} {way}" for name in SETS for way in ("L>S", "S>L")]
    print_table(["LeTraNets", *titles, "Mean"], [[k, *cells(x)] for k, x in rows.items()])


if __name__ == "__main__":
    script.start(main)
