"""The transfer task's systems that are more than one Flax model, by `model.name`."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from ml_collections import ConfigDict

from lengthxfer.baselines import ngrams
from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.errors import UserError
from lengthxfer.tasks.comparisons.base import Comparison, Linear, Setting
from lengthxfer.tasks.comparisons.correspondence import Correspondence
from lengthxfer.tasks.comparisons.masm_cnn import MasmCnn


@dataclasses.dataclass(frozen=True)
class Entry:
    make: Callable[[Setting, Sequence[str]], Comparison]
    has_cnn: bool = False
    needs_target_pool: bool = False


_SCL, _NEUSCL = (functools.partial(Correspondence, neural=neural) for neural in (False, True))
COMPARISONS = {
    "bow": Entry(functools.partial(Linear, ngrams.bag_of_words)),
    "tfidf": Entry(functools.partial(Linear, tfidf_classifier)),
    "scl": Entry(_SCL, needs_target_pool=True),
    "neuscl": Entry(_NEUSCL, needs_target_pool=True),
    "scl_cnn": Entry(_SCL, has_cnn=True, needs_target_pool=True),
    "neuscl_cnn": Entry(_NEUSCL, has_cnn=True, needs_target_pool=True),
    "masm_cnn": Entry(MasmCnn, has_cnn=True),
}


def check(config: ConfigDict) -> None:
    name, train = config.model.name, config.train
    if name in COMPARISONS and config.model.pretrained:
        raise UserError(f"model.pretrained does not apply to model.name={name}")
    if name == "neuscl_cnn" and train.steps is not None and train.steps < 2 * train.folds:
        raise UserError(f"neuscl_cnn trains twice a fold; train.steps must reach {2 * train.folds}")


def check_data(config: ConfigDict, source: Sequence[str], num_classes: int) -> None:
    name = config.model.name
    if name == "masm_cnn" and num_classes > 2 and config.data.labels != "fine":
        raise UserError("masm_cnn needs two classes, or ratings and data.labels=fine")
    if name in COMPARISONS and name != "tfidf":
        # One such text is too few: it might be held out.
        with_words = sum(bool(re.search(ngrams.WORD, text)) for text in source)
        if 2 * with_words < len(source):
            raise UserError(f"{name} reads words, but most training texts have no letter or digit")
