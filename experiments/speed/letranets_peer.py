"""LeTraNets' long-to-short step in PyTorch, as the benchmark's peer.

Documents and segments are each sorted by length and split into four buckets, which is
about where more buckets stop paying. It computes the same function as our model:
benchmark.py checks that, from the same weights, before it times anything.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lengthxfer.data.batching import Examples

BUCKETS = 4


def _parameter(array: Any) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.asarray(array)).contiguous())


class Encoder(nn.Module):
    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__()
        self.widths = [int(name.split("_")[1]) for name in params if name.startswith("kernel")]
        self.kernels = nn.ParameterList(_parameter(params[f"kernel_{w}"].T) for w in self.widths)
        self.biases = nn.ParameterList(_parameter(params[f"bias_{w}"]) for w in self.widths)

    def forward(self, vectors_NxExL: torch.Tensor, lengths_N: torch.Tensor) -> torch.Tensor:
        pooled = []
        for width, kernel, bias in zip(self.widths, self.kernels, self.biases, strict=True):
            scores = functional.conv1d(vectors_NxExL, kernel, bias, padding=width - 1)
            beyond = torch.arange(scores.shape[2]) >= (lengths_N + width - 1)[:, None]
            pooled.append(scores.masked_fill_(beyond[:, None], -torch.inf).max(dim=2).values)
        return torch.cat(pooled, dim=1).relu()


class Peer(nn.Module):
    """Starts from our parameters."""

    def __init__(self, params: dict[str, Any], dropout: float, regularization: float) -> None:
        super().__init__()
        self.table = _parameter(params["embedding"]["table"])
        self.lone, self.bag = Encoder(params["lone_encoder"]), Encoder(params["bag_encoder"])
        self.query = _parameter(params["attention"]["query"])
        layers = {name: params[f"{name}_head"] for name in ("lone", "bag", "joint")}
        layers["attention"] = params["attention"]["keys"]
        self.weights = nn.ParameterDict({k: _parameter(v["kernel"].T) for k, v in layers.items()})
        self.biases = nn.ParameterDict({k: _parameter(v["bias"]) for k, v in layers.items()})
        self.dropout, self.regularization = nn.Dropout(dropout), regularization
        self.optimizer = torch.optim.Adadelta(self.parameters(), 1.0, rho=0.95, eps=1e-6)

    def step(self, examples: Examples) -> float:
        self.optimizer.zero_grad()
        loss = self.loss(examples)
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            for name in ("lone", "bag", "joint"):
                self.weights[name].renorm_(p=2, dim=0, maxnorm=3.0)
        return loss.item()

    def loss(self, examples: Examples) -> torch.Tensor:
        documents = examples.documents
        whole = [np.concatenate(document) for document in documents]
        segments = [segment for document in documents for segment in document]
        # One lookup for all buckets: each lookup's gradient is as large as the table.
        plans = [_bucket(whole), _bucket(segments)]
        ids = [bucket for buckets, _, _ in plans for bucket in buckets]
        flat = functional.embedding(torch.cat([x.ravel() for x in ids]), self.table, padding_idx=0)
        parts = flat.split([x.numel() for x in ids])
        vectors = [p.view(*x.shape, -1).mT.contiguous() for p, x in zip(parts, ids, strict=True)]

        def encode(encoder: Encoder, which: int) -> torch.Tensor:
            _, lengths, restore = plans[which]
            buckets = vectors[which * BUCKETS : (which + 1) * BUCKETS]
            return self.dropout(torch.cat(list(map(encoder, buckets, lengths)))[restore])

        lone_D, lone_S, bag_S = encode(self.lone, 0), encode(self.lone, 1), encode(self.bag, 1)
        counts = torch.tensor([len(document) for document in documents])
        owner_S = torch.repeat_interleave(counts)
        scores_S = self._dense("attention", bag_S).tanh() @ self.query
        is_other_DxS = owner_S != torch.arange(len(documents))[:, None]
        bag_D = torch.where(is_other_DxS, -torch.inf, scores_S).softmax(dim=1) @ bag_S

        labels = torch.tensor(examples.labels, dtype=torch.long)
        encodings = {"lone": lone_D, "bag": bag_D, "joint": torch.cat([lone_D, bag_D], dim=1)}
        divergence = functional.kl_div(
            self._dense("lone", lone_S).log_softmax(dim=1),
            self._dense("bag", bag_S).detach().log_softmax(dim=1),
            reduction="batchmean",
            log_target=True,
        )
        return self.regularization * divergence + sum(
            functional.cross_entropy(self._dense(name, x), labels) for name, x in encodings.items()
        )

    def _dense(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, self.weights[name], self.biases[name])


def _bucket(texts: Sequence[np.ndarray]) -> tuple[list, list, torch.Tensor]:
    """Padded ids and lengths of each bucket, and the indices that undo the sorting."""
    lengths = np.array([len(text) for text in texts])
    order = np.argsort(lengths)
    groups = np.split(order, _cuts(lengths[order]))
    ids = []
    for group in groups:
        padded = np.zeros((len(group), lengths[group].max()), np.int64)
        padded[np.arange(padded.shape[1]) < lengths[group, None]] = np.concatenate(
            [texts[i] for i in group]
        )
        ids.append(torch.from_numpy(padded))
    return ids, [torch.tensor(lengths[group]) for group in groups], torch.tensor(order.argsort())


def _cuts(lengths: np.ndarray) -> list[int]:
    """Where to cut ascending lengths into buckets so that the least padding is needed."""
    ends = np.arange(1, len(lengths) + 1)
    last_bucket = np.where(ends[:, None] < ends, (ends - ends[:, None]) * lengths, np.inf)
    cost, choices = ends * lengths, []
    for _ in range(BUCKETS - 1):
        candidates = cost[:, None] + last_bucket
        cost = candidates.min(axis=0)
        choices.append(candidates.argmin(axis=0))
    cuts = [len(lengths)]
    for choice in reversed(choices):
        cuts.insert(0, int(choice[cuts[0] - 1]) + 1)
    return cuts[:-1]
