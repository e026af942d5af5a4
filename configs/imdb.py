"""The encoder-LSTM on IMDb's film reviews.

python -m lengthxfer.main --config=configs/imdb.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "imdb"
    return config
