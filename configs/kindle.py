"""The encoder-LSTM on the stars of Kindle reviews.

python -m lengthxfer.main --config=configs/kindle.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "kindle"
    return config
