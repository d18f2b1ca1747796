"""Editing a member's ONNX graph: `waveform` → `features` → `embedding` → `logits`."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 17


def needed_nodes(graph: onnx.GraphProto, source: str, targets: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes that compute `targets` from `source`, in order."""
    wanted, kept = set(targets), []
    for node in reversed(graph.node):
        if source not in node.output and wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def keep_part(model: onnx.ModelProto, source: str, targets: Sequence[str]) -> onnx.ModelProto:
    """Cut the graph down to what lies between named tensors. In place, since its weights can be large."""
    graph = model.graph
    outputs = {node.output[0] for node in needed_nodes(graph, source, targets)}
    _keep(graph.node, lambda node: node.output[0] in outputs)
    used = {name for node in graph.node for name in node.input}
    _keep(graph.initializer, lambda tensor: tensor.name in used)
    described = {value.name: copy.deepcopy(value) for value in (*graph.value_info, *graph.input, *graph.output)}
    _keep(graph.value_info, lambda value: value.name in used and value.name != source)
    del graph.input[:], graph.output[:]
    graph.input.append(described[source])
    graph.output.extend(described[name] for name in targets)
    return model


def _keep(items: Any, wanted: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]


def front_digest(model: onnx.ModelProto) -> str:
    """The same for graphs that compute `features` alike, whatever their tensors are called. Empty without one."""
    if not any(value.name == "features" for value in model.graph.value_info):
        return ""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    digests = {"waveform": b"waveform", "": b""}
    for node in needed_nodes(model.graph, "waveform", ["features"]):
        inputs = [digests[name] if name in digests else tensors[name].raw_data for name in node.input]
        whole = hashlib.sha256(
            b"".join([node.op_type.encode(), *(a.SerializeToString() for a in node.attribute), *inputs])
        )
        digests |= {name: whole.digest() + bytes([place]) for place, name in enumerate(node.output)}
    return digests["features"].hex()[:20]


def float_tensor(name: str, shape: Sequence[str | int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def add_head(model: onnx.ModelProto, centre: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> None:
    """Give a graph that ends in `embedding` the output logits = (embedding - centre) @ weight.T + bias."""
    for name, values in (("head.centre", centre), ("head.weight", weight), ("head.bias", bias)):
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    model.graph.node.extend(
        [
            helper.make_node("Sub", ["embedding", "head.centre"], ["head.centred"], "head.Sub"),
            helper.make_node("Gemm", ["head.centred", "head.weight", "head.bias"], ["logits"], "head.Gemm", transB=1),
        ]
    )
    model.graph.output.append(float_tensor("logits", ["batch", len(bias)]))
