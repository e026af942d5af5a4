"""Shortening e5-small-v2 with a conv-pool layer, beside dropping its top layers. Run it alone.

python -m experiments.pretrained.shortening
"""

import dataclasses
import functools
import json
import timeit
from pathlib import Path
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.common import script, training
from experiments.common.configs import make_config
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import keep_table, percent, print_table
from lengthxfer import pretrained
from lengthxfer.data.splits import TaskData, stratified_order
from lengthxfer.inference.embedding import Embedder
from lengthxfer.methods.bert import lowest_layers
from lengthxfer.storage import fingerprint, write_once
from lengthxfer.tasks import classify

SETS = {"imdb": "IMDb", "newsgroups": "20 Newsgroups"}
MODELS = {  # Whether it pools, whether it is healed, its layers, and its colour.
    "The original": (False, False, 12, GREY),
    "Its lowest 7 layers": (False, False, 7, ORANGE),
    "Pooled": (True, False, 12, BLUE),
    "Pooled and healed": (True, True, 12, BLUE),
    "The lowest 8 layers of that": (True, True, 8, GREEN),
}
_TEXTS, _WORDS = 600, 300  # For the head, and as many for test. Each is cut to so many words.
_CORPUS = training.RUNS / "shortening.jsonl"


@functools.cache
def _data(name: str) -> TaskData:
    return classify.load_data(make_config({"config": name, "data.test_texts": _TEXTS}))


def healed() -> dict[str, Any]:
    """Heals once, on as many training texts of both sets."""
    count = min(len(_data(name).splits.labelled.texts) for name in SETS)
    texts = [
        x
        for name in SETS
        for x in sorted(_data(name).splits.labelled.texts, key=fingerprint)[:count]
    ]
    lines = [json.dumps({"text": x}).encode() + b"\n" for x in sorted(texts, key=fingerprint)]
    write_once(Path(_CORPUS), lambda file: file.writelines(lines))
    config = make_config({"config": "shorten", "data.name": str(_CORPUS)})
    return training.run(config) | {"workdir": str(training.workdir(config))}


def _embedder(title: str) -> Embedder:
    pools, is_healed, layers, _ = MODELS[title]
    run = healed()
    source, short = map(pretrained.load, (run["config"]["model"]["pretrained"], run["workdir"]))
    if pools and not is_healed:
        zeros = jax.tree.map(np.zeros_like, short.params["bert"]["conv_pool"])
        short = dataclasses.replace(
            short, params={"bert": source.params["bert"] | {"conv_pool": zeros}}
        )
    return Embedder(lowest_layers(short if pools else source, layers))


def _texts(name: str) -> tuple[list[str], np.ndarray]:
    """Returns the head's texts and then the test texts, with their labels."""
    labelled = _data(name).splits.labelled
    both = labelled.take(stratified_order(labelled.labels)[:_TEXTS]) + _data(name).scored
    return [" ".join(text.split()[:_WORDS]) for text in both.texts], both.labels


@functools.cache
def _vectors(title: str, name: str) -> np.ndarray:
    return np.concatenate(list(_embedder(title)(_texts(name)[0])))


@training.cached("shortening_times")
def timed(title: str, name: str) -> dict[str, float]:
    """Takes the best of three passes over 100 texts, since the first compiles."""
    embedder, texts = _embedder(title), _texts(name)[0][:: 2 * _TEXTS // 100]
    return {"seconds": min(timeit.repeat(lambda: list(embedder(texts)), number=1, repeat=3))}


@training.cached("shortening")
def measure(title: str, name: str) -> dict[str, float]:
    found, original, labels = _vectors(title, name), _vectors("The original", name), _texts(name)[1]

    def accuracy(trained_on: np.ndarray) -> float:
        head = make_pipeline(
            StandardScaler(), LogisticRegressionCV(Cs=np.logspace(-3, -1, 3), max_iter=500)
        )
        return head.fit(trained_on[:_TEXTS], labels[:_TEXTS]).score(found[_TEXTS:], labels[_TEXTS:])

    lost = ((found - original) ** 2).sum(axis=1).mean() / original.var(axis=0).sum()
    return {"own": accuracy(found), "original": accuracy(original), "lost": lost}


def main() -> None:
    script.parser().parse_args()
    run, (figure, panels), numbers = healed(), new_figure(len(SETS)), []
    for (name, heading), axes in zip(SETS.items(), panels, strict=True):
        found, rows = {x: measure(x, name) | timed(x, name) for x in MODELS}, []
        for title, x in found.items():
            speed, colour = found["The original"]["seconds"] / x["seconds"], MODELS[title][-1]
            rows.append(
                [
                    title,
                    f"{speed:.2f}",
                    percent(x["own"]),
                    percent(x["original"]),
                    f"{x['lost']:.2f}",
                ]
            )
            fill = "none" if title == "Pooled" else "full"
            axes.plot(x["seconds"], 100 * x["own"], "o", color=colour, fillstyle=fill, label=title)
            numbers.append([heading, title, x["seconds"], x["own"]])
        axes.set(
            title=heading, xlabel="Seconds for 100 texts", ylabel="Accuracy in per cent", xlim=0
        )
        print_table([heading, "Speed", "Own head", "The original's head", "Variance lost"], rows)
    panels[0].legend(fontsize=8)
    save(figure, "shortening", ["Set", "Model", "Seconds", "Accuracy"], numbers)
    keys = "tokens", "variance_lost", "states_variance_lost", "wall_seconds"
    keep_table("Healing", keys, [[run[key] for key in keys]])


if __name__ == "__main__":
    script.start(main)
