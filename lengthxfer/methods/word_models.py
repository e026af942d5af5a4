"""The small models of Marzban and Crick (section 3.3), on cleaned words."""

from collections.abc import Callable, Collection, Mapping

import flax.linen as nn
import jax
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.data.splits import Splits
from lengthxfer.methods.gradient import GradientMethod
from lengthxfer.methods.sequences import sequence_method
from lengthxfer.models import ConvPool, ConvPoolCNN, Embedding, LSTMClassifier, batch_sequences
from lengthxfer.pretrained.vectors import open_vectors, word_table
from lengthxfer.text.cleaning import frequent_words
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.stages import Params, Stage, Term


def conv_pool_cnn(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    def model(embedding: Embedding) -> nn.Module:
        length, dropout = config.data.max_length, config.model.word_dropout
        return ConvPoolCNN(embedding, _conv_pool(config), len(splits.classes), length, dropout)

    return word_method(config, splits, model, {"lone": cross_entropy()}, heads=["lone_head"])


def lstm(
    config: ConfigDict, splits: Splits, folder: epath.Path | None, in_front: ConvPool | None = None
) -> GradientMethod:
    def model(embedding: Embedding) -> nn.Module:
        size, dropout = config.model.lstm_size, config.model.word_dropout
        classes, remat = len(splits.classes), config.train.remat
        return LSTMClassifier(embedding, classes, in_front, size, dropout, remat)

    return word_method(config, splits, model, {"lone": cross_entropy()}, heads=["lone_head"])


def encoder_lstm(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    return lstm(config, splits, folder, in_front=_conv_pool(config))


def word_method(
    config: ConfigDict,
    splits: Splits,
    make_model: Callable[[Embedding], nn.Module],
    terms: Mapping[str, Term],
    heads: Collection[str],
) -> GradientMethod:
    """Builds a method on the training texts' frequent words. `heads` get the L2 penalty."""
    vectors = open_vectors(config.model.vectors, config.model.embedding_size)
    words = frequent_words(splits.training().texts, keep_stop_words=config.model.keep_stop_words)
    table = word_table(words, vectors.lookup(words), config.seed)
    model = make_model(Embedding(len(table), table.shape[1], config.train.dtype))
    example = batch_sequences([[1]])

    def initial_params(key: jax.Array) -> Params:
        return dict(jax.jit(model.init)(key, example)["params"], embedding={"table": table})

    trainable = None
    if not config.model.train_embeddings:
        names = jax.eval_shape(model.init, jax.random.key(0), example)["params"]
        trainable = tuple(name for name in names if name != "embedding")
    return sequence_method(
        config,
        splits,
        model,
        SequenceTokens(words, config.data.max_length, splitter=splits.segmenter.version),
        initial_params,
        Stage("all", terms, trainable),
        lambda steps: make_optimizer(config.train, steps, heads, l2=config.train.l2),
        vectors.checksums(),
    )


def _conv_pool(config: ConfigDict) -> ConvPool:
    model, train = config.model, config.train
    shape = model.conv_pool_layers, model.conv_pool_width, model.conv_pool_size
    return ConvPool(*shape, train.dtype, train.remat)
