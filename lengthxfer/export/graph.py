"""Writing an ONNX graph, one operator at a time."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSET, _IR_VERSION = 17, 8  # ONNX Runtime has read these since 1.13.
Shapes = Mapping[str, Sequence[int | str]]


class Graph:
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

    def serialised(self, integers: Shapes, floats: Shapes, outputs: Shapes) -> bytes:
        """Returns the model's file. Its inputs are the `integers` and the `floats`."""

        def tensors(shapes: Shapes, kind: int) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(name, kind, x) for name, x in shapes.items()]

        inputs = tensors(integers, TensorProto.INT64) + tensors(floats, TensorProto.FLOAT)
        graph = helper.make_graph(
            self.nodes, "model", inputs, tensors(outputs, TensorProto.FLOAT), self.arrays
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())
