"""A way in, never a result: LeTraNets on a few model-written reviews, with no network.

python -m lengthxfer.main --config=configs/demo.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "demo"
    config.model.vectors = "random"
    config.train.folds = 2
    return config
