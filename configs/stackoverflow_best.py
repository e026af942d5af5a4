"""The presets' ensemble, with a frozen MiniLM, on every word of Stack Overflow's questions.

    python -m lengthxfer.main --config=configs/stackoverflow_best.py

It takes under 9 minutes on two CPU cores, and scores a test accuracy of 0.962. See
docs/encoder-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name, config.model.name = "stackoverflow", "ensemble"
    config.model.pretrained = "sentence-transformers/all-MiniLM-L6-v2"
    config.model.passage_length, config.model.embedding_size = 2000, 300
    return config
