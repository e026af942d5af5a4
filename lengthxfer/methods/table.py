"""The table behind `model.name`. docs/extending.md shows how to add a line to it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from etils import epy
from ml_collections import ConfigDict

from lengthxfer import keys
from lengthxfer.errors import UserError
from lengthxfer.keys import Key

with epy.lazy_imports():  # They load JAX, which --help should not wait for. Hence the lambdas.
    from lengthxfer.methods import bert, cnns, ensemble, letranets, word_models
    from lengthxfer.methods.baselines import linear, masm, scl
    from lengthxfer.pretrained import vectors


@dataclasses.dataclass(frozen=True)
class Entry:
    """A line of the table.

    Attributes:
        task: The task that it serves, or several with spaces between.
        import_build: Imports the function `build(config, splits, folder)`, which returns a
            `Method`, a `Baseline` or the `Ensemble`.
        keys: The config keys that it reads, beside its task's.
        check: Refuses a config that it can't run, before any data is read.
        source: "short" or "long", if it can learn from only that length.
        needs_unlabelled: Whether it learns from unlabelled target texts.
        version: Raise it when a change moves the method's numbers. Stored results of earlier
            versions then count as stale.
    """

    task: str
    import_build: Callable[[], Callable[..., Any]]
    keys: Sequence[Key] = ()
    check: Callable[[ConfigDict], None] = lambda config: None
    source: str | None = None
    needs_unlabelled: bool = False
    is_baseline: bool = False
    version: int = 1


_CNN_OR_BERT = (*keys.CNN, *keys.FROZEN_BERT)
_BASELINE_CNN = [key for key in keys.CNN if key.name != "train.init_from"]
_SCL: dict[str, Any] = {"is_baseline": True, "needs_unlabelled": True}

METHODS = {
    "letranets": Entry("transfer", lambda: letranets.build, (*_CNN_OR_BERT, *keys.LETRANETS)),
    "bagged_cnn": Entry("transfer", lambda: cnns.bagged_cnn, _CNN_OR_BERT),
    "cnn": Entry("transfer", lambda: cnns.cnn, _CNN_OR_BERT),
    "cnnx2": Entry("transfer", lambda: cnns.cnnx2, _CNN_OR_BERT),
    "milnet": Entry("transfer", lambda: cnns.milnet, _CNN_OR_BERT, source="long"),
    "ensemble": Entry(
        "transfer",
        lambda: ensemble.Ensemble,
        keys.ENSEMBLE,
        check=lambda config: ensemble.check(config),
    ),
    "bow": Entry("transfer", lambda: linear.bag_of_words, is_baseline=True),
    "tfidf": Entry("transfer classify", lambda: linear.tfidf, is_baseline=True),
    "nbsvm": Entry("transfer classify", lambda: linear.nbsvm, is_baseline=True),
    "scl": Entry("transfer", lambda: scl.Scl, **_SCL),
    "neuscl": Entry("transfer", lambda: scl.NeuScl, **_SCL),
    "scl_cnn": Entry("transfer", lambda: scl.SclCnn, _BASELINE_CNN, **_SCL),
    "neuscl_cnn": Entry(
        "transfer",
        lambda: scl.NeuSclCnn,
        _BASELINE_CNN,
        check=lambda config: scl.check_steps(config),
        **_SCL,
    ),
    "masm_cnn": Entry(
        "transfer", lambda: masm.MasmCnn, _BASELINE_CNN, source="short", is_baseline=True
    ),
    "encoder_lstm": Entry(
        "classify", lambda: word_models.encoder_lstm, (*keys.WORDS, *keys.CONV_POOL, keys.LSTM_SIZE)
    ),
    "lstm": Entry("classify", lambda: word_models.lstm, (*keys.WORDS, keys.LSTM_SIZE)),
    "conv_pool_cnn": Entry(
        "classify", lambda: word_models.conv_pool_cnn, (*keys.WORDS, *keys.CONV_POOL)
    ),
    "bert": Entry(
        "classify",
        lambda: bert.build,
        (*keys.BERT, *keys.BERT_CLASSIFIER),
        check=lambda config: bert.check(config),
        version=2,
    ),
}


def methods_of(task: str) -> dict[str, Entry]:
    return {name: entry for name, entry in METHODS.items() if task in entry.task.split()}


def has_short_source(config: ConfigDict) -> bool:
    return str(config.data.direction).startswith("short")


def check_can_save(config: ConfigDict) -> None:
    if METHODS[config.model.name].is_baseline:
        raise UserError(f"{config.model.name} is for comparison alone, and can't be saved")


def check_method(config: ConfigDict) -> None:
    """Refuses a config whose method doesn't exist, or would not be the one that it describes."""
    model = config.model
    keys.one_of(methods_of(config.task)).check("model.name", model.name)
    entry = METHODS[model.name]
    names = {key.name for key in entry.keys}
    for name in "pretrained", "conv_pool_layers":
        if model.get(name) and f"model.{name}" not in names:
            raise UserError(f"model.{name} does not apply to model.name={model.name}")
    if entry.is_baseline and config.train.init_from:
        raise UserError(f"train.init_from does not apply to model.name={model.name}")
    if model.get("long_texts") == "chunks" and "model.chunk_length" not in names:
        raise UserError("model.long_texts=chunks needs model.name=bert")
    if entry.source and not config.data.direction.startswith(entry.source):
        direction = "long_to_short" if entry.source == "long" else "short_to_long"
        raise UserError(
            f"{model.name} trains on {entry.source} texts; use data.direction={direction}"
        )
    if "model.embedding_size" in names and not model.pretrained:
        vectors.check_vectors(model.vectors)
    entry.check(config)
