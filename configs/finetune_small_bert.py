"""Fine-tunes the encoder paper's small BERT, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_small_bert.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR

As shipped, it has not been timed or scored. Table 3 of docs/encoder-paper.md runs one epoch on
10,000 reviews, with other settings. After a long pretraining, that takes 22 minutes on one CPU
core, and scores a test accuracy of about 0.84.
"""

from ml_collections import ConfigDict

from lengthxfer.config import fine_tuning_config


def get_config() -> ConfigDict:
    return fine_tuning_config()
