"""Fine-tunes the encoder paper's small BERT, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_small_bert.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR

As shipped, it has not been timed or scored. Table 3 of docs/encoder-paper.md runs one epoch on
4,000 reviews, with other settings. That takes about 12 minutes on two CPU cores, and scores a test
accuracy of about 0.79.
"""

from ml_collections import ConfigDict

from lengthxfer.config import fine_tuning_config


def get_config() -> ConfigDict:
    return fine_tuning_config()
