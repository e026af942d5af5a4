"""Both presets beside their peers on the suite's test texts, and the README's table and picture.

python -m experiments.presets.tables
"""

from typing import Any

import numpy as np

from experiments.common import script
from experiments.common.figures import BLUE, GREY, ORANGE, new_figure, save
from experiments.common.tables import keep_table, paired_lead, percent, print_table
from experiments.presets import peers, runs, setfit, suite
from experiments.transfer_paper.paper import Task
from lengthxfer.evaluation.published import published_scores

PRESETS = ("fast", "best")
SETFIT_TASKS = [(name, "short_to_long") for name in ("res_en", "kindle", "newsgroups")]
IN_BENCHMARK = np.array([name in suite.BENCHMARK for name, _ in suite.TASKS])
HEADLINE = ("constant", "fasttext", "ngrams centred", "encoder", "both")
Scores = list[dict[str, Any]]  # For each task.


def by_set(scores: np.ndarray) -> list[str]:
    """Formats the tasks' accuracies as a cell for each set, and their two means."""
    pairs = [" / ".join(map(percent, pair)) for pair in scores.reshape(-1, 2)]
    return [*pairs, percent(scores[IN_BENCHMARK].mean()), percent(scores.mean())]


def with_spread(by_seed_TxS: np.ndarray) -> str:
    means_S = by_seed_TxS.mean(axis=0)
    return percent(means_S.mean()) + (f" ±{percent(means_S.std(ddof=1))}" if means_S.std() else "")


def print_headline(ours: dict[str, Scores], others: Scores) -> None:
    def row(title: str, every_TxS: Any, few_TxS: Any) -> list[str]:
        every, few = np.array(every_TxS), np.array(few_TxS)
        return [title, *map(with_spread, (every[IN_BENCHMARK], every, few))]

    tasks = [Task(*task) for task in suite.TASKS if task[0] in suite.BENCHMARK]
    published = np.mean([published_scores("letranets", *task)["accuracy"] for task in tasks])
    rows = [
        row(
            peers.TITLES[x],
            [y.get(f"{x} by seed", [np.mean(y[f"{x} by text"])]) for y in others],
            [y[f"{x} 100"] for y in others],
        )
        for x in HEADLINE
    ]
    rows.append(["LeTraNets as published, chosen on test data", percent(published), "", ""])
    rows += [row(f"`{x}`", *([y[k] for y in ours[x]] for k in ("all", "100"))) for x in PRESETS]
    print_table(["Accuracy", "The paper's 6 tasks", "All 14 tasks", "With 100 labels"], rows)

    def listed(scores: Any) -> str:
        return ", ".join(f"{100 * x:.2f}" for x in scores)

    columns = {}
    for x in PRESETS:
        columns[f"`{x}`"] = [listed(y["all"]) for y in ours[x]]
        columns[f"`{x}`, 100 labels"] = [listed(y["100"]) for y in ours[x]]
    for x in HEADLINE:
        columns[f"{peers.TITLES[x]}, 100 labels"] = [listed(y[f"{x} 100"]) for y in others]
    numbers = zip(map(" ".join, suite.TASKS), *columns.values(), strict=True)
    keep_table("The first table's accuracies, by seed or draw", ["", *columns], numbers)


def print_tasks(ours: dict[str, Scores], others: Scores) -> None:
    rows = {
        title: [np.mean(x[f"{peer} by text"]) for x in others]
        for peer, title in peers.TITLES.items()
    }
    for preset, scores in ours.items():
        rows[f"`{preset}`, no unlabelled texts"] = [x["no pool"] for x in scores]
        rows[f"`{preset}`"] = [np.mean(x["all"]) for x in scores]
    header = ["Long to short / short to long", *suite.TITLES, "Paper's 6", "All 14"]
    print_table(header, [[title, *by_set(np.array(x))] for title, x in rows.items()])

    def leads(preset: str, rivals: list[str]) -> list[str]:
        """Over all texts, and on the task where the best of the rivals is furthest ahead."""
        mine = [np.array(x["by text"]) for x in ours[preset]]
        theirs = [np.array(max((x[f"{y} by text"] for y in rivals), key=sum)) for x in others]
        gaps = [a.mean() - b.mean() for a, b in zip(mine, theirs, strict=True)]
        worst = int(np.argmin(gaps))
        name, direction = suite.TASKS[worst]
        task = f"{suite.TITLES[suite.SETS.index(name)]}, {direction.replace('_', ' ')}"
        return [f"{100 * np.mean(gaps):+.1f}", task, paired_lead(mine[worst], theirs[worst])]

    print_table(
        ["Lead in points", "Mean", "Worst task", "There"],
        [
            ["`fast` over centred n-grams", *leads("fast", ["ngrams centred"])],
            ["`fast` over plain or centred n-grams", *leads("fast", ["ngrams", "ngrams centred"])],
            ["`best` over the sentence encoder", *leads("best", ["encoder"])],
            ["`best` over each task's best peer", *leads("best", list(peers.TITLES))],
        ],
    )


def print_setfit(ours: dict[str, Scores], others: Scores) -> None:
    places = [suite.TASKS.index(task) for task in SETFIT_TASKS]
    tuned = [
        setfit.accuracy(runs.preset_config("fast", *x), x[0])["accuracy"] for x in SETFIT_TASKS
    ]
    rows = {
        peers.TITLES["encoder"]: [others[i]["encoder 100"][0] for i in places],
        "SetFit": tuned,
        **{f"`{x}`": [ours[x][i]["100"][0] for i in places] for x in PRESETS},
    }
    titles = [suite.TITLES[suite.SETS.index(name)] for name, _ in SETFIT_TASKS]
    print_table(
        ["100 labels, short to long", *titles], [[k, *map(percent, x)] for k, x in rows.items()]
    )


def print_shares(ours: dict[str, Scores], others: Scores) -> None:
    usual = [
        [np.mean(x[f"{y} by text"]), *x[f"{y} by share"]]
        for y in ["ngrams centred"]
        for x in others
    ]
    rows, losses = {peers.TITLES["ngrams centred"]: usual}, []
    for preset in PRESETS:
        found = [runs.under_other_shares(runs.preset_config(preset, *x), x[0]) for x in suite.TASKS]
        alone = [[x["no pool"], *x["no pool by share"]] for x in ours[preset]]
        default, given = (np.array([x[key] for x in found]) for key in ("none", "given"))
        rows |= {
            f"`{preset}`, no unlabelled texts": alone,
            f"`{preset}`": default,
            f"`{preset}`, shares given": given,
        }
        gains = 100 * (default - np.array(alone))
        losses.append([f"`{preset}`", *(f"{x:+.1f}" for x in (gains.mean(), gains.min()))])
    print_table(
        ["Mean accuracy", "Unchanged", *(f"{share:.0%}" for share in suite.SHARES)],
        [[title, *map(percent, np.mean(x, axis=0))] for title, x in rows.items()],
    )
    print_table(
        ["What the pool adds, over all tasks and shares", "Mean", "Least"],
        losses,
    )


def plot(ours: dict[str, Scores], others: Scores) -> None:
    figure, (axes,) = new_figure()
    figure.set_size_inches(8, 5)
    titles = [f"{x}, {way.replace('_', ' ')}" for x in suite.TITLES for way in suite.DIRECTIONS]
    styles = {"constant": ("|", "black"), "ngrams centred": ("s", GREY), "encoder": ("^", GREY)}
    numbers = {}
    for peer, (marker, colour) in styles.items():
        scores = numbers[peers.TITLES[peer]] = [100 * np.mean(x[f"{peer} by text"]) for x in others]
        axes.plot(scores, titles, marker, color=colour, label=peers.TITLES[peer], fillstyle="none")
    for preset, colour in zip(PRESETS, (BLUE, ORANGE), strict=True):
        numbers[preset] = [100 * np.mean(x["all"]) for x in ours[preset]]
        axes.plot(numbers[preset], titles, "o", color=colour, label=preset)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.set_xlabel("Accuracy on test, in per cent")
    axes.legend(loc="upper left", framealpha=1, fontsize=9)
    save(figure, "suite", ["Accuracy", *numbers], zip(titles, *numbers.values(), strict=True))


def main() -> None:
    script.parser().parse_args()
    ours = {
        preset: [runs.accuracies(runs.preset_config(preset, *x), x[0]) for x in suite.TASKS]
        for preset in PRESETS
    }
    tasks = [(runs.preset_config("fast", *x), x[0]) for x in suite.TASKS]
    others = [peers.accuracies(*x) | peers.fasttext_accuracies(*x) for x in tasks]
    for show in print_headline, print_tasks, print_setfit, print_shares, plot:
        show(ours, others)


if __name__ == "__main__":
    script.start(main)
