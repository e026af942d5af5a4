"""The encoder paper's encoder-LSTM on the tags of Stack Overflow questions of 128 words or more.

    python -m lengthxfer.main --config=configs/stackoverflow.py

On the four-tag set it takes about 1.5 minutes on a CPU, and scores a test accuracy of about 0.87.
See docs/encoder-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "stackoverflow"
    return config
