"""The ensemble's score for a batch of sentences, as an ONNX graph.

Inputs: `ngrams` [B, G], rows of the table, and their `values`, both padded with 0. With an encoder,
also its token `ids` [B, K], and a `mask` of 1 for a token and 0 for padding.
Output: `logits` [B, C].
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.models import BertConfig
from lengthxfer.models.transformer import distance_buckets

_OPSET, _IR_VERSION = 17, 8  # ONNX Runtime has read these since 1.13.
Params = Mapping[str, Any]


class _Graph:
    """Collects nodes. An input is an earlier node's name, or an array to store in the graph."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.arrays: list[TensorProto] = []
        self._names = map("value_{}".format, itertools.count())

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or next(self._names)
        names = [each if isinstance(each, str) else self._stored(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _stored(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32, copy=False)
        self.arrays.append(numpy_helper.from_array(array, next(self._names)))
        return self.arrays[-1].name


def to_onnx(scorer: EnsembleScorer) -> bytes:
    """Writes what `EnsembleScorer.score` computes."""
    op, params = _Graph(), scorer.params
    inputs = {"ngrams": (TensorProto.INT64, "ngrams"), "values": (TensorProto.FLOAT, "ngrams")}
    logits = _weighted_sum(op, op("Gather", params["table"], "ngrams"), "values")
    if scorer.frozen:
        inputs |= {"ids": (TensorProto.INT64, "tokens"), "mask": (TensorProto.FLOAT, "tokens")}
        states_BxKxH = _bert(op, scorer.frozen.config, params["frozen"])
        mean_BxH = _weighted_sum(op, states_BxKxH, op("Div", "mask", op("ReduceSum", "mask", [1])))
        logits = op("Add", logits, op("MatMul", mean_BxH, params["head"]))
    op("Add", logits, params["bias"], output="logits")

    tensor = helper.make_tensor_value_info
    graph = helper.make_graph(
        op.nodes,
        "sentence_scores",
        [tensor(name, kind, ["sentences", axis]) for name, (kind, axis) in inputs.items()],
        [tensor("logits", TensorProto.FLOAT, ["sentences", len(params["bias"])])],
        op.arrays,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _weighted_sum(op: _Graph, rows_BxKxH: str, weights_BxK: str) -> str:
    return op("Squeeze", op("MatMul", op("Unsqueeze", weights_BxK, [1]), rows_BxKxH), [1])


def _bert(op: _Graph, config: BertConfig, params: Params) -> str:
    """Adds `models.Bert` in its original layout, and returns its last states [B, K, H]."""

    def norm(states: str, weights: Params) -> str:
        epsilon = config.layer_norm_epsilon
        return op("LayerNormalization", states, weights["scale"], weights["bias"], epsilon=epsilon)

    def dense(states: str, weights: Params) -> str:
        return op("Add", op("MatMul", states, weights["kernel"]), weights["bias"])

    def heads(states: str, order: list[int]) -> str:
        return op("Transpose", op("Reshape", states, [0, 0, config.heads, -1]), perm=order)

    positions = params["positions"]["embedding"] + params["types"]["embedding"][0]
    positions_KxH = op("Slice", positions, [0], op("Shape", "ids", start=1), [0])
    hidden = op("Add", op("Gather", params["tokens"]["embedding"], "ids"), positions_KxH)
    hidden = norm(hidden, params["norm"])
    hiding_Bx1x1xK = op("Unsqueeze", op("Mul", op("Sub", "mask", 1.0), 1e9), [1, 2])
    if config.relative_buckets:
        buckets = distance_buckets(config.max_positions, config.relative_buckets)
        ends = op("Tile", op("Shape", "ids", start=1), [2])
        buckets_KxK = op("Slice", buckets, [0, 0], ends)
    for layer in (params[f"layer_{index}"] for index in range(config.layers)):
        query, value = (heads(dense(hidden, layer[x]), [0, 2, 1, 3]) for x in ("query", "value"))
        products = op("MatMul", query, heads(dense(hidden, layer["key"]), [0, 2, 3, 1]))
        products = op("Mul", products, (config.hidden_size / config.heads) ** -0.5)
        if config.relative_buckets:
            bias_NxKxK = op("Gather", layer["distances"]["embedding"].T, buckets_KxK, axis=1)
            products = op("Add", products, bias_NxKxK)
        context = op("MatMul", op("Softmax", op("Add", products, hiding_Bx1x1xK)), value)
        context = op("Reshape", op("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, -1])
        attended = op("Add", hidden, dense(context, layer["attention_output"]))
        hidden = norm(attended, layer["attention_norm"])

        expanded = dense(hidden, layer["expand"])
        gate = op("Add", op("Erf", op("Div", expanded, 2**0.5)), 1.0)
        update = dense(op("Mul", op("Mul", expanded, gate), 0.5), layer["contract"])
        hidden = norm(op("Add", hidden, update), layer["output_norm"])
    return hidden
