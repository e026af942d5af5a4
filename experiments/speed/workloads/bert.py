"""BERT beside transformers: pretraining the small one, and the best recipe's frozen features."""

import tempfile

import jax
import numpy as np
import torch
import transformers
from etils import epath

from lengthxfer import pretrained
from lengthxfer.batching.batches import Batch
from lengthxfer.config import best_config
from lengthxfer.data.books import Corpus
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.data.splits import load_transfer_data
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.flags import load_config
from lengthxfer.methods.masked_lm import PRETRAINING
from lengthxfer.models import BertConfig, BertForPretraining
from lengthxfer.pretrained.frozen import FrozenBert, on_device
from lengthxfer.tasks.bert_setup import BertSetup
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SentenceTokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.trainer import Trainer
from speed.race import PEER_DEVICE, Workload, check_same, stepper, tensor

_PEERS_BATCH = 32


def pretraining(conv_pool_layers: int, scale: float) -> Workload:
    """From masked rows of the books to updated weights, with dropout. The peer never pools."""
    config = load_config("pretrain_small_bert")
    config.model.conv_pool_layers = conv_pool_layers
    setup, corpus = BertSetup(config), Corpus("books")
    corpus.prepare()
    with tempfile.TemporaryDirectory() as folder:
        texts = corpus.passages("train")
        shape, tokenizer, _ = setup.vocabulary(epath.Path(folder), texts, corpus.checksums)
    stream = TokenStream.cached(corpus.passages("train"), tokenizer, [corpus.checksums, "train"])
    rows, length = config.train.batch_size, config.data.length
    pairs = MaskedPairs(stream, special_tokens(tokenizer), length, seed=0)
    batches = [pairs.batch(x, rows, 1, range(1)) for x in range(2 + max(1, round(15 * scale)))]

    model, devices = BertForPretraining(shape), Devices(tuple(jax.devices()[:1]))
    trainer = Trainer(model, [PRETRAINING], setup.optimizer(1000), devices)
    ours = stepper(trainer, setup.initial_params(model, jax.random.key(0)))
    guessed = batches[0].inputs.predict_at.shape[-1]
    operations = None if conv_pool_layers else _operations(shape, length, guessed) * rows
    timed = batches[2:]
    return Workload(
        *(batches[:2], timed, len(timed) * rows * length, ours, _PretrainingPeer(shape).step),
        operations=operations and operations * len(timed),
    )


def _operations(c: BertConfig, length: int, guessed: int) -> float:
    """Of one row's matrix products, forward and backward."""
    h = c.hidden_size
    queries = (c.layers - 1) * length + 1 + guessed  # The last layer computes only what is read.
    layers = queries * 2 * h * (h + c.feed_forward_size + length) + c.layers * length * 2 * h * h
    return 6 * (layers + guessed * h * (h + c.vocabulary_size))


class _PretrainingPeer:
    def __init__(self, c: BertConfig) -> None:
        shape = transformers.BertConfig(
            vocab_size=c.vocabulary_size,
            hidden_size=c.hidden_size,
            num_hidden_layers=c.layers,
            num_attention_heads=c.heads,
            intermediate_size=c.feed_forward_size,
        )
        self.model = transformers.BertForPreTraining(shape).to(PEER_DEVICE).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)

    def step(self, shards: Batch) -> float:
        batch = jax.tree.map(lambda array: tensor(array[0]), shards)
        texts, labels = batch.inputs, batch.labels
        loss = self.model(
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


def frozen_features(scale: float) -> Workload:
    """From the sentences of long reviews, as token ids, to their mean states. Nothing is cached."""
    config = best_config()
    name, layers = config.model.pretrained, config.model.pretrained_layers
    source = pretrained.load(name)
    special, params = special_tokens(source.tokenizer), on_device(source.params["bert"])
    shape = BertConfig(**vars(source.config) | {"layers": layers})
    frozen = FrozenBert(shape, special.cls, special.sep, pooled=True)
    transformers.logging.set_verbosity_error()  # It would list the layers that are left out.
    peer = transformers.AutoModel.from_pretrained(name, num_hidden_layers=layers).to(PEER_DEVICE)

    def ours(segments: list[np.ndarray]) -> np.ndarray:
        (rows,), table = frozen.read(params, [segments])
        return table[np.concatenate(rows)]

    @torch.inference_mode()
    def theirs(segments: list[np.ndarray]) -> np.ndarray:
        framed = [tensor([special.cls, *(ids - 1), special.sep]) for ids in segments]
        order, means = np.argsort([len(ids) for ids in framed]), []
        for start in range(0, len(order), _PEERS_BATCH):
            hand = [framed[index] for index in order[start : start + _PEERS_BATCH]]
            ids = torch.nn.utils.rnn.pad_sequence(hand, batch_first=True, padding_value=-1)
            mask = ids >= 0
            states = peer(ids * mask, mask).last_hidden_state * mask[..., None]
            means.append(states.sum(dim=1) / mask.sum(dim=1, keepdim=True))
        return torch.cat(means).cpu().numpy()[order.argsort()]

    texts = load_transfer_data("mov_en", "", "long_to_short", "polarity", "dev").source.texts
    documents = SentenceTokens(source.tokenizer, pretokenised=True).encode(texts[::40])
    segments = list({x.tobytes(): x for document in documents for x in document}.values())
    segments = segments[: max(8, round(len(segments) * scale))]

    def same() -> None:
        check_same(ours(segments[:3]), theirs(segments[:3]))

    tokens = 2 * sum(len(ids) + 2 for ids in segments)
    return Workload([segments], [segments] * 2, tokens, ours, theirs, check=same)
