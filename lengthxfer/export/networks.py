"""Our models as ONNX graphs: the ensemble's sentence scores, a BERT, and a BERT classifier.

A BERT reads `ids` [B, L], which are rows of one length without padding. Its `vectors` [B, H] are
the means of their last states. The ensemble also reads `ngrams` [B, G], rows of its table, and
their `values`, both padded with 0. A classifier gives `logits` [B, C].
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

from lengthxfer.export.graph import Graph
from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.models import BertClassifier, BertConfig
from lengthxfer.models.transformer import distance_buckets, turns

Params = Mapping[str, Any]
_IDS = {"ids": ("rows", "tokens")}


def ensemble(scorer: EnsembleScorer) -> bytes:
    """Writes what `EnsembleScorer.score` computes."""
    op, params, shape = Graph(), scorer.params, ("rows", "ngrams")
    logits = op("MatMul", op("Unsqueeze", "values", [1]), op("Gather", params["table"], "ngrams"))
    logits = op("Squeeze", logits, [1])
    if scorer.frozen:
        _Bert(op, scorer.frozen.config).states(params["frozen"])
        logits = op("Add", logits, op("MatMul", "vectors", params["head"]))
    op("Add", logits, params["bias"], output="logits")
    integers = {"ngrams": shape} | (_IDS if scorer.frozen else {})
    return op.serialised(integers, {"values": shape}, {"logits": ("rows", len(params["bias"]))})


def encoder(config: BertConfig, params: Params) -> bytes:
    op = Graph()
    _Bert(op, config).states(params)
    return op.serialised(_IDS, {}, {"vectors": ("rows", config.hidden_size)})


def classifier(module: BertClassifier, params: Params) -> bytes:
    """Writes a `BertClassifier` on a single chunk."""
    op, c = Graph(), module.config
    bert, features = _Bert(op, c), "vectors"
    states = bert.states(params["bert"])
    if c.is_modern:
        features = bert.gelu(bert.dense(features, params["token_transform"]))
        features = bert.norm(features, params["token_norm"])
    elif not module.mean_pooling:
        features = op("Tanh", bert.dense(op("Gather", states, 0, axis=1), params["pooler"]))
    op("Identity", bert.dense(features, params["lone_head"]), output="logits")
    outputs = {"logits": ("rows", module.num_classes), "vectors": ("rows", c.hidden_size)}
    return op.serialised(_IDS, {}, outputs)


class _Bert:
    """Adds `models.Bert` to a graph. States are [B, K, H]."""

    def __init__(self, op: Graph, config: BertConfig) -> None:
        self._op, self._config = op, config
        self._turns = functools.cache(self._turns_table)  # Layers share theirs.

    def states(self, params: Params) -> str:
        """Returns the last states, and names their mean "vectors"."""
        op, c = self._op, self._config
        hidden = op("Gather", params["tokens"]["embedding"], "ids")
        if c.pools_tokens:
            hidden = self._conv_pool(hidden, params["conv_pool"])
        if not c.is_rotary:
            hidden = op(
                "Add", hidden, op("Gather", params["positions"]["embedding"], self._places(hidden))
            )
        if not c.is_modern:
            hidden = op("Add", hidden, params["types"]["embedding"][0])
        hidden = self.norm(hidden, params["norm"])
        for index in range(c.layers + 1):
            if c.pools_states and index == c.conv_pool_after:
                hidden = self._residual_conv_pool(hidden, params["conv_pool"])
            if index < c.layers:
                hidden = self._layer(hidden, params[f"layer_{index}"], index)
        hidden = self.norm(hidden, params["final_norm"]) if c.is_pre_norm else hidden
        op("ReduceMean", hidden, axes=[1], keepdims=0, output="vectors")
        return hidden

    def norm(self, states: str, weights: Params, epsilon: float | None = None) -> str:
        arrays = (weights[name] for name in ("scale", "bias") if name in weights)
        epsilon = epsilon or self._config.layer_norm_epsilon
        return self._op("LayerNormalization", states, *arrays, epsilon=epsilon)

    def dense(self, states: str, weights: Params) -> str:
        product = self._op("MatMul", states, weights["kernel"])
        return self._op("Add", product, weights["bias"]) if "bias" in weights else product

    def gelu(self, values: str) -> str:
        op = self._op
        return op(
            "Mul", op("Mul", values, op("Add", op("Erf", op("Div", values, 2**0.5)), 1.0)), 0.5
        )

    def _layer(self, hidden: str, params: Params, index: int) -> str:
        op, c = self._op, self._config

        def feed_forward(states: str) -> str:
            expanded = self.gelu(self.dense(states, params["expand"]))
            if c.is_modern:
                expanded = op("Mul", expanded, self.dense(states, params["gate"]))
            return self.dense(expanded, params["contract"])

        if c.is_pre_norm:
            normed = self.norm(hidden, params["attention_norm"]) if index else hidden
            hidden = op("Add", hidden, self._attention(normed, params, index))
            return op("Add", hidden, feed_forward(self.norm(hidden, params["output_norm"])))
        hidden = op("Add", hidden, self._attention(hidden, params, index))
        hidden = self.norm(hidden, params["attention_norm"])
        return self.norm(op("Add", hidden, feed_forward(hidden)), params["output_norm"])

    def _attention(self, states: str, params: Params, index: int) -> str:
        op, c, places_K = self._op, self._config, self._places(states)
        size, stride = c.hidden_size // c.heads, c.stride(index)
        query, key, value = (
            op("Reshape", self.dense(states, params[name]), [0, 0, c.heads, size])
            for name in ("query", "key", "value")
        )
        if c.is_rotary:
            base = (c.is_local(index) and c.local_rotary_base) or c.rotary_base
            angles = op("Gather", self._turns(base), op("Mul", places_K, stride))
            query, key = self._rotated(query, angles), self._rotated(key, angles)
        query, value = (op("Transpose", x, perm=[0, 2, 1, 3]) for x in (query, value))
        scores = op("Mul", op("MatMul", query, op("Transpose", key, perm=[0, 2, 3, 1])), size**-0.5)
        if c.relative_buckets or c.is_local(index):
            ahead_KxK = op("Sub", places_K, op("Unsqueeze", places_K, [1]))
            scores = op(
                "Add", scores, self._bias(op("Add", ahead_KxK, c.max_positions - 1), params, index)
            )
        context = op("Transpose", op("MatMul", op("Softmax", scores), value), perm=[0, 2, 1, 3])
        return self.dense(op("Reshape", context, [0, 0, -1]), params["attention_output"])

    def _bias(self, columns_KxK: str, params: Params, index: int) -> str:
        """Looks up what each distance adds to the scores, in a table from the farthest behind."""
        c = self._config
        distances = np.arange(1 - c.max_positions, c.max_positions)
        if c.relative_buckets:
            table = params["distances"]["embedding"][
                distance_buckets(distances, c.relative_buckets)
            ].T
        else:
            table = np.where(
                abs(distances[None]) > max(1, c.attention_window // c.stride(index)), -1e9, 0
            )
        return self._op("Gather", table, columns_KxK, axis=1)

    def _turns_table(self, base: float) -> str:
        c = self._config
        places = np.arange(c.max_length + 2 * c.stride(c.layers))
        return self._op("Identity", turns(places, c.hidden_size // c.heads, base))

    def _rotated(self, heads: str, angles: str) -> str:
        op, half = self._op, self._config.hidden_size // self._config.heads // 2
        x, y, cos, sin = (
            op("Slice", z, [i], [i + half], [-1]) for z in (heads, angles) for i in (0, half)
        )
        first = op("Sub", op("Mul", x, cos), op("Mul", y, sin))
        return op("Concat", first, op("Add", op("Mul", y, cos), op("Mul", x, sin)), axis=-1)

    def _conv_pool(self, vectors: str, params: Params) -> str:
        """Adds the paper's layers, which pass [CLS] by. Too short a text is read with zeros."""
        op, c = self._op, self._config
        hidden = op("Transpose", op("Slice", vectors, [1], [2**62], [1]), perm=[0, 2, 1])
        for layer in (params[f"conv_{index}"] for index in range(c.conv_pool_layers)):
            lacking = op(
                "Sub", c.conv_pool_width + c.conv_pool_size - 1, op("Shape", hidden, start=2)
            )
            hidden = op("Pad", hidden, op("Concat", [0] * 5, op("Max", lacking, 0), axis=0))
            hidden, pool = op("Conv", hidden, layer["kernel"].T, layer["bias"]), [c.conv_pool_size]
            hidden = op("Relu", op("MaxPool", hidden, kernel_shape=pool, strides=pool))
        first = op("Slice", vectors, [0], [1], [1])
        return op("Concat", first, op("Transpose", hidden, perm=[0, 2, 1]), axis=1)

    def _residual_conv_pool(self, hidden: str, params: Params) -> str:
        op, pool = self._op, self._config.conv_pool_size
        for layer in (params[f"conv_{index}"] for index in range(self._config.conv_pool_layers)):
            normed = self.norm(hidden, {"scale": np.ones(self._config.hidden_size)}, 1e-5)
            convolved = op(
                "Conv",
                op("Transpose", normed, perm=[0, 2, 1]),
                layer["kernel"].T,
                layer["bias"],
                auto_pad="SAME_UPPER",
            )
            hidden = op("Add", hidden, self.gelu(op("Transpose", convolved, perm=[0, 2, 1])))
            # Each token's new position. The first and the last have their own.
            places_L = self._places(hidden)
            last = op("ReduceMax", places_L, keepdims=0)
            end = op("Add", op("Div", op("Add", last, pool - 2), pool), 1)
            new_L = op(
                "Where",
                op("Equal", places_L, last),
                end,
                op("Div", op("Add", places_L, pool - 1), pool),
            )
            is_in_KxL = op(
                "Equal", op("Unsqueeze", op("Range", 0, op("Add", end, 1), 1), [1]), new_L
            )
            ones_KxL = op("Cast", is_in_KxL, to=TensorProto.FLOAT)
            hidden = op("MatMul", op("Div", ones_KxL, op("ReduceSum", ones_KxL, [1])), hidden)
        return hidden

    def _places(self, states: str) -> str:
        return self._op("Range", 0, self._op("Gather", self._op("Shape", states), 1), 1)
