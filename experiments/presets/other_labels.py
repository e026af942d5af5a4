"""Several labels to a text, ratings, and confidence on foreign texts: `fast`, on test.

python -m experiments.presets.other_labels
"""

import string

import numpy as np
from ml_collections import ConfigDict
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier

from experiments.common import script
from experiments.common.tables import both_directions, print_table
from experiments.common.training import Measure, cached
from experiments.presets import runs, suite
from lengthxfer.methods.baselines.linear import logistic_regression, tfidf_classifier

F1_ROWS = {"plain": "TF-IDF", "shares": "TF-IDF, with thresholds from the pool", "ours": "`fast`"}
RMSE_ROWS = {"constant": "Best constant", "ridge": "TF-IDF with ridge regression", "ours": "`fast`"}
FOREIGN = {"res_en": "reuters", "kindle": "reuters", "newsgroups": "res_en", "reuters": "res_en"}


@cached("multi_label")
def multi_label(config: ConfigDict, name: str) -> dict[str, list[float]]:
    """Returns micro and macro F1. The pool's thresholds give each label its source's share."""
    labelled, pool, scored = suite.load(name, config.data.direction, "test")
    words = TfidfVectorizer(sublinear_tf=True).fit(labelled.texts + pool.texts)
    tfidf = OneVsRestClassifier(logistic_regression(10, class_weight="balanced"))
    tfidf.fit(words.transform(labelled.texts), labelled.labels)
    pool_PxC, test_NxC = (tfidf.decision_function(words.transform(x.texts)) for x in (pool, scored))
    cuts_C = np.quantile(pool_PxC, 1 - labelled.labels.mean(axis=0), axis=0).diagonal()
    ours_NxC = runs.probabilities(
        runs.train(config, name, labelled, pool.texts), name, scored.texts
    )
    predicted = {"plain": test_NxC > 0, "shares": test_NxC > cuts_C, "ours": ours_NxC > 0.5}
    return {
        system: [f1_score(scored.labels, x, average=y, zero_division=0) for y in ("micro", "macro")]
        for system, x in predicted.items()
    }


@cached("ratings")
def ratings(config: ConfigDict, name: str) -> dict[str, float]:
    labelled, pool, scored = suite.load(name, config.data.direction, "test")
    features = tfidf_classifier()[0].fit(labelled.texts)
    ridge = RidgeCV([0.3, 1, 3, 10, 30]).fit(features.transform(labelled.texts), labelled.labels)
    model = runs.train(config, name, labelled, pool.texts, ordinal=True)
    predicted = {
        "constant": np.full(len(scored.texts), scored.labels.mean()),
        "ridge": ridge.predict(features.transform(scored.texts)),
        "ours": runs.probabilities(model, name, scored.texts) @ model.ratings,
    }
    return {system: root_mean_squared_error(scored.labels, x) for system, x in predicted.items()}


@cached("confidence")
def confident_shares(config: ConfigDict, name: str) -> dict[str, float]:
    """Returns the share of answers above 0.8: for the test texts, another set's, and gibberish."""
    task, random = suite.load(name, config.data.direction, "test"), np.random.default_rng(1)

    def word() -> str:
        return "".join(random.choice(list(string.ascii_lowercase), random.integers(3, 8)))

    kinds = {
        "own": task.scored.texts,
        "foreign": suite.load(FOREIGN[name], config.data.direction, "test").scored.texts,
        "gibberish": [" ".join(word() for _ in range(random.integers(2, 30))) for _ in range(400)],
    }
    model = runs.train(config, name, task.labelled, task.pool.texts)
    return {
        k: np.mean(runs.probabilities(model, name, x).max(axis=1) > 0.8) for k, x in kinds.items()
    }


def main() -> None:
    script.parser().parse_args()

    def measured(measure: Measure, name: str) -> list[dict]:
        return [measure(runs.preset_config("fast", name, way), name) for way in suite.DIRECTIONS]

    found = measured(multi_label, "reuters_topics")
    print_table(
        ["Bodies to titles / titles to bodies", "Micro F1", "Macro F1"],
        [
            [x, *(both_directions(y[key][i] for y in found) for i in (0, 1))]
            for key, x in F1_ROWS.items()
        ],
    )
    found = measured(ratings, "kindle_stars")
    print_table(
        ["RMSE", "Reviews to titles", "Titles to reviews"],
        [[title, *(each[key] for each in found)] for key, title in RMSE_ROWS.items()],
    )
    rows = []
    for name in FOREIGN:
        found = measured(confident_shares, name)
        cells = [" / ".join(f"{each[kind]:.0%}" for each in found) for kind in found[0]]
        rows.append([suite.TITLES[suite.SETS.index(name)], *cells])
    print_table(["Answers above 0.8", "Its test texts", "Another domain", "Random letters"], rows)


if __name__ == "__main__":
    script.start(main)
