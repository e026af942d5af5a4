"""What our departures from the paper's LeTraNets cost, and other vectors. Two folds, on dev.

python -m experiments.design_choices.departures
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable
from unittest import mock

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.transfer_paper.paper import Task
from lengthxfer import pretrained
from lengthxfer.batching.document_batcher import Examples
from lengthxfer.batching.sampling import Sampler
from lengthxfer.data.splits import LabelledTexts, TaskData
from lengthxfer.evaluation import metrics
from lengthxfer.fitting.fit import build_method, fit
from lengthxfer.methods import documents, letranets
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.pretrained.vectors import SubwordVectors, reduce_table
from lengthxfer.tasks import transfer
from lengthxfer.text.subwords import special_tokens, token_ids
from lengthxfer.training.compilation_cache import keep_compiled_programs

FROM_SHORT = [Task("mov_ko", "short_to_long"), Task("res_en", "short_to_long")]
FROM_LONG = [Task("mov_ko", "long_to_short")]
LAMBDA = "model.prediction_regularization"
ROWS = {  # A variant of the code, overrides, and the tasks that it can change.
    "As shipped": ("shipped", {}, FROM_SHORT + FROM_LONG),
    "Vectors from the encoder's outputs too": ("distilled", {}, FROM_SHORT + FROM_LONG),
    "Lambda 1, near the paper's sum over segments": (
        "shipped",
        {LAMBDA: 1.0},
        FROM_SHORT + FROM_LONG,
    ),
    "No stop-gradient": ("no_stop", {}, FROM_SHORT),
    "Pseudo-long texts of mostly one label": ("one_label", {}, FROM_SHORT),
    "Short texts validated as one segment": ("one_segment", {}, FROM_SHORT),
}


class _MostlyOneLabel(Sampler):
    """Sorts a batch's short texts by label, but for a quarter, before they are grouped."""

    def examples(self, step: int) -> Examples:
        usual, random = super().examples(step), np.random.default_rng([*self.seed, step, 2])
        segments = [segment for document in usual.documents for segment in document]
        is_stray = random.random(len(segments)) < 0.25
        order = np.argsort(np.where(is_stray, random.permutation(usual.labels), usual.labels))
        ordered = iter(segments[index] for index in order)
        groups = [[next(ordered) for _ in document] for document in usual.documents]
        return Examples(groups, usual.labels[order], labels_on_segments=True)


def _distilled(config: ConfigDict, data: TaskData) -> Callable[[SubwordVectors], np.ndarray]:
    """Joins each token's input vector to the encoder's output for that token alone.

    Only the tokens of these texts are encoded, which gives them what the whole table would.
    """
    source = pretrained.load(config.model.vectors)
    texts = data.splits.joined(data.splits.labelled.texts + data.scored.texts)
    ids = np.unique(np.concatenate(list(token_ids(source.tokenizer, texts))))
    special, weights = special_tokens(source.tokenizer), dict(source.params["bert"])
    encoder = FrozenBert(source.config, special.cls, special.sep, pooled=True)
    outputs = encoder.mean_states(encoder.on_device(weights), list(ids[:, None] + 1), None)
    parts = [each - each.mean(axis=0) for each in (weights["tokens"]["embedding"][ids], outputs)]
    table = np.zeros((source.config.vocabulary_size, config.model.embedding_size), np.float32)
    table[ids] = reduce_table(np.hstack([x / x.std() for x in parts]), table.shape[1])
    return lambda vectors: table


@cached("departures")
def measure(config: ConfigDict, variant: str) -> dict[str, float]:
    keep_compiled_programs()
    data = transfer.load_data(config)
    splits, folds = data.splits, []
    with contextlib.ExitStack() as stack:
        if variant == "distilled":
            stack.enter_context(
                mock.patch.object(SubwordVectors, "table", _distilled(config, data))
            )
        elif variant == "no_stop":
            without = mock.Mock(nn=jax.nn, lax=mock.Mock(stop_gradient=lambda x: x))
            stack.enter_context(mock.patch.object(letranets, "jax", without))
        elif variant == "one_label":
            stack.enter_context(mock.patch.object(documents, "Sampler", _MostlyOneLabel))
        elif variant == "one_segment":
            whole = [[text] for text in splits.joined(splits.labelled.texts)]
            splits = dataclasses.replace(
                splits, labelled=LabelledTexts(whole, splits.labelled.labels)
            )
        method = build_method(config, splits)
        for fold in range(config.train.folds):
            model = fit(
                config, splits, stack.enter_context(tempfile.TemporaryDirectory()), fold, method
            )
            probabilities = model.probabilities(splits.segmented(data.scored.texts))
            folds.append(metrics.score(probabilities, data.scored.labels))
    return {name: np.mean([fold[name] for fold in folds]) for name in folds[0]}


def main() -> None:
    script.parser().parse_args()

    def cell(variant: str, overrides: dict[str, float], task: Task) -> str:
        on_dev = {"data.score_on": "dev", "train.folds": 2}
        scores = measure(make_config(task.base_row() | on_dev | overrides), variant)
        return f"{scores['accuracy']:.3f} ({scores['auc']:.3f})"

    tasks = FROM_SHORT + FROM_LONG
    print_table(
        ["Accuracy (AUC)", *(f"{x.title} {x.direction.replace('_', ' ')}" for x in tasks)],
        [
            [title, *(cell(variant, overrides, x) if x in tried else "" for x in tasks)]
            for title, (variant, overrides, tried) in ROWS.items()
        ],
    )


if __name__ == "__main__":
    script.start(main)
