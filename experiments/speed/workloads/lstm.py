"""An epoch of the encoder-LSTM on IMDb, beside `torch.nn.LSTM` on the same batches."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import torch
from ml_collections import ConfigDict
from torch import nn
from torch.nn import functional

from experiments.speed.workloads.peer_device import PEER_DEVICE, in_each_precision, tensor
from experiments.speed.workloads.race import Workload, check_steps
from experiments.speed.workloads.steps import method_on_first_device, stepper
from lengthxfer.batching.batches import Batch
from lengthxfer.tasks import classify
from lengthxfer.training.stages import Params


def epoch(config: ConfigDict, scale: float) -> Workload:
    """Times the steps of an epoch, from padded batches to updated weights."""
    method = method_on_first_device(config, classify.load_data(config).splits)
    fold, params = method.batches(0), method.initial_params(0, jax.random.key(0))
    steps = range(max(1, round(fold.steps_per_epoch * scale)))
    batches = [fold.training(0, step) for step in steps]

    def peer(autocast: Any = contextlib.nullcontext()) -> Callable[[Batch], float]:  # noqa: B008
        return _Peer(jax.device_get(params), config.train.l2, autocast).step

    shapes = list({batch.inputs.ids.shape: batch for batch in batches}.values())
    tokens, ours = (
        sum(batch.inputs.mask.sum() for batch in batches),
        stepper(method.trainer, params),
    )
    same = functools.partial(
        check_steps, lambda: (stepper(method.trainer, params), peer()), batches[:3]
    )
    return Workload(shapes, batches, tokens, ours, in_each_precision(peer), check=same)


class _Peer(nn.Module):
    """The encoder-LSTM from our parameters. It pads only to each batch's longest text."""

    def __init__(self, params: Params, l2: float, autocast: Any) -> None:
        super().__init__()
        self.autocast = autocast
        table, lstm, head = params["embedding"]["table"], params["lstm"], params["lone_head"]
        size, hidden = table.shape[1], len(lstm["recurrent"])
        self.embedding = nn.Embedding(len(table), size, padding_idx=0)
        self.convolutions = nn.ModuleList(nn.Conv1d(size, size, 5) for _ in params["conv_pool"])
        self.lstm, self.head = nn.LSTM(size, hidden, batch_first=True), nn.Linear(hidden, 1)
        ours = [table]
        for layer in params["conv_pool"].values():
            ours += [layer["kernel"].T, layer["bias"]]
        gates = lstm["inputs"]
        ours += [gates["kernel"].T, lstm["recurrent"].T, gates["bias"], 0 * gates["bias"]]
        ours += [head["kernel"].T, head["bias"]]
        self.to(PEER_DEVICE)
        for parameter, array in zip(self.parameters(), ours, strict=True):
            parameter.data.copy_(tensor(array))
        self.lstm.bias_hh_l0.requires_grad = False
        self.l2, self.optimizer = l2, torch.optim.Adam(self.parameters(), eps=1e-7, fused=True)

    def step(self, shards: Batch) -> float:
        with self.autocast:
            loss = self.loss(jax.tree.map(lambda array: tensor(array[0]), shards))
        self.optimizer.zero_grad()
        (loss + self.l2 * self.head.weight.square().sum()).backward()
        self.optimizer.step()
        return loss.item()

    def loss(self, batch: Batch) -> torch.Tensor:
        lengths_B = batch.inputs.mask.sum(dim=1)
        hidden_BxExL = self.embedding(batch.inputs.ids[:, : max(16, lengths_B.max())]).mT
        for convolution in self.convolutions:
            hidden_BxExL = functional.max_pool1d(convolution(hidden_BxExL), 2).relu()
            lengths_B = ((lengths_B - 4) // 2).clamp(min=1)
            places_L = torch.arange(hidden_BxExL.shape[2], device=PEER_DEVICE)
            hidden_BxExL = hidden_BxExL * (places_L < lengths_B[:, None, None])
        # Reversing each text within its length is far quicker than a packed sequence.
        rows_B = torch.arange(len(lengths_B), device=PEER_DEVICE)
        backwards_BxL = (lengths_B[:, None] - 1 - places_L).clamp(min=0)
        states_BxLxH, _ = self.lstm(hidden_BxExL.mT[rows_B[:, None], backwards_BxL])
        is_real_B = batch.labels >= 0
        logits = self.head(states_BxLxH[rows_B, lengths_B - 1])[is_real_B, 0]
        return functional.binary_cross_entropy_with_logits(logits, batch.labels[is_real_B].float())
