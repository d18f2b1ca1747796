"""Writing an ONNX graph as expressions, with short names: in a small model, names are a good part of the file.

onnxscript would add to the base install, and members' graphs would still have to be copied into a loop's
body and renamed, which is most of this module.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Value = str | int | float | Sequence[int] | np.ndarray  # a tensor's name, or a constant


class Builder:
    """`builder.Add(x, 1)` appends that node and gives the name of its output. Numbers become int64 or float32."""

    def __init__(self, opset: int, numbers: Iterator[int] | None = None) -> None:
        self.opset, self._numbers = opset, numbers or itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*inputs: Value, **attributes: Any) -> str:
            self._nodes.append(helper.make_node(operator, list(map(self._value, inputs)), [self.name()], **attributes))
            return self._nodes[-1].output[0]

        return add

    def name(self) -> str:
        return f"t{next(self._numbers)}"

    def to_float(self, value: Value) -> str:
        return self.Cast(value, to=TensorProto.FLOAT)

    def to_int(self, value: Value) -> str:
        return self.Cast(value, to=TensorProto.INT64)

    def row_max(self, rows: str) -> str:
        """The largest value of each row, as a column."""
        return self.ReduceMax(rows, [1]) if self.opset >= 18 else self.ReduceMax(rows, axes=[1])

    def row_peak(self, rows: str) -> str:
        return self.row_max(self.Abs(rows))

    def insert(self, graph: onnx.GraphProto, source: str, output: str) -> str:
        """Copy a graph of one input in, fed from `source`. Gives the new name of its tensor `output`."""
        names = {"": "", graph.input[0].name: source}
        self._rename(graph, names)
        self._nodes += graph.node
        self._tensors += graph.initializer
        return names[output]

    def by_row(self, rows: str, body: Callable[["Builder", str], str]) -> str:
        """Apply `body`, from (1, n) to (1, m), to each row in a loop."""
        inner, step, condition = Builder(self.opset, self._numbers), self.name(), self.name()
        result = inner.Squeeze(body(inner, inner.Gather(rows, inner.Unsqueeze(step, [0]))), [0])
        describe = helper.make_tensor_value_info
        graph = inner.graph(
            [describe(step, TensorProto.INT64, []), describe(condition, TensorProto.BOOL, [])],
            [describe(inner.Identity(condition), TensorProto.BOOL, []), describe(result, TensorProto.FLOAT, [None])],
        )
        return self.Loop(self.Gather(self.Shape(rows), 0), np.array(True), body=graph)

    def graph(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, "hearabouts", inputs, outputs, self._tensors)

    def _value(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        values = np.asarray(value)
        if values.dtype != bool:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self._tensors.append(numpy_helper.from_array(values, self.name()))
        return self._tensors[-1].name

    def _rename(self, graph: onnx.GraphProto, names: dict[str, str]) -> None:
        def short(name: str) -> str:
            if name not in names:
                names[name] = self.name()
            return names[name]

        del graph.value_info[:]
        for described in (*graph.initializer, *graph.input, *graph.output):
            described.name = short(described.name)
        for node in graph.node:
            node.name = node.doc_string = ""
            node.input[:], node.output[:] = list(map(short, node.input)), list(map(short, node.output))
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self._rename(attribute.g, names)
