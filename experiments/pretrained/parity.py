"""Our BERT against transformers' on real checkpoints: the largest gap in a hidden state.

pip install -e '.[parity]'
python -m experiments.pretrained.parity
"""

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.store import stored
from lengthxfer import pretrained
from lengthxfer.models import Bert, batch_sequences

MODELS = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]
# The first is longer than ModernBERT's local attention sees.
TEXTS = ["The plot drags, but the last half hour makes up for all of it. " * 12, "정말 재미있다!"]


@stored("parity")
def largest_gap(config: ConfigDict) -> dict[str, float]:
    import torch  # These two are extras, which printing a stored result does not need.
    import transformers

    ours = pretrained.load(config.model.pretrained)
    texts = batch_sequences([ours.tokenizer.encode(text).ids for text in TEXTS])
    hidden, _ = jax.jit(Bert(ours.config).apply)({"params": ours.params["bert"]}, texts)
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(config.model.pretrained)(
            torch.tensor(texts.ids).long(), attention_mask=torch.tensor(texts.mask).long()
        )
    gaps = np.abs(np.asarray(hidden) - theirs.last_hidden_state.numpy())[texts.mask]
    return {"millionths": 1e6 * float(gaps.max())}


def main() -> None:
    script.parser().parse_args()
    for name in MODELS:
        gap = largest_gap(make_config({"config": "finetune_small_bert", "model.pretrained": name}))
        print(f"{name}: {gap['millionths'] / 1e6:.0e}")


if __name__ == "__main__":
    script.start(main)
