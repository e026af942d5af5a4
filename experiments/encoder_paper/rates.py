"""Short fine-tunes of small BERT with the encoder, scored on IMDb's validation texts.

python -m experiments.encoder_paper.rates
"""

from experiments.common import script
from experiments.common.tables import percent, print_table
from experiments.common.training import Sweep, workdir
from experiments.encoder_paper.paper import pretraining_config

RATES = (2e-4, 5e-4, 1e-3)
POOLINGS = {"`[CLS]`": False, "Mean of all states": True}


def row(rate: float, mean_pooling: bool) -> dict:
    pretrained = str(workdir(pretraining_config(1)))
    shared = {"config": "finetune_small_bert", "model.pretrained": pretrained}
    shared |= {"data.score_on": "dev", "data.max_length": 128, "train.steps": 300}
    shared |= {"model.dropout": 0.0}
    return shared | {"train.learning_rate": rate, "model.mean_pooling": mean_pooling}


def main() -> None:
    rows = [row(rate, pooling) for pooling in POOLINGS.values() for rate in RATES]
    fixed = ["train.learning_rate", "model.mean_pooling"]
    sweep = Sweep(rows, lambda config: [pretraining_config(1)], fixed)
    scores = [
        [title, *(percent(sweep[row(rate, pooling)]["accuracy"]) for rate in RATES)]
        for title, pooling in POOLINGS.items()
    ]
    print_table(["Validation accuracy, by learning rate", *(f"{x:g}" for x in RATES)], scores)


if __name__ == "__main__":
    script.start(main)
