"""English restaurant reviews from Yelp, short and long.

python -m lengthxfer.main --config=configs/res_en.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "res_en"
    return config
