"""Ablations of the `*_best` configs, and calibration under other class priors. One fold, on dev.

python -m experiments.design_choices.recipe [best | shares | ratings | fast | tuned ...]
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed, make_config
from experiments.common.tables import both_directions, keep_table, print_table
from experiments.common.training import cached, run, workdir
from experiments.transfer_paper.paper import DIRECTIONS, RATED_SETS, SETS, Task
from lengthxfer.evaluation import metrics
from lengthxfer.fitting.fit import build_method, fit
from lengthxfer.keys import MULTILINGUAL_VECTORS
from lengthxfer.tasks import transfer
from lengthxfer.training.compilation_cache import keep_compiled_programs

ON_DEV = {"data.score_on": "dev", "train.folds": 1, "model.calibration": "unlabeled"}
SMALL_ENCODER = {"model.pretrained": MULTILINGUAL_VECTORS}
BAGGED, NARROW = {"model.name": "bagged_cnn"}, {"model.filter_widths": (1, 2, 3)}
BEST_VARIANTS = {
    "recipe": {},
    "letranets": {"model.name": "letranets"},
    "cnn_head": {"train.learning_rate": 1.0, "train.max_norm": 3.0},
    "minilm": SMALL_ENCODER,
    "tuned_minilm": SMALL_ENCODER | {"model.tuned_layers": 2, "train.patience": 1},
}
FAST_VARIANTS = {
    "fast_bagged_cnn": BAGGED,
    "fast_narrow": BAGGED | NARROW,
    "fast_narrow_small_head": BAGGED | NARROW | {"train.max_norm": 0.5},
}
BEST_ROWS = {  # A variant, its calibration, and the sets that it is tried on.
    "The recipe": ("recipe", "unlabeled", RATED_SETS),
    "Without calibration": ("recipe", "none", RATED_SETS),
    "Calibrated on pseudo-texts": ("recipe", "pseudo", RATED_SETS),
    "LeTraNets in place of BaggedCNN": ("letranets", "unlabeled", RATED_SETS),
    "The CNN's head: rate 1, max-norm 3": ("cnn_head", "unlabeled", RATED_SETS),
    "Multilingual MiniLM in place of LaBSE": ("minilm", "unlabeled", ["mov_ko"]),
}
POSITIVE_SHARES = {"10% positive": 0.1, "25%": 0.25, "75%": 0.75, "90%": 0.9}
PRIORS = {"Uncalibrated": "none", "Shares estimated": "estimated", "True shares given": "given"}


def variant_config(variant: str, task: Task) -> ConfigDict:
    if variant in FAST_VARIANTS:
        return make_config(task.base_row() | ON_DEV | FAST_VARIANTS[variant])
    return make_config(task.shipped("_best") | ON_DEV | BEST_VARIANTS[variant])


@cached("recipe_ablations")
def ablation(config: ConfigDict) -> dict[str, float]:
    """Trains one fold, and scores it under each calibration. The seconds are the run's."""
    keep_compiled_programs()
    scores = {"seconds": run(config)["wall_seconds"]}
    data, folder = transfer.load_data(config), workdir(config) / "fold_0"
    splits, labels = data.splits, data.scored.labels
    method, texts = build_method(config, splits), splits.segmented(data.scored.texts)
    for calibration in "none", "pseudo", "unlabeled":
        model = fit(changed(config, {"model.calibration": calibration}), splits, folder, 0, method)
        found = metrics.score(model.probabilities(texts), labels, ratings=splits.ratings)
        scores[calibration] = found["accuracy"]
        if splits.ratings:
            scores[f"{calibration} rmse"] = found["rmse"]
        else:
            scores["auc"] = found["auc"]
    return scores


@cached("recipe_priors")
def other_prior(config: ConfigDict, positive_share: float) -> dict[str, float]:
    """Thins the dev texts to a share of positives, calibrates on them and scores them."""
    keep_compiled_programs()
    run(config)
    data, folder = transfer.load_data(config), workdir(config) / "fold_0"
    labels, prior = data.scored.labels, np.array([1 - positive_share, positive_share])
    counts = (prior * (np.bincount(labels) / prior).min()).astype(int)
    random = np.random.default_rng(0)
    kept = [random.permutation(np.flatnonzero(labels == x))[: counts[x]] for x in (0, 1)]
    thinned = data.scored.take(np.hstack(kept))
    splits = dataclasses.replace(data.splits, unlabelled=thinned.texts)
    method, texts = build_method(config, splits), splits.segmented(thinned.texts)
    with_prior = changed(config, {"model.target_shares": tuple(counts.tolist())})
    given, estimated = (fit(each, splits, folder, 0, method) for each in (with_prior, config))
    models = {"none": given.uncalibrated(), "given": given, "estimated": estimated}
    return {
        name: metrics.accuracy(model.probabilities(texts), thinned.labels)
        for name, model in models.items()
    }


def print_best() -> None:
    def cell(variant: str, calibration: str, name: str) -> str:
        configs = (variant_config(variant, Task(name, way)) for way in DIRECTIONS)
        return both_directions(ablation(config)[calibration] for config in configs)

    rows = [
        [title, *(cell(variant, calibration, x) if x in sets else "" for x in RATED_SETS)]
        for title, (variant, calibration, sets) in BEST_ROWS.items()
    ]
    print_table(["", *map(str.upper, RATED_SETS)], rows)


def print_priors() -> None:
    configs = [variant_config("recipe", Task("res_en", way)) for way in DIRECTIONS]
    columns = [[other_prior(x, share) for x in configs] for share in POSITIVE_SHARES.values()]
    rows = [
        [title, *(both_directions(scores[key] for scores in pair) for pair in columns)]
        for title, key in PRIORS.items()
    ]
    print_table(["Accuracy, long to short / short to long", *POSITIVE_SHARES], rows)


def print_ablations(study: str, variants: list[str], tasks: list[Task]) -> None:
    """Prints all that was measured, with a row for each variant and task."""
    found = {(x, *task): ablation(variant_config(x, task)) for x in variants for task in tasks}
    columns = list(next(iter(found.values())))
    rows = [[" ".join(key), *(scores[x] for x in columns)] for key, scores in found.items()]
    keep_table(f"The `{study}` study", [study, *columns], rows)


def main() -> None:
    polarity = [Task(name, way) for name in SETS for way in DIRECTIONS]
    rated = [Task(name, way, "fine") for name in RATED_SETS for way in DIRECTIONS]
    studies = {
        "best": print_best,
        "shares": print_priors,
        "ratings": lambda: print_ablations("ratings", ["recipe"], rated),
        "fast": lambda: print_ablations("fast", list(FAST_VARIANTS), polarity[1:]),
        "tuned": lambda: print_ablations("tuned", ["minilm", "tuned_minilm"], polarity[-1:]),
    }
    for study in script.chosen(studies):
        studies[study]()


if __name__ == "__main__":
    script.start(main)
