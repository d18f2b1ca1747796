"""What a member's graph costs: by the rules of DCASE's low-complexity task, and in truth."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from hearabouts.audio.check_signal import check_signal
from hearabouts.audio.windows import split_windows
from hearabouts.inference.runtimes import open_runner
from hearabouts.model.card import Member
from hearabouts.model.graphs import needed_nodes

DCASE_BYTES, DCASE_MACS = 128_000, 30_000_000
_PRODUCTS = ("Conv", "Gemm", "MatMul")
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "DequantizeLinear")  # they need no new memory


@dataclass(frozen=True)
class Cost:
    """For one clip. The network is all but a fixed spectrogram: a learnt front end belongs to it."""

    network_bytes: int  # every tensor that it stores, the scales of int8 too
    network_macs: int
    macs: int  # with the front end
    activation_bytes: int  # the most that is alive at once

    @classmethod
    def total(cls, costs: list["Cost"]) -> "Cost":
        """The cost of members that run one after another."""
        return cls(
            network_bytes=sum(cost.network_bytes for cost in costs),
            network_macs=sum(cost.network_macs for cost in costs),
            macs=sum(cost.macs for cost in costs),
            activation_bytes=max(cost.activation_bytes for cost in costs),
        )


def cost_of(member: Member, graph: bytes, sample_rate: int, seconds: float = 1.0) -> Cost:
    """The cost of one clip, in the windows that the member would cut it into, one at a time."""
    windows = split_windows(check_signal(round(seconds * sample_rate))[0], member.window(sample_rate))
    model = onnx.load_from_string(graph)
    return _cost(model.graph, _shapes(model, windows[0].samples), member, len(windows))


def _cost(graph: onnx.GraphProto, shapes: dict[str, list[int]], member: Member, windows: int) -> Cost:
    front = needed_nodes(graph, "waveform", ["features"]) if member.front_end == "spectrogram" else []
    outputs = {node.output[0] for node in front}
    network = [node for node in graph.node if node.output[0] not in outputs]
    used = {name for node in network for name in node.input}
    stored = [tensor for tensor in graph.initializer if tensor.name in used]
    stored += (a.t for node in network if node.op_type == "Constant" for a in node.attribute if a.HasField("t"))
    network_macs = windows * sum(_macs(node, shapes) for node in network)
    return Cost(
        network_bytes=sum(math.prod(t.dims) * helper.tensor_dtype_to_np_dtype(t.data_type).itemsize for t in stored),
        network_macs=network_macs,
        macs=network_macs + windows * sum(_macs(node, shapes) for node in front),
        activation_bytes=_peak(graph, shapes),
    )


def _shapes(model: onnx.ModelProto, window: np.ndarray) -> dict[str, list[int]]:
    """The shape of every tensor, from a run: ONNX's shape inference loses them at the first computed reshape.

    This replaces the model's outputs, since a copy of its weights can be large.
    """
    graph, nodes = model.graph, len(model.graph.node)
    names = [name for node in graph.node if "Sequence" not in node.op_type for name in node.output if name]
    graph.node.extend(helper.make_node("Shape", [name], [f"{name}/its shape"]) for name in names)
    del graph.output[:]
    graph.output.extend(helper.make_empty_tensor_value_info(f"{name}/its shape") for name in names)
    found = open_runner("onnxruntime", model.SerializeToString)(window[None])
    del graph.node[nodes:]
    known = {"waveform": [1, len(window)]} | {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    return known | {name: shape.tolist() for name, shape in zip(names, found, strict=True)}


def _macs(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    """A convolution's bias is a batch norm folded in, which DCASE counts as 2 a channel. Other biases count 1."""
    if node.op_type == "BatchNormalization":
        return 2 * shapes[node.input[1]][0]
    if node.op_type not in _PRODUCTS:
        return 0
    values, weights, *bias = (shapes[name] for name in node.input if name)
    outputs = math.prod(shapes[node.output[0]])
    if node.op_type == "Conv":
        return outputs * math.prod(weights[1:]) + 2 * weights[0] * len(bias)
    return outputs * (values[-1] + len(bias))


def _peak(graph: onnx.GraphProto, shapes: dict[str, list[int]]) -> int:
    """The most bytes of activations that are alive at once, if the nodes run in order and none works in place."""
    readers: dict[str, set[str]] = defaultdict(set)
    for node in graph.node:
        for name in node.input:
            readers[name].add(node.op_type)
    buffer_of = {"waveform": "waveform"}  # for each activation, the tensor whose memory it lies in
    first_use, last_use = {"waveform": 0}, {"waveform": 0}
    for step, node in enumerate(graph.node):
        inputs = [buffer_of[name] for name in node.input if name in buffer_of]
        last_use |= dict.fromkeys(inputs, step)
        if not inputs or node.op_type == "Shape":
            continue
        for name in node.output:
            if node.op_type in (*_VIEWS, "QuantizeLinear") and node.input[0] in buffer_of:
                buffer_of[name] = inputs[0]
            else:
                buffer_of[name], first_use[name], last_use[name] = name, step, step
    alive = np.zeros(len(graph.node), int)
    for name, first in first_use.items():
        is_int8 = name != "waveform" and readers[name] == {"QuantizeLinear"}
        alive[first : last_use[name] + 1] += math.prod(shapes.get(name, [0])) * (1 if is_int8 else 4)
    return int(alive.max())
