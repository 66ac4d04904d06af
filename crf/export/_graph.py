"""Write an ONNX graph one operator at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8  # the one that came with those; a newer one would shut out older runtimes
MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB


@dataclass
class Graph:
    """A value is known by its name, which `names` supplies."""

    names: Iterator[str]
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Apply an operator. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values: Any) -> str:
        """Whole numbers become int64, which every operator takes for an index."""
        array = np.asarray(values)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return self.constants[-1].name

    def cast(self, value: str, dtype: type) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, value: str, low: float, high: float) -> str:
        return self("Min", self("Max", value, np.float64(low)), np.float64(high))

    def columns(self, matrix: str, which: Any) -> str:
        return self("Gather", matrix, which, axis=1)

    def output(self, value: str, name: str, dtype: Any, shape: list[Any]) -> ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return declare(name, dtype, shape)

    def finish(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, "forest", inputs, outputs, self.constants)


def declare(name: str, dtype: Any, shape: list[Any]) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
