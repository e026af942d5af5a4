"""The encoder-LSTM on the tags of Stack Overflow questions that have 128 words or more.

python -m lengthxfer.main --config=configs/stackoverflow.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "stackoverflow"
    return config
