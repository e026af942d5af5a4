"""The presets with few labels or none, beside the sentence encoder with the same names and pool.

python -m experiments.presets.few_labels [--dev]
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.tables import keep_table, percent, print_table
from experiments.common.training import cached
from experiments.presets import peers, probabilities, runs, suite
from experiments.presets.tables import with_spread
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.methods.baselines.linear import logistic_regression

TOPICS = [task for task in suite.TASKS if task[0] in suite.TOPICS]
_NAME_WEIGHT, _ROUNDS, _SUREST_SHARE = 4, 2, 1 / 3  # Of the peer.


class Setting(NamedTuple):
    """`share` is that of the first topic in the pool, and in the weights of the scored texts."""

    tasks: list[tuple[str, str]]
    draw: Callable[[LabelledTexts, int], LabelledTexts]
    draws: int = 3
    names: str = "true"
    share: float | None = None


def _eight(texts: LabelledTexts, seed: int) -> LabelledTexts:
    return suite.even_draw(texts, 8, seed)


SETTINGS = {
    "Names only, six topic tasks": Setting(TOPICS, lambda texts, _: texts.take([]), draws=1),
    "Eight labels a class, on those": Setting(TOPICS, _eight),
    "The same, without names": Setting(TOPICS, _eight, names="none"),
    "The same, with shuffled names": Setting(TOPICS, _eight, names="shuffled"),
    "The same, where one class is 75%": Setting(TOPICS, _eight, share=0.75),
    "100 labels, 14 tasks": Setting(suite.TASKS, lambda texts, seed: suite.draw(texts, 100, seed)),
    "All labels, 14 tasks": Setting(suite.TASKS, lambda texts, _: texts, draws=1),
}


def _names(name: str, kind: str, seed: int) -> list[str]:
    true = suite.NAMES[name]
    shuffled = np.roll(true, 1 + seed % (len(true) - 1)).tolist()  # None keeps its place.
    return {"true": list(true), "none": [], "shuffled": shuffled}[kind]


@cached("few_labels")
def of_preset(config: ConfigDict, name: str, title: str, part: str) -> dict[str, Any]:
    setting, task = SETTINGS[title], suite.load(name, config.data.direction, part)
    pool, found = suite.thinned(task.pool, setting.share).texts, []
    for seed in range(setting.draws):
        labelled, names = setting.draw(task.labelled, seed), _names(name, setting.names, seed)
        model = runs.train(config, name, labelled, pool, names=names)
        scores_NxC = np.zeros((len(task.scored.texts), len(suite.NAMES[name])))
        scores_NxC[:, model.classes] = runs.probabilities(model, name, task.scored.texts)
        is_right = scores_NxC.argmax(axis=1) == task.scored.labels
        error = probabilities.measured(scores_NxC, task)[-1]
        found.append([suite.at_share(is_right, task, setting.share), error])
    return dict(zip(("accuracy", "calibration error"), np.transpose(found), strict=True))


@cached("few_labels_peer")
def of_encoder(config: ConfigDict, name: str, title: str, part: str) -> dict[str, Any]:
    """Each name is an example. In each round, the surest third of each class joins the examples."""
    setting, task = SETTINGS[title], suite.load(name, config.data.direction, part)
    texts = [*task.labelled.texts, *task.pool.texts, *task.scored.texts, *suite.NAMES[name]]
    vector_of = dict(zip(texts, peers.embed(config, name, texts), strict=True))

    def embedded(texts: list[str]) -> np.ndarray:
        return np.array([vector_of[text] for text in texts])

    pool_PxH, accuracies = embedded(suite.thinned(task.pool, setting.share).texts), []
    for seed in range(setting.draws):
        labelled, names = setting.draw(task.labelled, seed), _names(name, setting.names, seed)
        known = embedded(labelled.texts + names), np.r_[labelled.labels, : len(names)]
        weights = np.repeat([1, _NAME_WEIGHT], [len(labelled.texts), len(names)])
        model = logistic_regression(10, max_iter=1000).fit(*known, weights)
        for _ in range(_ROUNDS):
            scores_PxC, parts = model.predict_proba(pool_PxH), [(*known, weights)]
            for column, label in enumerate(model.classes_):
                members = np.flatnonzero(scores_PxC.argmax(axis=1) == column)
                count = math.ceil(_SUREST_SHARE * len(members))
                surest = members[np.argsort(-scores_PxC[members, column])[:count]]
                weight = weights[known[1] == label].sum() / max(count, 1)
                parts.append((pool_PxH[surest], np.full(count, label), np.full(count, weight)))
            model.fit(*map(np.concatenate, zip(*parts, strict=True)))
        is_right = model.predict(embedded(task.scored.texts)) == task.scored.labels
        accuracies.append(suite.at_share(is_right, task, setting.share))
    return {"accuracy": accuracies}


SYSTEMS = {
    "Sentence encoder": (of_encoder, "fast"),
    "`fast`": (of_preset, "fast"),
    "`best`": (of_preset, "best"),
}


def main() -> None:
    parser = script.parser()
    parser.add_argument("--dev", action="store_true", help="score on dev, as all tuning must")
    part, rows, by_task = "dev" if parser.parse_args().dev else "test", [], []
    for title, setting in SETTINGS.items():
        found = [
            [measure(runs.preset_config(preset, *x), x[0], title, part) for x in setting.tasks]
            for measure, preset in SYSTEMS.values()
        ]
        accuracies_SxTxD = np.array([[x["accuracy"] for x in each] for each in found])
        errors = (np.mean([x["calibration error"] for x in each]) for each in found[1:])
        shown = "" if setting.share else " / ".join(f"{error:.2f}" for error in errors)
        rows.append([title, *map(with_spread, accuracies_SxTxD), shown])
        for task, means_S in zip(setting.tasks, accuracies_SxTxD.mean(axis=2).T, strict=True):
            by_task.append([title, *task, *map(percent, means_S)])
    print_table(["Mean accuracy", *SYSTEMS, "The presets' calibration error"], rows)
    keep_table("Each task", ["Setting", "Set", "Direction", *SYSTEMS], by_task)


if __name__ == "__main__":
    script.start(main)
