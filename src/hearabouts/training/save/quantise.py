"""Static int8 for a member's convolutional trunk.

Scales are fixed, or one file would change another's scores. Weights have 7 bits, or x86 processors without VNNI
overflow. The front end stays in float32.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hearabouts.audio import SAMPLE_RATE
from hearabouts.data.cache import Sound
from hearabouts.data.splits import shuffled
from hearabouts.inference.runtimes import onnxruntime
from hearabouts.model.graphs import needed_nodes

CALIBRATION_S = 64
_BATCH = 4


def trunk_nodes(graph: onnx.GraphProto, head: bool = False) -> list[str]:
    """The nodes from `features` to the end of the last convolution's block, and with `head` the linear layers."""
    if any(node.op_type == "Softmax" for node in graph.node):
        return []  # attention has outliers that static scales cannot hold
    convolutions = [node.output[0] for node in graph.node if node.op_type == "Conv"]
    trunk = {node.name for node in needed_nodes(graph, "features", convolutions)}
    trunk -= {node.name for node in needed_nodes(graph, "waveform", ["features"])}
    inside = {name for node in graph.node if node.name in trunk for name in node.output}
    for node in graph.node:
        if node.op_type in ("Add", "Relu", "MaxPool") and inside.issuperset(node.input):
            trunk.add(node.name)
            inside.update(node.output)
    return sorted(trunk | {node.name for node in graph.node if head and node.op_type == "Gemm"})


def quantise(source: Path, target: Path, nodes: list[str], sounds: Sequence[Sound], window: int, clip: bool) -> None:
    """Scales span the highest peak in some windows of `sounds`, or with `clip` the usual one, for finer steps."""
    onnxruntime()
    from onnxruntime import quantization

    chosen = shuffled(sounds)[: max(_BATCH, CALIBRATION_S * SAMPLE_RATE // window)]
    windows = np.stack([np.resize(sound.read(0, window), window) for sound in chosen])
    batches = iter(np.array_split(windows, max(1, len(windows) // _BATCH)))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(({"waveform": batch} for batch in batches), None)

    with _quiet():
        quantization.quantize_static(
            source,
            target,
            Reader(),
            op_types_to_quantize=["Conv", "Gemm", "Add", "Relu", "MaxPool"],
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": clip, "OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser gives advice through the root logger, and sets that logger up if it has no handler."""
    handler, disabled = logging.NullHandler(), logging.root.manager.disable
    logging.root.addHandler(handler)
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(disabled)
        logging.root.removeHandler(handler)
