"""A pretraining step, beside transformers' BERT or ModernBERT of the same size."""

import dataclasses
from typing import Any

import jax
import torch
import transformers
from ml_collections import ConfigDict

from experiments.speed.workloads.peer_device import PEER_DEVICE, in_each_precision, tensor
from experiments.speed.workloads.pretraining import BertPretraining
from experiments.speed.workloads.race import Workload
from lengthxfer.batching.batches import Batch
from lengthxfer.config import resolved
from lengthxfer.models import BertConfig
from lengthxfer.pretrained.hugging_face import their_config


def pretraining(config: ConfigDict, scale: float) -> Workload:
    """Times a step from masked rows of the books to updated weights. The peer never pools."""
    bert = BertPretraining(resolved(config))
    batches, shape = bert.batches(2 + max(1, round(15 * scale))), bert.architecture
    warm_up, timed, length = batches[:2], batches[2:], config.data.length
    rows, masked = len(timed) * config.train.batch_size, batches[0].inputs.predict_at.shape[-1]
    operations = None if shape.conv_pool_layers else rows * _operations(shape, length, masked)
    peers = in_each_precision(lambda autocast: _Peer(shape, autocast, compiled=False).step)
    compiled = in_each_precision(lambda autocast: _Peer(shape, autocast, compiled=True).step)
    name, step = compiled.popitem()  # Compiling takes minutes, so only the narrowest type is tried.
    peers[f"{name}, compiled"] = step
    return Workload(
        warm_up,
        timed,
        rows * length,
        bert.new_stepper(),
        peers,
        operations=operations,
        dtype=shape.dtype,
    )


def _operations(c: BertConfig, length: int, masked: int) -> float:
    """Counts the operations of one row's matrix products, forward and backward."""
    h, feed_forward = c.hidden_size, c.feed_forward_size * (1.5 if c.is_modern else 1)
    queries = (c.layers - 1) * length + 1 + masked  # The last layer computes only what is read.
    layers = queries * 2 * h * (h + feed_forward + length) + c.layers * length * 2 * h * h
    return 6 * (layers + masked * h * (h + c.vocabulary_size))


class _Peer:
    """BERT under AdamW, or ModernBERT under Muon with logits at the masked tokens alone."""

    def __init__(self, c: BertConfig, autocast: Any, *, compiled: bool) -> None:
        settings = their_config(dataclasses.replace(c, conv_pool_layers=0))
        settings |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
        dropout = dict.fromkeys(["hidden_dropout_prob", "attention_probs_dropout_prob"], c.dropout)
        kind = (
            transformers.ModernBertForMaskedLM if c.is_modern else transformers.BertForPreTraining
        )
        shape = transformers.AutoConfig.for_model(**settings, **dropout, sparse_prediction=True)
        self.is_modern, self.model = c.is_modern, kind(shape).to(PEER_DEVICE).train()
        hidden, others = [], []
        for name, weights in self.model.named_parameters():
            is_hidden = c.is_modern and weights.ndim == 2 and "embeddings" not in name
            (hidden if is_hidden else others).append(weights)
        self.optimizers: list[Any] = [torch.optim.AdamW(others, 1e-4, fused=True)]
        self.optimizers += [torch.optim.Muon(hidden, 1e-4)] if hidden else []
        self.forward = autocast(torch.compile(self.model) if compiled else self.model)

    def step(self, shards: Batch) -> float:
        batch = jax.tree.map(lambda array: tensor(array[0]), shards)
        texts, labels = batch.inputs, batch.labels
        tokens = torch.full_like(texts.ids, -100).scatter(1, texts.predict_at, labels["tokens"])
        pairs = {"token_type_ids": texts.type_ids, "next_sentence_label": labels["is_random"]}
        loss = self.forward(texts.ids, labels=tokens, **({} if self.is_modern else pairs)).loss
        self.model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.item()
