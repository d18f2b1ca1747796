"""Running one ONNX graph. A runner uses one thread, and any number of threads may call it at once."""

import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hearabouts.errors import UsageError, require
from hearabouts.machine import cache_dir, cpu_count, keep_newest, release_memory
from hearabouts.storage import digest, replacing

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

Runner = Callable[[np.ndarray], list[np.ndarray]]
Graph = Callable[[], Path | bytes]  # called only when no compiled copy is cached

ENGINES = ("onnxruntime", "openvino", "cuda")
_CACHE_BYTES = 2_000_000_000
_compiling = threading.Lock()
_first_use, _has_inferred = threading.Lock(), threading.Event()


@cache
def _installed_engine() -> str:
    spec = find_spec("onnxruntime")  # its GPU build is told by its files, which is quicker than importing it
    gpu_build = spec and spec.origin and any(Path(spec.origin).parent.glob("capi/*providers_cuda*"))
    if gpu_build and shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        return "cuda"
    return "openvino" if find_spec("openvino") else "onnxruntime"


def choose_engine(engine: str | None = None) -> str:
    """The named engine, else HEARABOUTS_ENGINE, else the fastest that is installed."""
    engine = engine or os.environ.get("HEARABOUTS_ENGINE") or _installed_engine()
    if engine not in ENGINES:
        raise UsageError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")
    if engine == "openvino":
        require("openvino", "fast", "That engine")
    if engine == "cuda" and "CUDAExecutionProvider" not in onnxruntime().get_available_providers():
        raise UsageError("The engine 'cuda' needs the package onnxruntime-gpu in place of onnxruntime.")
    return engine


def precisions_of(engine: str) -> list[str]:
    """The reduced precisions that are faster than float32 on this engine and processor, fastest first."""
    if engine == "openvino":
        native = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return ["int8", "bfloat16"] if native else ["int8"]
    return ["int8"] if engine == "onnxruntime" else []


def open_runner(engine: str, graph: Graph, precision: str = "float32", key: str = "") -> Runner:
    """`key` names the graph's content; with one, OpenVINO's compiled form is cached."""
    if engine == "openvino":
        return _openvino_runner(graph, precision, key)
    ort = onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures arrive as exceptions
    providers: list[Any] = ["CPUExecutionProvider"]
    if engine == "cuda":
        providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
    session = ort.InferenceSession(graph(), options, providers=providers)
    name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {name: batch})


@cache
def onnxruntime() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@cache
def _openvino() -> Any:
    """Import OpenVINO without its model converter, the part that reports usage. It is optional to OpenVINO."""
    converter = "openvino.tools.ovc"
    modules: dict[str, Any] = sys.modules
    with _first_use:
        modules.setdefault(converter, None)
        try:
            import openvino
        finally:
            if modules[converter] is None:
                del modules[converter]
    return openvino


@cache
def _core() -> Any:
    return _openvino().Core()


def _openvino_runner(graph: Graph, precision: str, key: str) -> Runner:
    ov, core = _openvino(), _core()
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
        "NUM_STREAMS": str(cpu_count()),
        "INFERENCE_NUM_THREADS": str(cpu_count()),
        "ENABLE_CPU_PINNING": "NO",
    }
    compiled = blob = mapped = None
    with suppress(OSError, RuntimeError):  # the cache is only a shortcut: it may be read-only, or damaged
        if key:
            processor = (
                core.get_property("CPU", "FULL_DEVICE_NAME"),
                core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
            )
            blob = cache_dir("compiled") / digest(key, settings, ov.get_version(), processor)
            os.utime(blob)
            mapped = ov.tensor_from_file(blob)
            compiled = core.import_model(mapped, "CPU", settings)
    if compiled is None:
        with _compiling:  # one at a time, and tidily: compiling takes several times a graph's size in memory
            source = graph()
            release_memory()
            model = core.read_model(source)
            del source
            compiled = core.compile_model(model, "CPU", settings)
            del model
            release_memory()
            with suppress(OSError):
                if blob:
                    with replacing(blob, durable=True) as temporary:
                        temporary.write_bytes(compiled.export_model().getbuffer())
                    keep_newest(blob.parent, _CACHE_BYTES)
            release_memory()
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(batch: np.ndarray) -> list[np.ndarray]:
        try:
            request = idle.get_nowait()
        except queue.Empty:
            request = compiled.create_infer_request()
        # OpenVINO's bindings set themselves up in their first inference, and deadlock if two threads do that at once.
        with nullcontext() if _has_inferred.is_set() else _first_use:
            outputs = list(request.infer(batch, share_inputs=True).to_tuple())
            _has_inferred.set()
        idle.put(request)
        return outputs

    run.weights = mapped  # type: ignore[attr-defined]  # an imported graph reads them from there, and does not keep them
    return run
