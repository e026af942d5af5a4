"""English restaurant reviews, with the recipe of `--preset best`.

python -m lengthxfer.main --config=configs/res_en_best.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import best_config


def get_config() -> ConfigDict:
    config = best_config()
    config.data.name = "res_en"
    return config
