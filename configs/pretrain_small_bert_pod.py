"""Pretrains small BERT at the paper's scale: 2,000 passes, with multilingual BERT's vocabulary.

    python -m lengthxfer.main --config=configs/pretrain_small_bert_pod.py \\
        --distributed --workdir=gs://BUCKET/RUN

It has never been run, so it has no measured time or loss. docs/scaling.md estimates about half an
hour on a TPU v4-32.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain")
    config.model.tokenizer = "google-bert/bert-base-multilingual-cased"
    config.data.held_out_rows = 4096
    config.train.batch_size = 1024
    config.train.learning_rate = 5e-4
    config.train.warmup_share = 0.02
    config.train.dtype = "bfloat16"
    config.train.validate_every = 2000
    config.train.checkpoint_seconds = 600.0
    return config
