"""Writing a model as one ONNX file, checked against `predict`, and saying what it costs."""

import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hearabouts.audio.check_signal import check_signal
from hearabouts.destinations.receipts import is_unchanged_output
from hearabouts.destinations.results import writing_result
from hearabouts.destinations.rules import check_products
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.inference.model import Model, as_model
from hearabouts.inference.runtimes import Runner, onnx_runtime, open_runner
from hearabouts.model.card import Member
from hearabouts.model.folder import read_file
from hearabouts.onnx_export.assemble import assemble
from hearabouts.onnx_export.complexity import DCASE_BYTES, DCASE_MACS, Cost, cost_of
from hearabouts.onnx_export.verify import check_against_predict, generated_batches
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path, real_path, replacing
from hearabouts.text import kilohertz, one_line, table

_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 0.05, 60
_LARGEST_FILE = 2_000_000_000  # protobuf's limit, with some room


@dataclass(frozen=True)
class Exported:
    """What `export` wrote, and what it costs to run. `print` shows it as the command does."""

    path: Path
    vectors: Path | None  # the test vectors of a fixed shape
    precisions: dict[str, str]  # by member
    sample_rate: int  # of its input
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
        sentences = [
            f"{self.path} holds {members}, and takes mono audio at {kilohertz(self.sample_rate)}.",
            f"Its scores are within {self.gap:.1g} of predict's.",
        ]
        if self.vectors:
            sentences.append(f"Test vectors are in {self.vectors}.")
        return f"{table(rows)}\n\n{one_line(' '.join(sentences))}"


def export(
    model: Model | PathLike,
    output: PathLike,
    *,
    window_s: float | None = None,
    precision: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write one ONNX graph from `waveform` (batch, samples), at the model's sample rate, to `scores` (batch, classes).

    `window_s` fixes the input to one clip of that length, and writes test vectors beside the file. Members are in
    int8 where `predict` would use that, unless `precision`, or that of a loaded model, is "float32".
    """
    given, path = as_model(model), as_path(output)
    model = Model(given.path, precision or given.precision, "onnxruntime")
    card, rate = model.card, model.sample_rate
    size = None if window_s is None else _window_samples(model, window_s)
    _check_destination(model, path, size is not None, overwrite)
    precisions = model.precisions
    files = {member.name: member.precisions[precisions[member.name]].file for member in card.members}
    if sum(card.files[file].bytes for file in files.values()) > _LARGEST_FILE:
        raise HearaboutsError(f"{given.path} is too large for one ONNX file, which holds 2 GB. Export its parts.")

    def read_graph(member: Member) -> bytes:
        return read_file(card, model.path, files[member.name])

    def cost_for(seconds: float) -> Cost:
        return Cost.total([cost_of(member, read_graph(member), rate, seconds) for member in card.members])

    seconds = window_s or 1.0
    second_cost = cost_for(1.0)
    clip_cost = second_cost if seconds == 1 else cost_for(seconds)
    graph = assemble(card, read_graph, size).SerializeToString()
    if size:
        graph = _fold_constants(graph)
    run = open_runner("onnxruntime", lambda: graph)
    batches = generated_batches(card, size)
    scores = [run(batch)[0] for batch in batches]
    gap = check_against_predict(model, batches, scores)

    _check_destination(model, path, size is not None, overwrite)
    _write(path, graph, {"waveform": np.stack(batches), "scores": np.stack(scores)} if size else None)
    return Exported(
        path=path,
        vectors=_vectors_of(path) if size else None,
        precisions=precisions,
        sample_rate=rate,
        gap=gap,
        file_bytes=len(graph),
        dcase_bytes=second_cost.network_bytes,
        dcase_macs=second_cost.network_macs,
        seconds=seconds,
        macs=clip_cost.macs,
        activation_bytes=clip_cost.activation_bytes,
        latency_ms=_latency_ms(run, check_signal(size or rate)),
    )


def _window_samples(model: Model, window_s: float) -> int:
    if not _SHORTEST_WINDOW_S <= window_s <= _LONGEST_WINDOW_S:
        raise UsageError(f"The window must be between {_SHORTEST_WINDOW_S} and {_LONGEST_WINDOW_S} s, not {window_s}.")
    if window_s < (longest := max(member.max_window_s for member in model.card.members)):
        log.warning("The model was measured on windows of up to %g s. On %g s it is less accurate.", longest, window_s)
    return round(window_s * model.sample_rate)


def _vectors_of(path: Path) -> Path:
    return path.with_suffix(".vectors.npz")


def _check_destination(model: Model, path: Path, writes_vectors: bool, overwrite: bool) -> None:
    """Test vectors of that name count even if none will be written, since they would pass for the new file's."""
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"The output must be a file whose name ends in .onnx, not {path}.")
    vectors = _vectors_of(path)
    if not writes_vectors and vectors.is_file() and not is_unchanged_output(vectors):
        raise HearaboutsError(
            f"{vectors} would pass for the test vectors of {path.name}, but it is not an unchanged output of "
            "Hearabouts, so it is not deleted. Move it away, or choose another name."
        )
    check_products([path, vectors], [model.path / name for name in model.card.files], overwrite)


def _write(path: Path, graph: bytes, vectors: dict[str, Any] | None) -> None:
    """The graph is on the disk before earlier vectors are touched, so a full disk loses nothing."""
    beside = _vectors_of(path)
    with replacing(real_path(path), durable=True) as temporary:
        temporary.write_bytes(graph)
        if vectors:
            if beside.is_file() and not is_unchanged_output(beside):
                log.warning("Replacing %s, as --overwrite allows.", beside)
            with writing_result(beside, overwrite=True) as new_vectors, new_vectors.open("wb") as file:
                np.savez(file, **vectors)
        elif beside.is_file():
            beside.unlink()
            log.info("Removed %s, which held the test vectors of the earlier export.", beside)


def _fold_constants(graph: bytes) -> bytes:
    """Work out all shapes in advance. Embedded compilers lack the operators that would compute them."""
    ort = onnx_runtime.library()
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/folded.onnx", 4
        ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]  # the runtime lists all of its own, used or not
    folded.opset_import.extend(onnx.load_from_string(graph).opset_import)
    return folded.SerializeToString()


def _latency_ms(run: Runner, batch: np.ndarray) -> float:
    taken: list[float] = []
    while len(taken) < 5 or (sum(taken) < 0.3 and len(taken) < 200):
        started = time.perf_counter()
        run(batch)
        taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)
