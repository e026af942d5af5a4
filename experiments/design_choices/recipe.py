"""Ablations of both presets' recipes, and calibration under other class shares. One fold, on dev.

python experiments/choose_recipe.py [best | ratings | shares | fast | tuned ...]
"""

import functools
import sys
import tempfile
import time
from typing import Any

import jax
import numpy as np
from cells import POLARITY_TASKS, Table, print_table
from etils import epath

from lengthxfer import allocator
from lengthxfer.config import MULTILINGUAL_VECTORS
from lengthxfer.data.splits import load_transfer_data
from lengthxfer.evaluation import metrics
from lengthxfer.flags import load_config
from lengthxfer.tasks import calibrating
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import open_reader
from lengthxfer.training.devices import Devices, keep_compiled_programs
from lengthxfer.training.stages import PREDICTION

TASKS = POLARITY_TASKS[2:]
SMALL_ENCODER = {"model.pretrained": MULTILINGUAL_VECTORS}
BAGGED, NARROW = {"model.name": "bagged_cnn"}, {"model.filter_widths": (1, 2, 3)}
VARIANTS: dict[str, dict[str, Any]] = {
    "recipe": {},
    "letranets": {"model.name": "letranets"},
    "cnn_head": {"train.learning_rate": 1.0, "train.max_norm": 3.0},
    "minilm": SMALL_ENCODER,
    "tuned_minilm": SMALL_ENCODER | {"model.tuned_layers": 2, "train.patience": 1},
    "fast_bagged_cnn": BAGGED,
    "fast_narrow": BAGGED | NARROW,
    "fast_narrow_small_head": BAGGED | NARROW | {"train.max_norm": 0.5},
}


@functools.lru_cache(1)
def trained(variant: str, name: str, direction: str, labels: str) -> tuple[Any, ...]:
    config = load_config(name if variant.startswith("fast") else f"{name}_best")
    config.data.direction, config.data.labels, config.data.score_on = direction, labels, "dev"
    config.model.calibration, config.train.folds = "unlabeled", 1
    config.update_from_flattened_dict(VARIANTS[variant])
    data, reader = load_transfer_data(**config.data), open_reader(config, raw=False)
    count, pool = len(data.scored.texts), calibrating.pool_sample(config, data.pool)
    source, others = reader.read(data.source.texts, data.scored.texts + pool)
    devices = Devices(tuple(jax.devices()))
    folds = Folds(config, reader, source, data.source.labels, len(data.classes), devices)
    with tempfile.TemporaryDirectory() as folder:
        params = folds.train(0, epath.Path(folder)).params
    return config, folds, params, others[:count], data.scored.labels, others[count:]


def ablation(variant: str, name: str, direction: str, labels: str = "polarity") -> dict[str, float]:
    started = time.monotonic()
    config, folds, params, scored, truth, pool = trained(variant, name, direction, labels)
    answers, ratings = folds.predict(params, scored)[PREDICTION], labels == "fine"
    cell = {"seconds": time.monotonic() - started}
    for method in "none", "pseudo", "unlabeled":
        config.model.calibration = method
        fitted, _ = calibrating.calibrate(config, folds, 0, params, pool, ratings=ratings)
        scores = metrics.score(fitted(answers) if fitted else answers, truth, ratings=ratings)
        cell[method] = scores["accuracy"]
        cell |= {f"{method} rmse": scores["rmse"]} if ratings else {"auc": scores["auc"]}
    return cell


def other_shares(share: float, name: str, direction: str) -> dict[str, float]:
    """Dev texts, thinned to a share of positives, are both the pool and what is scored."""
    config, folds, params, scored, labels, _ = trained("recipe", name, direction, "polarity")
    wanted = np.array([1 - share, share])
    counts = (wanted * (np.bincount(labels) / wanted).min()).astype(int)
    random = np.random.default_rng(0)
    kept = np.hstack([random.permutation(np.flatnonzero(labels == x))[: counts[x]] for x in (0, 1)])
    pool = [scored[index] for index in kept]
    answers = folds.predict(params, pool)[PREDICTION]
    scores = {"none": metrics.accuracy(answers, labels[kept])}
    config.model.calibration = "unlabeled"
    for title, given in ("given", tuple(counts.tolist())), ("estimated", ()):
        config.model.target_shares = given
        fitted, _ = calibrating.calibrate(config, folds, 0, params, pool, ratings=False)
        scores[title] = metrics.accuracy(fitted(answers), labels[kept])
    return scores


STUDIES = {
    "ratings": [(ablation, "recipe", *task, "fine") for task in TASKS],
    "best": [(ablation, x, *task) for task in TASKS for x in ("recipe", "letranets", "cnn_head")]
    + [(ablation, "minilm", *task) for task in TASKS[2:]],
    "shares": [(other_shares, x, *task) for task in TASKS[:2] for x in (0.1, 0.25, 0.75, 0.9)],
    "fast": [(ablation, x, *task) for x in VARIANTS if "fast" in x for task in POLARITY_TASKS[1:]],
    "tuned": [(ablation, x, *TASKS[-1]) for x in ("minilm", "tuned_minilm")],
}


def main() -> None:
    allocator.keep_freed_memory()
    keep_compiled_programs()
    table = Table("choose_recipe")
    for study in sys.argv[1:] or STUDIES:
        cells = {" ".join(map(str, job[1:])): table.cell(*job) for job in STUDIES[study]}
        columns = list(next(iter(cells.values())))
        print_table([study, *columns], [[key, *map(x.get, columns)] for key, x in cells.items()])


if __name__ == "__main__":
    main()
