"""The tiny modern encoder's pretrainings, which the fine-tunings in this folder start from."""

from experiments.common import training
from experiments.common.configs import make_config

# Short texts, which these tasks leave out, are worth reading too.
_ALL_LENGTHS = {"data.min_words": 0}
_CORPORA = {
    "imdb": {},
    "newsgroups": {"data.name": "task:newsgroups", "train.steps": 3000} | _ALL_LENGTHS,
    "stackoverflow": {"data.name": "task:stackoverflow", "train.steps": 1500} | _ALL_LENGTHS,
}
PRETRAININGS = {
    corpus: make_config({"config": "pretrain_modern_tiny", **row})
    for corpus, row in _CORPORA.items()
}


def workdir(corpus: str) -> str:
    return str(training.workdir(PRETRAININGS[corpus]))
