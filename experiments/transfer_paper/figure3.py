"""Figure 3: a system's error over that of a same-length CNN, as the mean over five tasks.

python -m experiments.transfer_paper.figure3
"""

import statistics

from experiments.common import script
from experiments.common.figures import BLUE, GREY, ORANGE, new_figure, save
from experiments.common.script import has_overrides
from experiments.common.tables import mean
from experiments.common.training import Sweep
from experiments.transfer_paper.extended_scores import best_run, best_scores
from experiments.transfer_paper.paper import DIRECTIONS, systems, tasks

COLOURS = {"Constant answer": GREY, "Pretrained encoder": ORANGE}


def transfer_ratios(sweep: Sweep, direction: str) -> dict[str, float]:
    columns = tasks(direction)
    accuracies = {
        "Constant answer": [sweep[x.row("CNN")]["constant"]["accuracy"] for x in columns],
        **{y: [mean(sweep.folds(x.row(y))) for x in columns] for y in systems(direction)},
    }
    if not has_overrides():
        cells = (best_scores(best_run(task)) for task in columns)
        accuracies["Pretrained encoder"] = [cell["calibrated accuracy"] for cell in cells]
    in_channel = [mean(sweep.folds(task.in_channel.row("CNN"))) for task in columns]
    return {
        system: statistics.fmean((1 - x) / (1 - y) for x, y in zip(each, in_channel, strict=True))
        for system, each in accuracies.items()
    }


def main() -> None:
    rows = [task.row(x) for way in DIRECTIONS for x in systems(way) for task in tasks(way)]
    sweep = Sweep(rows + [task.in_channel.row("CNN") for way in DIRECTIONS for task in tasks(way)])
    numbers = []
    figure, panels = new_figure(columns=2, sharex=True)
    for axes, (direction, title) in zip(panels, DIRECTIONS.items(), strict=True):
        ratios = transfer_ratios(sweep, direction)
        numbers += [[title, *each] for each in ratios.items()]
        colours = [COLOURS.get(system, BLUE) for system in ratios]
        bars = axes.barh(list(ratios), list(ratios.values()), color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=-30, color="white")
        axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
        axes.invert_yaxis()
        axes.set(title=title, xlabel="Transfer ratio; lower is better")
    save(figure, "transfer_ratio", ["Direction", "System", "Transfer ratio"], numbers)


if __name__ == "__main__":
    script.start(main)
