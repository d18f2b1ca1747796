"""OpenVINO on the CPU, with a cache of compiled graphs."""

import platform
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np

from hearabouts.caches import Cache
from hearabouts.machine import cpu_count, release_memory
from hearabouts.storage import digest

_CACHE_BYTES = 2_000_000_000
# OpenVINO's int8 ReduceMax gives wrong values for the rows of a batch beyond its input's number of channels. No
# listed network pools fewer than this many channels.
_MOST_INT8_ROWS = 8
_compiling = threading.Lock()
_first_use, _has_inferred = threading.Lock(), threading.Event()


def fast_precisions() -> list[str]:
    if platform.machine().lower() in ("arm64", "aarch64"):
        return []  # there OpenVINO only simulates int8 in floating point, which is slower and less exact than float32
    has_bfloat16 = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ["int8", "bfloat16"] if has_bfloat16 else ["int8"]


class OpenVinoRunner:
    def __init__(self, graph: Callable[[], bytes | str], precision: str, key: str, samples: int | None) -> None:
        self._samples = samples
        self._most_rows = _MOST_INT8_ROWS if precision == "int8" else sys.maxsize
        self._settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
            "NUM_STREAMS": str(cpu_count()),
            "INFERENCE_NUM_THREADS": str(cpu_count()),
            "ENABLE_CPU_PINNING": "NO",
        }
        processor = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        self._key = key and digest(key, samples, self._settings, _library().get_version(), processor)
        self._compiled = self._from_cache() or self._compile(graph)
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        if len(batch) <= self._most_rows:
            return self._infer(batch)
        parts = [self._infer(batch[start : start + self._most_rows]) for start in range(0, len(batch), self._most_rows)]
        return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]

    def _infer(self, batch: np.ndarray) -> list[np.ndarray]:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        # OpenVINO's bindings set themselves up in their first inference, and deadlock if two threads do that at once.
        with nullcontext() if _has_inferred.is_set() else _first_use:
            outputs = list(request.infer(batch, share_inputs=True).to_tuple())
            _has_inferred.set()
        self._idle_requests.put(request)
        return outputs

    def _from_cache(self) -> Any:
        with suppress(OSError, RuntimeError):  # the cache is only a shortcut
            if self._key and (content := Cache("compiled").map(self._key)):
                # An imported graph reads its weights from this tensor, and does not keep it alive itself.
                self._mapped = _library().Tensor(np.frombuffer(content, np.uint8), shared_memory=True)
                return _core().import_model(self._mapped, "CPU", self._settings)
        return None

    def _compile(self, graph: Callable[[], bytes | str]) -> Any:
        with _compiling:  # one at a time, since compiling takes several times a graph's size in memory
            model = _core().read_model(graph())
            if self._samples:
                model.reshape([1, self._samples])
            compiled = _core().compile_model(model, "CPU", self._settings)
            del model
            release_memory()
            if self._key:
                with suppress(OSError):  # the cache may be read-only, or the disk full
                    compiled_graphs = Cache("compiled")
                    compiled_graphs.write(self._key, compiled.export_model().getbuffer())
                    compiled_graphs.keep_newest(_CACHE_BYTES)
                release_memory()
        return compiled


@cache
def _library() -> Any:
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
    return _library().Core()
