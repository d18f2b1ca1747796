"""Running one ONNX graph. A runner uses one thread, and any number of threads may call it at once."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from hearabouts.errors import UsageError, require
from hearabouts.inference.runtimes import onnx_runtime, open_vino
from hearabouts.progress import log

Runner = Callable[[np.ndarray], list[np.ndarray]]
ENGINES = ("onnxruntime", "openvino", "cuda")


def choose_engine(engine: str | None = None) -> str:
    """The named engine, else HEARABOUTS_ENGINE, else the fastest that works here."""
    engine = engine or os.environ.get("HEARABOUTS_ENGINE") or _fastest_engine()
    if engine not in ENGINES:
        raise UsageError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")
    if engine == "openvino":
        require("openvino", "fast", "That engine")
    if engine == "cuda" and (problem := onnx_runtime.cuda_problem()):
        raise UsageError(f"The engine 'cuda' cannot run: {problem}.")
    return engine


@cache
def _fastest_engine() -> str:
    if _might_have_cuda():
        problem = onnx_runtime.cuda_problem()
        if not problem:
            return "cuda"
        log.warning("The GPU is not used: %s.", problem)
    return "openvino" if find_spec("openvino") else "onnxruntime"


def _might_have_cuda() -> bool:
    """A look at the files, which spares most machines the time that importing onnxruntime takes."""
    spec = find_spec("onnxruntime")
    has_provider_file = bool(spec and spec.origin and any(Path(spec.origin).parent.glob("capi/*providers_cuda*")))
    gpus_are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return has_provider_file and not gpus_are_hidden and shutil.which("nvidia-smi") is not None


def fast_precisions(engine: str) -> list[str]:
    """The reduced precisions that are faster than float32 on this engine and processor, fastest first."""
    if engine == "openvino":
        return open_vino.fast_precisions()
    return ["int8"] if engine == "onnxruntime" else []


def open_runner(
    engine: str,
    graph: Callable[[], bytes | Path],
    precision: str = "float32",
    key: str = "",
    samples: int | None = None,
) -> Runner:
    """`key` names the graph's content. With one, a compiled copy is cached, and `graph` is called only without it.

    With `samples`, every input has the shape (1, samples), for which a runtime can plan better.
    """
    if engine == "openvino":
        return open_vino.OpenVinoRunner(lambda: _openable(graph()), precision, key, samples)
    return onnx_runtime.open_runner(_openable(graph()), engine == "cuda", samples)


def _openable(graph: bytes | Path) -> bytes | str:
    """Runtimes load a file faster than its bytes, but not under every name on every system."""
    if isinstance(graph, bytes):
        return graph
    return str(graph) if str(graph).isascii() else graph.read_bytes()
