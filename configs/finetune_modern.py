"""Fine-tunes a modern encoder, on IMDb unless data.name says otherwise.

    python -m lengthxfer.main --config=configs/finetune_modern.py \\
        --config.model.pretrained=PRETRAINING_WORKDIR

From the workdir of pretrain_modern_tiny, it takes about 20 minutes on a CPU, and scores a test
accuracy of about 0.91 on IMDb. See docs/pretraining.md.

The learning rate suits our own small models. Lower it for a large one, such as ModernBERT-base.
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    return modern_config("classify")
