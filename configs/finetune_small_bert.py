"""Fine-tunes a pretrained small BERT, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_small_bert.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR
"""

from ml_collections import ConfigDict

from lengthxfer.config import fine_tuning_config


def get_config() -> ConfigDict:
    return fine_tuning_config()
