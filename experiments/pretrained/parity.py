"""Our BERT against transformers' on real checkpoints: the largest gap in a hidden state.

pip install -e '.[parity]'
python -m experiments.pretrained.parity
"""

from pathlib import Path

import jax
import numpy as np

from experiments.common import script
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer import pretrained
from lengthxfer.models import Bert, batch_sequences
from lengthxfer.pretrained.hub import REVISIONS

MODELS = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]
TEXTS = {
    # About 300 tokens, more than ModernBERT's local attention sees.
    "Prose": " ".join((Path(__file__).parents[2] / "LICENSE").read_text()[:1800].split()),
    "Korean, padded": "정말 재미있다!",
    "One sentence 12 times": "The plot drags, but the last half hour makes up for all of it. " * 12,
}


@cached("parity")
def largest_gaps(name: str) -> dict[str, list[float]]:
    """Returns, in millionths, our gap in each text, and that between two of their kernels."""
    import torch  # These two are extras.
    import transformers

    ours = pretrained.load(name)
    texts = batch_sequences([ours.tokenizer.encode(text).ids for text in TEXTS.values()])
    hidden, _ = jax.jit(Bert(ours.config).apply)({"params": ours.params["bert"]}, texts)

    @torch.no_grad()
    def theirs(kernel: str) -> np.ndarray:
        model = transformers.AutoModel.from_pretrained(
            name, revision=REVISIONS.get(name), attn_implementation=kernel
        )
        ids, mask = (torch.tensor(each).long() for each in (texts.ids, texts.mask))
        return model(ids, attention_mask=mask).last_hidden_state.numpy()

    default, others = theirs("sdpa"), {"ours": np.asarray(hidden), "own": theirs("eager")}
    return {
        key: 1e6 * (np.abs(each - default).max(axis=2) * texts.mask).max(axis=1).astype(float)
        for key, each in others.items()
    }


def main() -> None:
    script.parser().parse_args()
    rows = []
    for name in MODELS:
        x = largest_gaps(name)
        pairs = zip(x["ours"], x["own"], strict=True)
        rows.append([name, *(f"{ours:,.0f} ({own:,.0f})" for ours, own in pairs)])
    print_table(["Largest gap, in millionths", *TEXTS], rows)


if __name__ == "__main__":
    script.start(main)
