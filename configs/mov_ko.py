"""Korean film reviews from Naver's short and long channels.

python -m lengthxfer.main --config=configs/mov_ko.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "mov_ko"
    config.model.vectors = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    return config
