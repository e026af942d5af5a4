"""Ablations of the best recipe, and calibration under other class shares. One fold, on dev.

python experiments/choose_recipe.py
"""

import functools
import tempfile
from typing import Any

import jax
import numpy as np
from cells import Table, print_table
from etils import epath

from lengthxfer.data.splits import load_transfer_data
from lengthxfer.evaluation import metrics
from lengthxfer.flags import load_config
from lengthxfer.objectives.stages import ANSWER
from lengthxfer.tasks import calibrating
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import open_reader
from lengthxfer.training.devices import Devices, keep_compiled_programs

TASKS = [(x, y) for x in ("res_en", "mov_ko") for y in ("long_to_short", "short_to_long")]
VARIANTS: dict[str, dict[str, Any]] = {
    "recipe": {},
    "letranets": {"model.name": "letranets"},
    "cnn_head": {"train.learning_rate": 1.0, "train.max_norm": 3.0},
}
POSITIVE_SHARES = (0.1, 0.25, 0.75, 0.9)


@functools.lru_cache(1)
def trained(variant: str, name: str, direction: str) -> tuple[Any, ...]:
    config = load_config(f"{name}_best")
    config.data.direction, config.data.score_on, config.train.folds = direction, "dev", 1
    config.update_from_flattened_dict(VARIANTS[variant])
    data, reader = load_transfer_data(**config.data), open_reader(config, raw=False)
    count, pool = len(data.scored.texts), calibrating.pool_sample(config, data.pool)
    source, others = reader.read(data.source.texts, data.scored.texts + pool)
    folds = Folds(config, reader, source, data.source.labels, 2, Devices(tuple(jax.devices())))
    with tempfile.TemporaryDirectory() as folder:
        params = folds.train(0, epath.Path(folder)).params
    return config, folds, params, others[:count], data.scored.labels, others[count:]


def ablation(variant: str, name: str, direction: str) -> dict[str, float]:
    config, folds, params, scored, labels, pool = trained(variant, name, direction)
    answers = folds.predict(params, scored)[ANSWER]
    scores = {"auc": metrics.score(answers, labels)["auc"]}
    for method in "none", "pseudo", "unlabeled":
        config.model.calibration = method
        fitted, _ = calibrating.calibrate(config, folds, 0, params, pool, ratings=False)
        scores[method] = metrics.accuracy(fitted(answers) if fitted else answers, labels)
    return scores


def other_shares(share: float, name: str, direction: str) -> dict[str, float]:
    """Dev texts, thinned to a share of positives, are both the pool and what is scored."""
    config, folds, params, scored, labels, _ = trained("recipe", name, direction)
    wanted = np.array([1 - share, share])
    counts = (wanted * (np.bincount(labels) / wanted).min()).astype(int)
    random = np.random.default_rng(0)
    kept = np.hstack([random.permutation(np.flatnonzero(labels == x))[: counts[x]] for x in (0, 1)])
    pool = [scored[index] for index in kept]
    answers = folds.predict(params, pool)[ANSWER]
    scores = {"none": metrics.accuracy(answers, labels[kept])}
    config.model.calibration = "unlabeled"
    for title, given in ("given", tuple(counts.tolist())), ("estimated", ()):
        config.model.target_shares = given
        fitted, _ = calibrating.calibrate(config, folds, 0, params, pool, ratings=False)
        scores[title] = metrics.accuracy(fitted(answers), labels[kept])
    return scores


def main() -> None:
    keep_compiled_programs()
    table, ablations, shifts = Table("choose_recipe"), [], []
    for name, direction in TASKS:
        for variant in VARIANTS:
            cell = table.cell(ablation, variant, name, direction)
            ablations.append([name, direction, variant, *cell.values()])
            for share in POSITIVE_SHARES if (variant, name) == ("recipe", "res_en") else ():
                cell = table.cell(other_shares, share, name, direction)
                shifts.append([direction, f"{share:.0%}", *cell.values()])
    print_table(["Set", "Direction", "Variant", "AUC", "none", "pseudo", "unlabeled"], ablations)
    print_table(["Direction", "Positive", "none", "given", "estimated"], shifts)


if __name__ == "__main__":
    main()
