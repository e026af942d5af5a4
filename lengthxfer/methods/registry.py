"""The methods behind `model.name`: ours, and those that `register_method` adds.

Nothing else asks which method it has. What differs between them is a field of `Entry`.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etils import epy
from ml_collections import ConfigDict

from lengthxfer import keys
from lengthxfer.errors import UserError
from lengthxfer.keys import Key

with epy.lazy_imports():  # They load JAX, which --help should not wait for. Hence the lambdas.
    from lengthxfer.inference import folder
    from lengthxfer.methods import bert, cnns, ensemble, letranets, word_models
    from lengthxfer.methods.baselines import linear, masm, scl
    from lengthxfer.pretrained import vectors

# What each paper's models take for the keys that a config leaves unset.
_KIM = {"train.optimizer": "adadelta", "train.schedule": "constant", "train.clip_norm": 0.0}
_KERAS = {"train.optimizer": "adam", "train.schedule": "inverse_time", "train.clip_norm": 0.0}
_KERAS |= {"model.conv_pool_layers": 2}
_DEVLIN = {"train.optimizer": "adamw", "train.schedule": "linear", "train.clip_norm": 1.0}


@dataclasses.dataclass(frozen=True)
class Entry:
    """A method's line in the registry.

    Attributes:
        task: The task that it serves, or several with spaces between.
        import_build: Imports `build(config, splits, folder)`, which returns a `Method`.
        keys: The config keys that it reads, beside its task's.
        unset: The values that it takes for keys that a config leaves unset.
        on_own_texts: Its changes to the task's defaults in `lengthxfer train` and the estimator.
        check: Refuses a config that it can't run, before any data is read.
        source: "short" or "long", if it can learn from only that length.
        pool: "needed" or "optional", if it learns from unlabelled target texts.
        takes_any_labels: It can train on several labels to a text, and on weighted texts.
        is_baseline: It is for comparison alone: it can't be saved, extended or started from a
            checkpoint.
        version: Raise it when a change moves the method's numbers. Stored results of earlier
            versions then count as stale.
    """

    task: str
    import_build: Callable[[], Callable[..., Any]]
    keys: Sequence[Key] = ()
    unset: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    on_own_texts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    check: Callable[[ConfigDict], None] = lambda config: None
    source: str | None = None
    pool: str | None = None
    takes_any_labels: bool = False
    is_baseline: bool = False
    version: int = 1


_CNN_OR_BERT = (*keys.CNN, *keys.FROZEN_BERT)
_BASELINE_CNN = [key for key in keys.CNN if key.name != "train.init_from"]
_SCL: dict[str, Any] = {"unset": _KIM, "is_baseline": True, "pool": "needed"}

METHODS = {
    "letranets": Entry("transfer", lambda: letranets.build, (*_CNN_OR_BERT, *keys.LETRANETS), _KIM),
    "bagged_cnn": Entry("transfer", lambda: cnns.bagged_cnn, _CNN_OR_BERT, _KIM),
    "cnn": Entry("transfer", lambda: cnns.cnn, _CNN_OR_BERT, _KIM),
    "cnnx2": Entry("transfer", lambda: cnns.cnnx2, _CNN_OR_BERT, _KIM),
    "milnet": Entry("transfer", lambda: cnns.milnet, _CNN_OR_BERT, _KIM, source="long"),
    "ensemble": Entry(
        "transfer classify",
        lambda: ensemble.Ensemble,
        keys.ENSEMBLE,
        check=lambda config: ensemble.check(config),
        pool="optional",
        takes_any_labels=True,
        version=3,
    ),
    "bow": Entry("transfer", lambda: linear.bag_of_words, is_baseline=True),
    "tfidf": Entry("transfer classify", lambda: linear.tfidf, is_baseline=True),
    "nbsvm": Entry("transfer classify", lambda: linear.nbsvm, is_baseline=True, version=2),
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
        "transfer", lambda: masm.MasmCnn, _BASELINE_CNN, _KIM, source="short", is_baseline=True
    ),
    "encoder_lstm": Entry(
        "classify",
        lambda: word_models.encoder_lstm,
        (*keys.WORDS, *keys.CONV_POOL, keys.LSTM_SIZE),
        _KERAS,
    ),
    "lstm": Entry("classify", lambda: word_models.lstm, (*keys.WORDS, keys.LSTM_SIZE), _KERAS),
    "conv_pool_cnn": Entry(
        "classify", lambda: word_models.conv_pool_cnn, (*keys.WORDS, *keys.CONV_POOL), _KERAS
    ),
    "bert": Entry(
        "classify",
        lambda: bert.build,
        (*keys.BERT, *keys.BERT_CLASSIFIER),
        _DEVLIN,
        on_own_texts=keys.FINE_TUNING,
        check=lambda config: bert.check(config),
        version=2,
    ),
}
_OURS = frozenset(METHODS)
_LIKE = {"transfer": "cnn", "classify": "lstm"}  # A new method gets this one's keys and optimiser.


def register_method(
    name: str,
    build: Callable[..., Any],
    *,
    task: str = "transfer",
    keys: Sequence[Key] = (),
    modules: Sequence[type] = (),
    version: int = 1,
) -> None:
    """Makes a method of your own a value of `model.name`. Call it before making a config.

    Registering a name again replaces it. docs/extending.md has examples.

    Args:
        build: `build(config, splits, folder)` returns a `Method`, as `document_method` does.
        task: "transfer" or "classify". The method gets the keys of that task's plain model.
        keys: Its further config keys, named `model.` or `train.` and a word.
        modules: Its own Flax modules. A saved model stores their fields, and the method's name.
        version: Raise it when a change moves the method's numbers, to mark old results as stale.
    """
    if name in _OURS or not name.isidentifier():
        raise UserError(f"can't register a method as {name!r}; choose a new name of one word")
    if task not in _LIKE:
        raise UserError(f"a method's task must be {' or '.join(_LIKE)}, not {task!r}")
    for key in keys:
        _check_new_key(key, task, name)
    like = METHODS[_LIKE[task]]
    METHODS[name] = Entry(task, lambda: build, (*like.keys, *keys), like.unset, version=version)
    folder.KINDS |= {f"{name}.{module.__name__}": module for module in modules}


def _check_new_key(key: Key, task: str, method: str) -> None:
    if not re.fullmatch(r"(model|train)\.\w+", key.name):
        raise UserError(f"a method's key must be named model.NAME or train.NAME, not {key.name!r}")
    others = [entry.keys for name, entry in methods_of(task).items() if name != method]
    for other in (each for group in [keys.TASK_KEYS[task], *others] for each in group):
        # All methods of a task share one config, and so one default.
        if other.name == key.name and other.default_in(task) != key.default_in(task):
            raise UserError(f"there is a key {key.name} with another default; choose another name")


def methods_of(task: str) -> dict[str, Entry]:
    return {name: entry for name, entry in METHODS.items() if task in entry.task.split()}


def check_can_save(name: str) -> None:
    if METHODS[name].is_baseline:
        raise UserError(f"{name} is for comparison alone, and can't be saved")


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
    if model.get("target_shares") and model.calibration != "unlabeled":
        raise UserError(
            "model.target_shares needs unlabelled texts and model.calibration=unlabeled"
        )
    entry.check(config)
