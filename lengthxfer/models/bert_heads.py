"""BERT with its heads: for pretraining, for classification, and as a document model's encoder.

Shapes as in `bert.py`, with M predicted tokens a text, V tokens in the vocabulary and P chunks.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.documents import BucketedTexts
from lengthxfer.batching.sequences import Sequences
from lengthxfer.models.bert import Bert
from lengthxfer.models.layers import Outputs, RowDropout, gelu, mean_over_tokens
from lengthxfer.models.transformer import INITIALIZER, BertConfig
from lengthxfer.ops.cross_entropy import linear_cross_entropy
from lengthxfer.ops.products import matmul


@struct.dataclass
class PretrainingOutputs:
    token_logits: jax.Array  # [B, M, V], at `predict_at` alone. Under `jit`, only if they are read.
    # [B, 2]: whether the second text does not follow the first. None without that head.
    is_random_logits: Any
    # The logits' factors: states [B, M, H], token vectors [V, H] and bias [V].
    token_factors: tuple[jax.Array, jax.Array, jax.Array]

    def token_losses(self, tokens_BxM: jax.Array) -> jax.Array:
        """Returns -log softmax(token_logits)[token] as [B, M], in blocks if V is large."""
        return linear_cross_entropy(*self.token_factors, tokens_BxM)


class BertForPretraining(nn.Module):
    """The masked-token head, tied to the token embeddings, and the next-sentence head."""

    config: BertConfig
    next_sentence: bool = True

    @nn.compact
    def __call__(self, texts: Sequences, *, train: bool = False) -> PretrainingOutputs:
        c, bert = self.config, Bert(self.config, name="bert")
        cls_BxH, states_BxMxH = bert.cls_and_states_at(texts.predict_at, texts, train)
        states_BxMxH = _transform(c, states_BxMxH)
        bias_V = self.param("token_bias", nn.initializers.zeros, (c.vocabulary_size,))
        token_logits = matmul(states_BxMxH, bert.tokens.embedding.T) + bias_V
        is_random_logits = (
            _logits(c, 2, "next_sentence_head", _pool(c, cls_BxH)) if self.next_sentence else None
        )
        factors = states_BxMxH, bert.tokens.embedding, bias_V
        return PretrainingOutputs(token_logits, is_random_logits, factors)


class BertClassifier(nn.Module):
    """A softmax over the pooled [CLS] state or, in the modern architecture, over the mean state.

    What the softmax reads is sown as the intermediate "features".

    Attributes:
        chunk_length: Read each row as a bag of chunks of this length, which all start with
            [CLS]. Their pooled states are averaged, weighted by their numbers of tokens.
        mean_pooling: Take the mean of all states instead. After brief pretraining, [CLS] has
            yet to learn to gather the text.
        word_dropout: In training, this share of the tokens reads as `mask_id`, but no [CLS].
    """

    config: BertConfig
    num_classes: int
    chunk_length: int | None = None
    mean_pooling: bool = False
    word_dropout: float = 0.0
    mask_id: int = 0

    @nn.compact
    def __call__(self, texts: Sequences, *, train: bool = False) -> Outputs:
        c, count, bert = self.config, len(texts.ids), Bert(self.config, name="bert")
        chunks = _into_chunks(texts, self.chunk_length or texts.ids.shape[1])
        if train and self.word_dropout:
            ones_BPxL = jnp.ones(chunks.ids.shape)
            dropout = RowDropout(self.word_dropout, name="word_dropout")
            is_kept_BPxL = dropout(ones_BPxL, chunks.batch_index, train=True).at[:, 0].set(1) > 0
            chunks = chunks.replace(ids=jnp.where(is_kept_BPxL, chunks.ids, self.mask_id))
        if self.mean_pooling or c.is_modern:
            pooled_BPxH = mean_over_tokens(*bert(chunks, train=train))
        else:
            pooled_BPxH = _pool(c, bert.cls_and_states_at(chunks.ids[:, :0], chunks, train)[0])
        pooled_BxPxH = pooled_BPxH.reshape(count, -1, c.hidden_size)
        tokens_BxPx1 = chunks.mask.sum(axis=1).reshape(count, -1, 1)
        shares_BxPx1 = tokens_BxPx1 / jnp.maximum(tokens_BxPx1.sum(axis=1, keepdims=True), 1)
        pooled_BxH = (shares_BxPx1 * pooled_BxPxH).sum(axis=1)
        if c.is_modern:  # As ModernBERT does, through the masked-token head's layer.
            pooled_BxH = _transform(c, pooled_BxH)
        self.sow("intermediates", "features", pooled_BxH)
        pooled_BxH = RowDropout(c.dropout)(pooled_BxH, texts.batch_index, train=train)
        logits_BxC = _logits(c, self.num_classes, "lone_head", pooled_BxH)
        return Outputs.from_logits(logits_BxC, {"lone": logits_BxC})


def _into_chunks(texts: Sequences, length: int) -> Sequences:
    if texts.ids.shape[1] <= length:
        return texts

    def cut(rows_BxL: jax.Array) -> jax.Array:
        return jnp.pad(rows_BxL, ((0, 0), (0, -rows_BxL.shape[1] % length))).reshape(-1, length)

    ids, mask, type_ids = jax.tree.map(cut, (texts.ids, texts.mask, texts.type_ids))
    count = len(ids) // len(texts.ids)
    batch_index = texts.batch_index[:, None] * count + jnp.arange(count)  # For dropout.
    return Sequences(ids, mask, batch_index.ravel(), type_ids)


def _logits(config: BertConfig, count: int, name: str, features_BxH: jax.Array) -> jax.Array:
    head = nn.Dense(count, dtype=config.dtype, kernel_init=INITIALIZER, name=name)
    return head(features_BxH).astype(jnp.float32)


def _transform(config: BertConfig, states: jax.Array) -> jax.Array:
    states = config.dense(config.hidden_size, "token_transform")(states)
    return config.layer_norm("token_norm")(gelu(states))


def _pool(config: BertConfig, cls_BxH: jax.Array) -> jax.Array:
    return jnp.tanh(config.dense(config.hidden_size, "pooler")(cls_BxH))


class TextBert(nn.Module):
    """The top `config.layers` layers of a BERT, which may be none, then a standardised mean.

    It takes the states that the frozen layers below gave, where `TextCNN` takes word vectors.
    A text of more states than the model has positions is read in windows.
    """

    config: BertConfig

    @nn.compact
    def __call__(self, vectors_UxH: jax.Array, *groups: BucketedTexts) -> list[jax.Array]:
        """Encodes each group of N texts as [N, H]."""
        c = self.config
        layers = [c.layer(f"layer_{index}") for index in range(c.layers)]
        # Set from the training texts, and never trained.
        centre_H = self.param("centre", nn.initializers.zeros, (c.hidden_size,))
        scale_H = self.param("scale", nn.initializers.ones, (c.hidden_size,))

        def mean_state(ids_BxL: jax.Array) -> jax.Array:
            window = min(ids_BxL.shape[1], 2 ** (c.max_positions.bit_length() - 1))
            ids_WxK = ids_BxL.reshape(-1, window)
            hidden_WxKxH = jnp.asarray(vectors_UxH)[ids_WxK]
            for layer in layers:
                hidden_WxKxH = layer(hidden_WxKxH, ids_WxK != PAD, None, False)
            return mean_over_tokens(hidden_WxKxH.reshape(*ids_BxL.shape, -1), ids_BxL != PAD)

        centre_H, scale_H = jax.lax.stop_gradient((centre_H, scale_H))
        means = (jnp.concatenate(list(map(mean_state, x.buckets)))[x.rows] for x in groups)
        return [((mean_NxH - centre_H) / scale_H).astype(c.dtype) for mean_NxH in means]
