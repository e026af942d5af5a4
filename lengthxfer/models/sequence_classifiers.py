"""The three small models of Marzban and Crick (section 3.3). Shapes as in `conv_pool.py`."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.sequences import Sequences
from lengthxfer.models.conv_pool import ConvPool
from lengthxfer.models.layers import Dense, Outputs, RowDropout
from lengthxfer.ops.lstm import last_hidden_state


class ConvPoolCNN(nn.Module):
    """Conv-pool layers, then one dense layer over all the positions of `max_length` tokens."""

    embedding: nn.Module
    conv_pool: ConvPool
    num_classes: int
    max_length: int = 950
    word_dropout: float = 0.0

    @nn.compact
    def __call__(self, texts: Sequences, *, train: bool = False) -> Outputs:
        if texts.ids.shape[1] > self.max_length:
            raise ValueError(f"rows of {texts.ids.shape[1]} tokens exceed {self.max_length}")
        pooled_BxKxE, _ = self.conv_pool(_word_vectors(self, texts, train), texts.mask)
        missing = self.conv_pool.output_length(self.max_length) - pooled_BxKxE.shape[1]
        pooled_BxKxE = jnp.pad(pooled_BxKxE, ((0, 0), (0, missing), (0, 0)))
        return _classify(pooled_BxKxE.reshape(len(pooled_BxKxE), -1), self.num_classes)


class LSTMClassifier(nn.Module):
    """A backward LSTM. With a `conv_pool` in front, it is the paper's encoder-LSTM."""

    embedding: nn.Module
    num_classes: int
    conv_pool: ConvPool | None = None
    size: int = 128
    word_dropout: float = 0.0
    remat: bool = False  # Compute the LSTM's gates again in the backward pass, to save memory.

    @nn.compact
    def __call__(self, texts: Sequences, *, train: bool = False) -> Outputs:
        inputs_BxLxE, mask_BxL = _word_vectors(self, texts, train), texts.mask
        if self.conv_pool:
            inputs_BxLxE, mask_BxL = self.conv_pool(inputs_BxLxE, mask_BxL)
        state_BxH = BackwardLSTM(self.size, self.remat, name="lstm")(inputs_BxLxE, mask_BxL)
        return _classify(state_BxH, self.num_classes)


class BackwardLSTM(nn.Module):
    """An LSTM from the last token to the first. Gates and initialisation are those of Keras.

    Unlike `nn.RNN`, it multiplies all inputs by their weights at once, outside the scan.
    """

    size: int
    remat: bool = False

    @nn.compact
    def __call__(self, inputs_BxLxE: jax.Array, mask_BxL: jax.Array) -> jax.Array:
        """The last hidden state [B, size]. Within the scan, the states are float32."""
        size, dtype = self.size, inputs_BxLxE.dtype
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (size, 4 * size))
        gates_LxBxG = Dense(
            4 * size,
            kernel_init=nn.initializers.glorot_uniform(),
            bias_init=lambda *_: jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), size),
            name="inputs",
        )(inputs_BxLxE.swapaxes(0, 1))

        read = functools.partial(last_hidden_state, dtype=dtype)
        read = jax.checkpoint(read) if self.remat else read  # type: ignore[assignment]
        return read(gates_LxBxG, recurrent, mask_BxL.T).astype(dtype)


def _word_vectors(model: ConvPoolCNN | LSTMClassifier, texts: Sequences, train: bool) -> jax.Array:
    """Embeds texts as [B, L, E]. Word dropout zeroes words and, for the max-pool, scales none."""
    kept_BxL = RowDropout(model.word_dropout)(
        jnp.ones(texts.ids.shape), texts.batch_index, train=train
    )
    return jnp.asarray(model.embedding(jnp.where(kept_BxL > 0, texts.ids, PAD)))


def _classify(features_BxH: jax.Array, num_classes: int) -> Outputs:
    """The output layer. As in the paper, two classes share a unit: softmax([0, z]) = sigmoid(z)."""
    logits_BxC = Dense(1 if num_classes == 2 else num_classes, name="lone_head")(features_BxH)
    if num_classes == 2:
        logits_BxC = jnp.pad(logits_BxC, ((0, 0), (1, 0)))
    return Outputs.from_logits(logits_BxC, {"lone": logits_BxC})
