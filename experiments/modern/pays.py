"""Whether pretraining pays: IMDb with 2,000 labels, from three starting points.

python -m experiments.modern.pays

Each takes the rate that is best on the validation texts at seed 0, and then two more seeds.
"""

import statistics

from experiments.common import script
from experiments.common.configs import Row
from experiments.common.tables import percent, print_table
from experiments.common.training import Sweep
from experiments.modern.tiny import pretrainings_of, workdir
from lengthxfer.keys import TINY_MODERN
from lengthxfer.training.progress import ACCURACY

SAMPLE = {"data.train_texts": 2000, "data.test_texts": 2000}
STARTS: dict[str, Row] = {
    "Random weights": TINY_MODERN
    | {"model.conv_pool_layers": 1, "model.tokenizer": workdir("imdb")},
    "2,000 steps on the books": {"model.pretrained": workdir("books")},
    "9,000 steps on IMDb's training texts": {"model.pretrained": workdir("imdb")},
}
BASELINES = {"TF-IDF": "tfidf", "NB-SVM": "nbsvm"}
RATES, SEEDS = (5e-4, 2e-3), 3


def row(start: str, rate: float, seed: int = 0) -> Row:
    run = {"data.max_length": 256, "train.learning_rate": rate, "seed": seed}
    return {"config": "finetune_modern", **SAMPLE, **STARTS[start], **run}


def main() -> None:
    fixed = ["train.learning_rate", "seed"]
    tried = Sweep([row(start, x) for start in STARTS for x in RATES], pretrainings_of, fixed)
    validation = {start: [tried[row(start, x)][ACCURACY] for x in RATES] for start in STARTS}
    runs = {
        start: [row(start, RATES[scores.index(max(scores))], seed) for seed in range(SEEDS)]
        for start, scores in validation.items()
    } | {
        title: [SAMPLE | {"config": "imdb", "model.name": name}]
        for title, name in BASELINES.items()
    }
    sweep = Sweep([each for rows in runs.values() for each in rows], pretrainings_of, fixed)
    table = []
    for title, rows in runs.items():
        scores = [sweep[each]["accuracy"] for each in rows]
        by_rate = " / ".join(map(percent, validation.get(title, [])))
        by_seed = ", ".join(map(percent, scores)) if len(scores) > 1 else ""
        table.append([title, by_rate, by_seed, percent(statistics.fmean(scores))])
    rates = " / ".join(f"{rate:g}" for rate in RATES)
    print_table(["", f"Validation, at rate {rates}", "Test, by seed", "Test"], table)


if __name__ == "__main__":
    script.start(main)
