"""Writing a model as one ONNX file, checked against `predict`, and saying what it costs."""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from hearabouts.audio import SAMPLE_RATE
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.inference.model import Model, as_model
from hearabouts.inference.runtimes import Runner, onnxruntime, open_runner
from hearabouts.inference.signal import probe
from hearabouts.model.card import CARD, verified
from hearabouts.onnx_export.assemble import assemble
from hearabouts.onnx_export.complexity import DCASE_BYTES, DCASE_MACS, Cost, cost_of
from hearabouts.progress import log
from hearabouts.storage import check_new, replacing
from hearabouts.text import table

# In int8, a last bit of the front end can tip a rounding, and that moves a score by more.
_TOLERANCES = {"float32": 1e-4, "int8": 0.02}
_LONGEST_WINDOW_S = 60
_LARGEST_FILE = 2_000_000_000  # protobuf's limit, with some room


@dataclass
class Exported:
    path: Path
    vectors: Path | None  # the test vectors of a fixed shape
    precisions: dict[str, str]  # by member
    gap: float  # the largest difference from `predict`'s scores
    file_bytes: int
    dcase_bytes: int
    dcase_macs: int  # for 1 s
    seconds: float  # the length of the clip that the following are for
    macs: int  # with the front end
    activation_bytes: int
    latency_ms: float  # on one thread of ONNX Runtime

    def __str__(self) -> str:
        def against(found: int, limit: int) -> list[str]:
            return [f"{found:,}", f"{'within' if found <= limit else 'over'} {limit:,}"]

        clip = f"for {self.seconds:g} s"
        rows = [
            ["By DCASE's rules, without a fixed front end", "", ""],
            ["  bytes of parameters", *against(self.dcase_bytes, DCASE_BYTES)],
            ["  multiply-accumulates for 1 s", *against(self.dcase_macs, DCASE_MACS)],
            ["In all", "", ""],
            ["  bytes of the file", f"{self.file_bytes:,}", ""],
            [f"  multiply-accumulates {clip}", f"{self.macs:,}", ""],
            [f"  bytes of activations at the peak, {clip}", f"{self.activation_bytes:,}", ""],
            [f"  milliseconds {clip}, on one thread here", f"{self.latency_ms:.2f}", ""],
        ]
        members = ", ".join(f"{name} in {precision}" for name, precision in self.precisions.items())
        vectors = f" Test vectors are in {self.vectors}." * bool(self.vectors)
        checked = f"Its scores are within {self.gap:.1g} of predict's."
        return f"{table(rows)}\n\n{self.path} holds {members}. {checked}{vectors}"


def export(
    model: Model | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    window_s: float | None = None,
    precision: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write one graph from `waveform` (batch, samples; 16 kHz) to `scores` (batch, classes).

    `window_s` fixes the shape to one clip of that length, and writes test vectors beside the file. Members are in
    int8 where `predict` would use that, unless `precision`, or that of a loaded model, is "float32".
    """
    given, path = as_model(model), Path(output).expanduser()
    reference = Model(given.path, precision or given.precision, "onnxruntime")
    if window_s is not None and not 0.05 <= window_s <= _LONGEST_WINDOW_S:
        raise UsageError(f"The window must be between 0.05 and {_LONGEST_WINDOW_S} s, not {window_s}.")
    size = None if window_s is None else round(window_s * SAMPLE_RATE)
    vectors = path.with_suffix(".vectors.npz") if size and path.name else None
    _check_destination(path, vectors, overwrite)
    card, precisions = reference.card, reference.precisions
    if window_s and window_s < (longest := max(member.max_window_s for member in card.members)):
        log.warning("The model's figure is for windows of up to %g s. On %g s it is less accurate.", longest, window_s)
    files = {m.name: verified(card, given.path, m.precisions[precisions[m.name]].file) for m in card.members}
    if sum(file.stat().st_size for file in files.values()) > _LARGEST_FILE:
        raise HearaboutsError(f"{given.path} is too large for one ONNX file, which holds 2 GB. Export its parts.")

    with replacing(path, durable=True) as temporary:
        temporary.write_bytes(assemble(card, files, size).SerializeToString())
        if size:
            _fold_constants(temporary)
        run = open_runner("onnxruntime", lambda: temporary)
        batches = list(_test_batches(reference, size))
        scores = [run(batch)[0] for batch in batches]
        gap = _check(reference, batches, scores)
        latency_ms = _latency_ms(run, probe(size or SAMPLE_RATE))
        del run
        costs = {
            length: Cost.total([cost_of(member, files[member.name], length) for member in card.members])
            for length in {SAMPLE_RATE, size or SAMPLE_RATE}
        }
        second, clip = costs[SAMPLE_RATE], costs[size or SAMPLE_RATE]
        if vectors:
            with replacing(vectors) as beside, beside.open("wb") as file:
                np.savez(file, waveform=np.stack(batches), scores=np.stack(scores))
    counts = (path.stat().st_size, second.network_bytes, second.network_macs)
    return Exported(
        path, vectors, precisions, gap, *counts, window_s or 1.0, clip.macs, clip.activation_bytes, latency_ms
    )


def _check_destination(path: Path, vectors: Path | None, overwrite: bool) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UsageError(f"The output must be a file whose name ends in .onnx, not {path}.")
    if not path.absolute().parent.is_dir():
        raise HearaboutsError(f"There is no folder {path.parent} to write {path.name} in.")
    if (path.resolve().parent / CARD).is_file():
        raise UsageError(f"{path} lies in a model folder, which is never written to. Choose another place.")
    for each in filter(None, (path, vectors)):
        check_new(each, overwrite)


def _fold_constants(path: Path) -> None:
    """Work out all shapes now. Embedded compilers lack the operators that would compute them."""
    ort = onnxruntime()
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/folded.onnx", 4
        ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    declared = onnx.load(path).opset_import  # the runtime lists all of its own, used or not
    del folded.opset_import[:]
    folded.opset_import.extend(declared)
    path.write_bytes(folded.SerializeToString())


def _test_batches(model: Model, size: int | None) -> Iterator[np.ndarray]:
    """Generated clips that take every way through the windows: short, long with a tail, padded, gapped and silent."""
    if size:
        loud = probe(size, 3)
        yield from np.stack([loud[0], 0.01 * loud[1], loud[2].cumsum() % 0.2 - 0.1, np.zeros(size)], dtype="f")[:, None]
        return
    windows = [length for member in model.card.members for length in member.window]
    yield probe(min(windows) // 3)
    batch = probe(min(round(2.4 * max(windows)), _LONGEST_WINDOW_S * SAMPLE_RATE), 3)
    batch[0, max(windows) : 2 * max(windows)] = 0
    batch[1, :100] = batch[1, round(1.3 * min(windows)) :] = batch[2] = 0
    yield batch


def _check(model: Model, batches: list[np.ndarray], scores: list[np.ndarray]) -> float:
    gaps = []
    for clip, found in zip(itertools.chain(*batches), itertools.chain(*scores), strict=True):
        expected = model.predict(clip, SAMPLE_RATE).scores
        silence = 0 if model.multi_label else 1 / len(found)
        gaps.append(np.abs(found - (list(expected.values()) or silence)).max())
    gap, tolerance = float(np.max(gaps)), max(_TOLERANCES[name] for name in model.precisions.values())
    if not gap <= tolerance:
        raise HearaboutsError(
            f"The exported graph differs from predict by {gap:.2g} (at most {tolerance:g} is allowed), "
            "so no file was written."
        )
    return gap


def _latency_ms(run: Runner, batch: np.ndarray) -> float:
    taken: list[float] = []
    while len(taken) < 5 or (sum(taken) < 0.3 and len(taken) < 200):
        started = time.perf_counter()
        run(batch)
        taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)
