"""BERT beside transformers: pretraining the small one, and the best recipe's frozen features."""

import jax
import numpy as np
import torch
import transformers
from ml_collections import ConfigDict

from experiments.speed.workloads.peer_device import PEER_DEVICE, tensor
from experiments.speed.workloads.pretraining import BertPretraining
from experiments.speed.workloads.race import Workload, check_same
from lengthxfer import pretrained
from lengthxfer.batching.batches import Batch
from lengthxfer.models import BertConfig
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.pretrained.hub import REVISIONS
from lengthxfer.tasks import transfer
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SentenceTokens

_PEERS_BATCH = 32


def pretraining(config: ConfigDict, scale: float) -> Workload:
    """Times a step from masked rows of the books to updated weights.

    Both sides have the config's dropout, and the peer never pools. If the config has bfloat16, the
    peer runs under autocast and `torch.compile`.
    """
    bert = BertPretraining(config)
    batches, shape = bert.batches(2 + max(1, round(15 * scale))), bert.architecture
    warm_up, timed, length = batches[:2], batches[2:], config.data.length
    rows, masked = len(timed) * config.train.batch_size, batches[0].inputs.predict_at.shape[-1]
    is_counted = not shape.conv_pool_layers and shape.dtype == "float32"
    operations = rows * _operations(shape, length, masked) if is_counted else None
    sides = bert.new_stepper(), _PretrainingPeer(shape).step
    return Workload(warm_up, timed, rows * length, *sides, operations=operations)


def _operations(c: BertConfig, length: int, masked: int) -> float:
    """Counts the operations of one row's matrix products, forward and backward."""
    h = c.hidden_size
    queries = (c.layers - 1) * length + 1 + masked  # The last layer computes only what is read.
    layers = queries * 2 * h * (h + c.feed_forward_size + length) + c.layers * length * 2 * h * h
    return 6 * (layers + masked * h * (h + c.vocabulary_size))


class _PretrainingPeer:
    def __init__(self, c: BertConfig) -> None:
        shape = transformers.BertConfig(
            vocab_size=c.vocabulary_size,
            hidden_size=c.hidden_size,
            num_hidden_layers=c.layers,
            num_attention_heads=c.heads,
            intermediate_size=c.feed_forward_size,
            hidden_dropout_prob=c.dropout,
            attention_probs_dropout_prob=c.dropout,
        )
        self.model = transformers.BertForPreTraining(shape).to(PEER_DEVICE).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        self.forward = self.model
        if c.dtype == "bfloat16":
            mixed = torch.autocast(PEER_DEVICE.type, torch.bfloat16)
            self.forward = mixed(torch.compile(self.model))

    def step(self, shards: Batch) -> float:
        batch = jax.tree.map(lambda array: tensor(array[0]), shards)
        texts, labels = batch.inputs, batch.labels
        loss = self.forward(
            texts.ids,
            texts.mask,
            texts.type_ids,
            labels=torch.full_like(texts.ids, -100).scatter(1, texts.predict_at, labels["tokens"]),
            next_sentence_label=labels["is_random"],
        ).loss
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss.item()


def frozen_features(config: ConfigDict, scale: float) -> Workload:
    """Times long reviews' sentences from token ids to their mean states. Nothing is cached."""
    name, layers = config.model.pretrained, config.model.pretrained_layers
    source = pretrained.load(name)
    special = special_tokens(source.tokenizer)
    shape = BertConfig(**vars(source.config) | {"layers": layers})
    frozen = FrozenBert(shape, special.cls, special.sep, pooled=True)
    params = frozen.on_device(source.params["bert"])
    transformers.logging.set_verbosity_error()  # It would list the layers that are left out.
    peer = transformers.AutoModel.from_pretrained(
        name, revision=REVISIONS.get(name), num_hidden_layers=layers
    ).to(PEER_DEVICE)

    def ours(segments: list[np.ndarray]) -> np.ndarray:
        (rows,), table = frozen.read(params, [segments])
        return table[np.concatenate(rows)]

    @torch.inference_mode()
    def theirs(segments: list[np.ndarray]) -> np.ndarray:
        framed = [tensor([special.cls, *(ids - 1), special.sep]) for ids in segments]
        order, means = np.argsort([len(ids) for ids in framed]), []
        for start in range(0, len(order), _PEERS_BATCH):
            batch = [framed[index] for index in order[start : start + _PEERS_BATCH]]
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-1)
            mask = ids >= 0
            states = peer(ids * mask, mask).last_hidden_state * mask[..., None]
            means.append(states.sum(dim=1) / mask.sum(dim=1, keepdim=True))
        return torch.cat(means).cpu().numpy()[order.argsort()]

    texts = transfer.load_data(config).splits.labelled.texts
    documents = SentenceTokens(source.tokenizer, pretokenised=True).encode(texts[::40])
    segments = list({x.tobytes(): x for document in documents for x in document}.values())
    segments = segments[: max(8, round(len(segments) * scale))]

    def same() -> None:
        check_same(ours(segments[:3]), theirs(segments[:3]))

    tokens = 2 * sum(len(ids) + 2 for ids in segments)
    return Workload([segments], [segments] * 2, tokens, ours, theirs, check=same)
