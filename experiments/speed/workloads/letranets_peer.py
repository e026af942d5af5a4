"""LeTraNets in PyTorch, as the benchmark's peer.

Documents and segments are each sorted by length and split into four buckets, which is
about where more buckets stop paying. It computes the same function as our model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from experiments.speed.workloads.peer_device import PEER_DEVICE, tensor
from lengthxfer.batching.document_batcher import Examples
from lengthxfer.batching.documents import Document, token_counts

BUCKETS, TEXTS_IN_A_PREDICTION = 4, 32
# Padded rows, their lengths, and how to undo the sorting.
Buckets = tuple[list, list, torch.Tensor]


def _parameter(array: Any) -> nn.Parameter:
    return nn.Parameter(tensor(array))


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
            places = torch.arange(scores.shape[2], device=PEER_DEVICE)
            beyond = places >= (lengths_N + width - 1)[:, None]
            scores.masked_fill_(beyond[:, None], -torch.inf)
            # `max` has the cheaper gradient, and `amax` the cheaper value.
            pooled.append(scores.max(dim=2).values if scores.requires_grad else scores.amax(dim=2))
        return torch.cat(pooled, dim=1).relu()


class Peer(nn.Module):
    """LeTraNets and its optimiser, from our parameters. Frozen `vectors` replace a table."""

    def __init__(
        self,
        params: dict[str, Any],
        dropout: float,
        regularization: float,
        short_source: bool,
        autocast: Any,
        vectors: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.table = (
            _parameter(params["embedding"]["table"]) if vectors is None else tensor(vectors).float()
        )
        self.autocast = autocast
        self.lone, self.bag = Encoder(params["lone_encoder"]), Encoder(params["bag_encoder"])
        self.query = _parameter(params["attention"]["query"])
        layers = {name: params[f"{name}_head"] for name in ("lone", "bag", "joint")}
        layers["attention"] = params["attention"]["keys"]
        self.weights = nn.ParameterDict({k: _parameter(v["kernel"].T) for k, v in layers.items()})
        self.biases = nn.ParameterDict({k: _parameter(v["bias"]) for k, v in layers.items()})
        self.dropout, self.regularization = nn.Dropout(dropout), regularization
        self.short_source = short_source
        self.optimizer = torch.optim.Adadelta(self.parameters(), 1.0, rho=0.95, eps=1e-6)

    def step(self, examples: Examples) -> float:
        self.optimizer.zero_grad()
        with self.autocast:
            loss = self.loss(examples)
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            for name in ("lone", "bag", "joint"):
                self.weights[name].renorm_(p=2, dim=0, maxnorm=3.0)
        return loss.item()

    def loss(self, examples: Examples) -> torch.Tensor:
        whole, segments = self._look_up(examples.documents)
        lone_S, bag_S = self._encode(self.lone, segments), self._encode(self.bag, segments)
        by_document = self._encode(self.lone, whole), self._bags(bag_S, examples.documents)
        levels = [by_document, (lone_S, bag_S)]
        (lone, bag), pseudo = reversed(levels) if self.short_source else levels

        logs = [
            self._dense(*x).log_softmax(dim=1) for x in zip(("lone", "bag"), pseudo, strict=True)
        ]
        weaker, stronger = reversed(logs) if self.short_source else logs
        divergence = functional.kl_div(
            weaker, stronger.detach(), reduction="batchmean", log_target=True
        )
        encodings = {"lone": lone, "bag": bag, "joint": torch.cat([lone, bag], dim=1)}
        return self.regularization * divergence + sum(
            functional.cross_entropy(self._dense(name, x), tensor(examples.labels))
            for name, x in encodings.items()
        )

    @torch.inference_mode()
    def predict(self, documents: Sequence[Document]) -> np.ndarray:
        """Returns the joint head's probabilities, from batches of similar length."""
        order, probabilities = np.argsort(token_counts(documents)), []
        for start in range(0, len(order), TEXTS_IN_A_PREDICTION):
            batch = [documents[index] for index in order[start : start + TEXTS_IN_A_PREDICTION]]
            whole, segments = self._look_up(batch)
            both = (
                self._encode(self.lone, whole),
                self._bags(self._encode(self.bag, segments), batch),
            )
            probabilities.append(
                self._dense("joint", torch.cat(both, dim=1)).float().softmax(dim=1)
            )
        return torch.cat(probabilities).cpu().numpy()[order.argsort()]

    def _look_up(self, documents: Sequence[Document]) -> list[Buckets]:
        """Returns the vectors of the whole documents, and of their segments."""
        whole = [np.concatenate(document) for document in documents]
        plans = [_bucket(whole), _bucket([segment for each in documents for segment in each])]
        # One lookup for all buckets: each lookup's gradient is as large as the table.
        ids = [bucket for buckets, _, _ in plans for bucket in buckets]
        flat = functional.embedding(torch.cat([x.ravel() for x in ids]), self.table, padding_idx=0)
        parts = flat.split([x.numel() for x in ids])
        vectors = (p.view(*x.shape, -1).mT.contiguous() for p, x in zip(parts, ids, strict=True))
        return [([next(vectors) for _ in buckets], *rest) for buckets, *rest in plans]

    def _encode(self, encoder: Encoder, buckets: Buckets) -> torch.Tensor:
        vectors, lengths, restore = buckets
        return self.dropout(torch.cat(list(map(encoder, vectors, lengths)))[restore])

    def _bags(self, bag_S: torch.Tensor, documents: Sequence[Document]) -> torch.Tensor:
        owner_S = torch.repeat_interleave(tensor([len(document) for document in documents]))
        scores_S = self._dense("attention", bag_S).tanh() @ self.query
        is_other_DxS = owner_S != torch.arange(len(documents), device=PEER_DEVICE)[:, None]
        return torch.where(is_other_DxS, -torch.inf, scores_S).softmax(dim=1) @ bag_S

    def _dense(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, self.weights[name], self.biases[name])


def _bucket(texts: Sequence[np.ndarray]) -> Buckets:
    lengths = np.array([len(text) for text in texts])
    order = np.argsort(lengths)
    groups = np.split(order, _cuts(lengths[order]) if len(texts) > BUCKETS else [])
    ids = []
    for group in groups:
        padded = np.zeros((len(group), lengths[group].max()), np.int64)
        padded[np.arange(padded.shape[1]) < lengths[group, None]] = np.concatenate(
            [texts[i] for i in group]
        )
        ids.append(tensor(padded))
    return ids, [tensor(lengths[group]) for group in groups], tensor(order.argsort())


def _cuts(lengths: np.ndarray) -> list[int]:
    """Finds where to cut ascending lengths into buckets so that the least padding is needed."""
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
