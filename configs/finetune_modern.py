"""Fine-tunes a modern encoder, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_modern.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR

The rate suits our own small models. Lower it for a large one, such as ModernBERT-base.
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    return modern_config("classify")
