"""The tiny encoder on three whole sets, pretrained on nothing but each one's training texts.

python -m experiments.modern.whole_sets
"""

from experiments.common import script
from experiments.common.configs import Row
from experiments.common.tables import percent, print_table
from experiments.common.training import Sweep
from experiments.encoder_paper.paper import SETS, set_row, tfidf_accuracy
from experiments.modern.tiny import PRETRAININGS, workdir
from lengthxfer.keys import TINY_MODERN
from lengthxfer.training.progress import ACCURACY

NAMES = ("imdb", "newsgroups", "stackoverflow")
# Topics hang on rare words, which a small vocabulary cuts into pieces.
MANY_WORDS = (
    {"config": "finetune_modern", "data.name": "newsgroups", **TINY_MODERN}
    | {"model.vocabulary_size": 32768, "model.layers": 1, "model.conv_pool_layers": 1}
    | {"data.max_length": 256, "model.word_dropout": 0.6, "model.dropout": 0.1}
    | {"train.epochs": 10, "train.batch_size": 32, "train.learning_rate": 3e-3}
)


def ours(name: str) -> Row:
    return {"config": "finetune_modern", "data.name": name, "model.pretrained": workdir(name)}


def nbsvm(name: str) -> Row:
    return {"config": name, "model.name": "nbsvm"} | set_row(name)


def main() -> None:
    runs = [(name, PRETRAININGS[name].train.steps, ours(name)) for name in NAMES]
    runs.insert(2, ("newsgroups", 0, MANY_WORDS))
    sweep = Sweep([*(row for *_, row in runs), *map(nbsvm, NAMES)], PRETRAININGS.values())
    rows = []
    for name, steps, row in runs:
        own, linear = sweep[row], sweep[nbsvm(name)]
        scores = own[ACCURACY], own["accuracy"], tfidf_accuracy(linear), linear["accuracy"]
        rows.append([SETS[name], f"{steps:,}", *map(percent, scores)])
    print_table(["", "Steps of pretraining", "Validation", "Test", "TF-IDF", "NB-SVM"], rows)


if __name__ == "__main__":
    script.start(main)
