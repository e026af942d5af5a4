"""What a few labelled target texts add to `fast` on the suite, and how true its estimates are.

python -m experiments.presets.target_labels
"""

import numpy as np

from experiments.common import script
from experiments.common.figures import BLUE, GREY, new_figure, save
from experiments.common.tables import percent, print_table
from experiments.presets import runs, suite


def main() -> None:
    script.parser().parse_args()
    configs = [(runs.preset_config("fast", *task), task[0]) for task in suite.TASKS]
    without = [runs.accuracies(*each) for each in configs]
    columns = [np.array([np.mean(x["all"]) for x in without])]

    def errors(estimates: np.ndarray, true: np.ndarray) -> list[str]:
        return [f"{100 * np.mean(estimates - true):+.1f}", percent(np.abs(estimates - true).max())]

    gains, estimates = [], []
    for title, key in ("Accuracy on source texts", "validation"), ("Mean confidence", "confidence"):
        estimates.append([title, *errors(np.array([x[key] for x in without]), columns[0]), ""])
    for count in runs.TARGET_LABELS:
        found = [runs.with_target_labels(*each, count) for each in configs]
        test, reported, covered = (
            np.array([x[k] for x in found]) for k in ("test", "reported", "covered")
        )
        columns.append(test.mean(axis=1))
        gain_T = 100 * (columns[-1] - columns[0])
        mean = f"{percent(test.mean())} ±{percent(test.mean(axis=0).std(ddof=1))}"
        gains.append(
            [count, mean, *(f"{x:+.1f}" for x in (gain_T.mean(), gain_T.min(), gain_T.max()))]
        )
        estimates.append(
            [f"Cross-validated on {count} labels", *errors(reported, test), f"{covered.mean():.0%}"]
        )
    print_table(["Target labels", "Mean accuracy", "Mean gain", "Least", "Most"], gains)
    print_table(
        ["Estimate", "Mean error", "Largest error", "Test score within the interval"], estimates
    )

    figure, (axes,) = new_figure()
    counts, accuracies = list(map(str, (0, *runs.TARGET_LABELS))), 100 * np.array(columns)
    axes.plot(counts, accuracies, color=GREY, linewidth=0.7)[0].set_label("Each task")
    axes.plot(counts, accuracies.mean(axis=1), "o-", color=BLUE, linewidth=2.5, label="Mean")
    axes.set(xlabel="Labelled target texts", ylabel="Accuracy on test, in per cent")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    numbers = [[" ".join(task), *x] for task, x in zip(suite.TASKS, accuracies.T, strict=True)]
    save(figure, "target_labels", ["Target labels", *counts], numbers)


if __name__ == "__main__":
    script.start(main)
