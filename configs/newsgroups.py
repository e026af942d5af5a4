"""The encoder-LSTM on the posts of 20 Newsgroups that have 128 words or more.

python -m lengthxfer.main --config=configs/newsgroups.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "newsgroups"
    return config
