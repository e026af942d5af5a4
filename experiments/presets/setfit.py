"""SetFit's recipe (Tunstall et al., 2022) in PyTorch: 2,000 pairs, for one epoch.

A sentence encoder is fine-tuned so that the cosine of two texts tells whether they share a label.
A logistic regression then reads its embeddings.
"""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict
from sklearn.linear_model import LogisticRegression

from experiments.common.training import cached
from experiments.presets import suite
from lengthxfer.pretrained.hub import REVISIONS

_PAIRS_FOR_A_TEXT, _BATCH_SIZE, _RATE, _WARMUP_SHARE = 20, 16, 2e-5, 0.1


@cached("suite_setfit")
def accuracy(config: ConfigDict, name: str) -> dict[str, float]:
    """Trains on the first draw of 100 labels. `config`'s vectors name the encoder."""
    import torch
    import transformers

    task, random = suite.load(name, config.data.direction, "test"), np.random.default_rng(0)
    labelled, hub_name = suite.draw(task.labelled, 100, seed=0), config.model.vectors
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_name, revision=REVISIONS[hub_name])
    encoder = transformers.AutoModel.from_pretrained(hub_name, revision=REVISIONS[hub_name])

    def embed(texts: Sequence[str]) -> torch.Tensor:
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        total = (encoder(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(dim=1)
        return torch.nn.functional.normalize(total)

    pairs = [  # As many with the same label as with another.
        (first, random.choice(np.flatnonzero((labelled.labels == label) == is_alike)), is_alike)
        for first, label in enumerate(labelled.labels)
        for is_alike in [True, False] * (_PAIRS_FOR_A_TEXT // 2)
    ]
    batches = np.array_split(random.permutation(pairs), len(pairs) // _BATCH_SIZE)
    optimizer = torch.optim.AdamW(encoder.train().parameters(), _RATE)
    warmup = round(_WARMUP_SHARE * len(batches))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, len(batches))
    for firsts, seconds, is_alike in (batch.T for batch in batches):
        cosines = (embed(labelled.take(firsts).texts) * embed(labelled.take(seconds).texts)).sum(1)
        optimizer.zero_grad()
        ((cosines - torch.tensor(is_alike)) ** 2).mean().backward()
        optimizer.step()
        schedule.step()

    encoder.eval()
    with torch.no_grad():
        training, test = (
            np.vstack([embed([text]) for text in each.texts]) for each in (labelled, task.scored)
        )
    head = LogisticRegression().fit(training, labelled.labels)
    return {"accuracy": head.score(test, task.scored.labels)}
