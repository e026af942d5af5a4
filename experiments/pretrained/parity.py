"""Our BERT against transformers' on real checkpoints: the largest gap in a hidden state.

pip install -e '.[parity]'
python experiments/parity.py
"""

import jax
import numpy as np
import torch
import transformers
from cells import Table, print_table

from lengthxfer import pretrained
from lengthxfer.models import Bert, batch_sequences

MODELS = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
TEXTS = ["The plot drags, but the last half hour makes up for all of it. " * 4, "정말 재미있다!"]


def measure(name: str) -> dict[str, float]:
    ours = pretrained.load(name)
    texts = batch_sequences([ours.tokenizer.encode(text).ids for text in TEXTS])
    hidden, _ = jax.jit(Bert(ours.config).apply)({"params": ours.params["bert"]}, texts)
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(name)(
            torch.tensor(texts.ids).long(), attention_mask=torch.tensor(texts.mask).long()
        )
    gaps = np.abs(np.asarray(hidden) - theirs.last_hidden_state.numpy())[texts.mask]
    return {"millionths": 1e6 * float(gaps.max())}


if __name__ == "__main__":
    table = Table("parity")
    rows = [[name, f"{table.cell(measure, name)['millionths'] / 1e6:.0e}"] for name in MODELS]
    print_table(["Model", "Largest gap"], rows)
