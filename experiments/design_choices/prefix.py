"""Whether e5 reads sentences better after "query: ", which its model card asks for. On dev.

python -m experiments.design_choices.prefix
"""

from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.model_selection import cross_val_score

from experiments.common import script
from experiments.common.tables import percent, print_table
from experiments.common.training import cached
from experiments.presets import runs, suite
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.baselines.linear import logistic_regression

PREFIXES = {"Bare": "", "After `query: `": "query: "}
_LONG_TEXTS, _SENTENCES = 200, 4


@cached("prefix")
def accuracies(config: ConfigDict, name: str, prefix: str) -> dict[str, Any]:
    """Scores a logistic regression on short texts by cross-validation, and then on long ones."""
    task, cut = suite.load(name, "short_to_long", "dev"), suite.segmenter(name)
    encoder, long = BertBackbone(config, cut), suite.draw(task.scored, _LONG_TEXTS, seed=0)

    def states(texts: list[str]) -> np.ndarray:
        documents = encoder.tokens.encode(
            [[prefix + x for x in cut(y)[:_SENTENCES]] for y in texts]
        )
        rows = iter(encoder.rounded_mean_states([x for each in documents for x in each]))
        found = np.array([np.mean([next(rows) for _ in each], axis=0) for each in documents])
        return (found - found.mean(axis=0)) / found.std(axis=0)

    short, labels = states(task.labelled.texts), task.labelled.labels
    model = logistic_regression(0.003, max_iter=1000)
    return {
        "short": cross_val_score(model, short, labels).mean(),
        "long": model.fit(short, labels).score(states(long.texts), long.labels),
    }


def main() -> None:
    script.parser().parse_args()
    names, rows = [name for name in suite.SETS if name not in suite.NOT_ENGLISH], []
    for title, prefix in PREFIXES.items():
        found = [
            accuracies(runs.preset_config("best", x, "short_to_long"), x, prefix) for x in names
        ]
        rows.append([title, *(percent(np.mean([x[y] for x in found])) for y in ("short", "long"))])
    print_table(["Mean of five English sets", "Short texts", "Short to long"], rows)


if __name__ == "__main__":
    script.start(main)
