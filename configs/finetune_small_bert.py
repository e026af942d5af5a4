"""Fine-tunes a pretrained small BERT, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_small_bert.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.model.name = "bert"
    config.data.max_length = 512
    config.train.epochs = 3
    config.train.batch_size = 16
    config.train.learning_rate = 2e-4
    return config
