"""ONNX Runtime, on the CPU or with CUDA."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hearabouts.errors import first_line

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

_CUDA = "CUDAExecutionProvider"


@cache
def library() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_runner(graph: bytes | str, on_gpu: bool, samples: int | None) -> Callable[[np.ndarray], list[np.ndarray]]:
    session = _open_session(graph, on_gpu, samples)
    name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {name: batch})


def _open_session(graph: bytes | str, on_gpu: bool, samples: int | None = None) -> Any:
    options = library().SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures arrive as exceptions
    if samples:
        options.add_free_dimension_override_by_name("batch", 1)
        options.add_free_dimension_override_by_name("samples", samples)
    providers: list[Any] = ["CPUExecutionProvider"]
    if on_gpu:
        providers.insert(0, (_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
    return library().InferenceSession(graph, options, providers=providers)


@cache
def cuda_problem() -> str | None:
    """Why graphs cannot run on the GPU, or None if they can.

    ONNX Runtime falls back to the CPU in silence when CUDA's libraries are missing, so a small convolution is tried.
    """
    if _CUDA not in library().get_available_providers():
        return "it needs the package onnxruntime-gpu in place of onnxruntime"
    try:
        session = _open_session(_small_convolution(), on_gpu=True)
        session.disable_fallback()
        session.run(None, {"input": np.ones((1, 1, 4), np.float32)})
    except Exception as error:  # its errors have no common base
        return f"ONNX Runtime failed on it ({first_line(error)})"
    if _CUDA not in session.get_providers():
        return "ONNX Runtime could not load its CUDA provider, which needs matching versions of CUDA and cuDNN"
    return None


def _small_convolution() -> bytes:
    import onnx.parser

    text = """<ir_version: 8, opset_import: ["" : 17]>
    check (float[1, 1, 4] input) => (float[1, 1, 1] output) { output = Conv(input, input) }"""
    return onnx.parser.parse_model(text).SerializeToString()
