"""Settles what the paper leaves open in LeTraNets, on one fold and never on test.

python -m experiments.design_choices.settings
"""

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.tables import print_table
from experiments.common.training import cached, run, workdir
from experiments.transfer_paper.paper import Task
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.fitting.fit import fit
from lengthxfer.tasks import transfer

ON_DEV = {"data.score_on": "dev", "train.folds": 1}
LAMBDAS = (0.01, 0.1, 1.0)
TASKS = [
    Task("mov_en", "short_to_long"),
    Task("res_en", "short_to_long"),
    Task("mov_ko", "short_to_long"),
    Task("res_en", "long_to_short"),
]


@cached("lambda")
def validation_accuracy(config: ConfigDict) -> dict[str, float]:
    return {"validation_accuracy": run(config)["validation_accuracy"]}


@cached("prediction_rules")
def prediction_rules(config: ConfigDict) -> dict[str, float]:
    """Scores one trained model under each rule for making a prediction from its heads."""
    run(config)
    data = transfer.load_data(config)
    model = fit(config, data.splits, workdir(config) / "fold_0")
    texts = data.splits.segmented(data.scored.texts)

    def joint_head(segments: list[str]) -> np.ndarray:
        return model.predict([[segment] for segment in segments], all_heads=True).heads["joint"]

    heads = model.predict(texts, all_heads=True).heads
    by_segment = joint_head([segment for text in texts for segment in text])
    starts = np.cumsum([0, *map(len, texts[:-1])])
    scores = {
        "joint head, document": heads["joint"],
        "joint head, mean over segments": np.add.reduceat(np.log(by_segment), starts),
        "joint head, text as one segment": joint_head(data.splits.joined(texts)),
        "sum of the three heads": heads["joint"] + heads["lone"] + heads["bag"],
    }
    return {rule: accuracy(each, data.scored.labels) for rule, each in scores.items()}


def main() -> None:
    script.parser().parse_args()
    columns = [prediction_rules(make_config(task.base_row() | ON_DEV)) for task in TASKS]
    print_table(
        ["Reading", *(f"{task.title} {task.direction.replace('_', ' ')}" for task in TASKS)],
        [[rule, *(column[rule] for column in columns)] for rule in columns[0]],
    )
    rows = (TASKS[0].base_row() | ON_DEV | {"model.prediction_regularization": x} for x in LAMBDAS)
    scores = [validation_accuracy(make_config(row))["validation_accuracy"] for row in rows]
    print_table(["Lambda", *(f"{x:g}" for x in LAMBDAS)], [["Validation accuracy", *scores]])


if __name__ == "__main__":
    script.start(main)
