"""Short fine-tunes of small BERT with the encoder, scored on IMDb's validation texts.

python experiments/encoder_rates.py
"""

from cells import print_table
from encoder_paper import pretrain_for, pretraining_workdir
from sweeping import Sweep, percent

TRIALS = [(2e-4, 0.1), (2e-4, 0.0), (5e-4, 0.0), (1e-3, 0.0)]


def row(rate: float, dropout: float) -> dict:
    shared = {"config": "finetune_small_bert", "model.pretrained": pretraining_workdir(1)}
    shared |= {"data.score_on": "dev", "data.max_length": 128, "train.steps": 300}
    return shared | {"train.learning_rate": rate, "model.dropout": dropout}


def main() -> None:
    rows = [row(*trial) for trial in TRIALS]
    sweep = Sweep(rows, pretrain_for, fixed=["train.learning_rate", "model.dropout"])
    scores = [
        [f"{rate:g}", f"{dropout:g}", percent(sweep[row(rate, dropout)]["accuracy"])]
        for rate, dropout in TRIALS
    ]
    print_table(["Learning rate", "Dropout", "Validation accuracy"], scores)


if __name__ == "__main__":
    main()
