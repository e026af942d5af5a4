"""A first run that needs no network: LeTraNets on a few model-written reviews.

    python -m lengthxfer.main --config=configs/demo.py

It takes about a minute on a CPU, and should score an accuracy above 0.6. The reviews are
model-labelled too, so never quote that score as a result.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "demo"
    config.model.vectors = "random"
    config.train.folds = 2
    return config
