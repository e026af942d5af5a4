"""Pretrains a model of ModernBERT-base's size on a pod, with our conv-pool layer and recipe.

    python -m lengthxfer.main --config=configs/pretrain_modern_pod.py \\
        --config.data.name=CORPUS --distributed --workdir=gs://BUCKET/RUN

It has never been run, so it has no measured time or loss. See docs/scaling.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    config = modern_config("pretrain")
    model, train = config.model, config.train
    model.tokenizer = "answerdotai/ModernBERT-base"
    model.layers, model.hidden_size, model.heads, model.feed_forward_size = 22, 768, 12, 1152
    model.rotary_base = 10_000.0
    # Pooled in pairs between [CLS] and [SEP], these rows become 256 and 2,048 positions.
    config.data.length, config.data.max_length, config.data.held_out_rows = 510, 4094, 4096
    config.data.separate_documents = True
    train.steps, train.batch_size, train.long_share = 100_000, 1024, 0.1
    train.learning_rate, train.warmup_share = 8e-4, 0.02
    train.dtype, train.remat = "bfloat16", True
    train.validate_every, train.checkpoint_seconds = 2000, 600.0
    return config
