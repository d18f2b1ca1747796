"""Static int8 for a member's convolutional backbone.

Scales are fixed, or one file would change another's scores. Weights have 7 bits, or x86 processors without VNNI
overflow. The front end stays in float32.
"""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hearabouts.data.sounds import Sound, shuffled
from hearabouts.inference.runtimes import onnx_runtime
from hearabouts.model.graphs import needed_nodes
from hearabouts.storage import write_bytes

CALIBRATION_S = 64
_BATCH = 4


def backbone_nodes(graph: onnx.GraphProto, with_head: bool = False) -> list[str]:
    """The nodes from `features` to the end of the last convolution's block, and `with_head` the linear layers."""
    if any(node.op_type == "Softmax" for node in graph.node):
        return []  # attention has outliers that static scales cannot hold
    convolutions = [node.output[0] for node in graph.node if node.op_type == "Conv"]
    backbone = {node.name for node in needed_nodes(graph, "features", convolutions)}
    backbone -= {node.name for node in needed_nodes(graph, "waveform", ["features"])}
    inside = {name for node in graph.node if node.name in backbone for name in node.output}
    for node in graph.node:
        if node.op_type in ("Add", "Relu", "MaxPool") and inside.issuperset(node.input):
            backbone.add(node.name)
            inside.update(node.output)
    return sorted(backbone | {node.name for node in graph.node if with_head and node.op_type == "Gemm"})


def quantise(graph: bytes, nodes: list[str], sounds: Sequence[Sound], window: int, clip_peaks: bool) -> bytes:
    """Scales span the highest peak in some windows of `sounds`, or with `clip_peaks` the usual one, for finer steps."""
    onnx_runtime.library()  # turns its usage reporting off
    from onnxruntime import quantization

    chosen = shuffled(sounds)[: max(_BATCH, CALIBRATION_S * sounds[0].sample_rate // window)]
    windows = np.stack([np.resize(sound.read(0, window), window) for sound in chosen])
    batches = iter(np.array_split(windows, max(1, len(windows) // _BATCH)))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(({"waveform": batch} for batch in batches), None)

    with _quiet(), tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "float32.onnx", Path(folder) / "int8.onnx"
        write_bytes(source, graph)
        quantization.quantize_static(
            source,
            target,
            Reader(),
            op_types_to_quantize=["Conv", "Gemm", "Add", "Relu", "MaxPool"],
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": clip_peaks, "OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        return target.read_bytes()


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
