"""Table 1: the parameters of each model.

python -m experiments.encoder_paper.table1
"""

import flax.linen as nn
import jax

from experiments.common import script
from experiments.common.tables import print_table
from lengthxfer import models

MULTILINGUAL_TOKENS, OUR_TOKENS = 119_547, 16_384
BASE = {"hidden_size": 768, "layers": 12, "heads": 12, "feed_forward_size": 3072}
BERTS = {
    "Base BERT": (BASE, 178_566_653),
    "Small BERT": ({}, 81_326_847),
    "Small BERT with the encoder": ({"conv_pool_layers": 1}, 81_927_447),
}


def count(model: nn.Module, without: str = "") -> int:
    row = models.batch_sequences([[1]])
    shapes = jax.eval_shape(model.init, jax.random.key(0), row.replace(predict_at=row.ids))
    parts = [part for name, part in shapes["params"].items() if name != without]
    return sum(array.size for array in jax.tree.leaves(parts))


def main() -> None:
    script.parser().parse_args()
    rows = []
    for title, (sizes, published) in BERTS.items():
        theirs, ours = (
            count(models.BertForPretraining(models.BertConfig(tokens, **sizes)))
            for tokens in (MULTILINGUAL_TOKENS, OUR_TOKENS)
        )
        trained_here = "" if sizes is BASE else f"{ours:,}"
        rows.append(
            [title, f"{published:,}", f"{theirs:,}", f"{published / theirs:g}", trained_here]
        )
    columns = f"Ours, {MULTILINGUAL_TOKENS:,} tokens", "Ratio", f"Ours, {OUR_TOKENS:,} tokens"
    print_table(["With both pretraining heads", "Published", *columns], rows)

    embedding, encoder = models.Embedding(2, 100), models.ConvPool(layers=2)
    small = [
        ("CNN", "123,601", models.ConvPoolCNN(embedding, encoder, 2)),
        ("LSTM", "117,377", models.LSTMClassifier(embedding, 2)),
        ("Encoder-LSTM", "", models.LSTMClassifier(embedding, 2, encoder)),
    ]
    rows = [[*known, f"{count(model, without='embedding'):,}"] for *known, model in small]
    print_table(["Without embeddings", "Published", "Ours"], rows)


if __name__ == "__main__":
    script.start(main)
