"""English film reviews: Rotten Tomatoes sentences and IMDb reviews. Polarity only.

python -m lengthxfer.main --config=configs/mov_en.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "mov_en"
    return config
