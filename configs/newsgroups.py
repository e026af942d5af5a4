"""The encoder paper's encoder-LSTM on the posts of 20 Newsgroups that have 128 words or more.

    python -m lengthxfer.main --config=configs/newsgroups.py

It takes about 3.5 minutes on a CPU, and scores a test accuracy of about 0.72. See
docs/encoder-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "newsgroups"
    return config
