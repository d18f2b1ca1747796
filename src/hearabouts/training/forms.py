"""Faster forms of a member, int8 and bfloat16. One is kept only if it scores the user's own audio as float32 does."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.windows import split_windows, trim
from hearabouts.data.cache import Sound
from hearabouts.data.splits import shuffled
from hearabouts.model.card import Form, Member
from hearabouts.model.engine import Listener, listen
from hearabouts.model.graphs import needed_nodes
from hearabouts.model.members import logit_error, open_listener, probe_error
from hearabouts.model.runtimes import choose_engine, onnxruntime, precisions_of
from hearabouts.model.scores import Pool, calibrated, to_scores
from hearabouts.progress import log
from hearabouts.training.fitted import Fitted
from hearabouts.training.hearing import torch_runner

MOST_SHIFT = 0.02  # of a member's scores, as the mean over clips of the probability that moves to other classes
CHECK_S = 160
CALIBRATION_S = 64
_CLIP_S = 10


def add_faster_forms(
    fitted: Fitted,
    model: onnx.ModelProto,
    folder: Path,
    train: Sequence[Sound],
    held_out: np.ndarray,
    check: Sequence[Sound],
) -> None:
    """Try each form on the `check` clips.

    Its change to their logits is applied to the `held_out` (clips, classes) logits, since scores of clips that the
    member has learnt are too sure to move.
    """
    member, task = fitted.member, fitted.task
    path, engine = folder / member.precisions["float32"].file, choose_engine()
    audio = _excerpts(check, member)

    def logits_of(listener: Listener) -> np.ndarray:
        pools = []
        for _, (heard,) in listen([listener], enumerate(audio)):
            pools.append(Pool(task.recipe.rule, task.multi_label))
            pools[-1].add(*heard)
        return np.stack([pool.logits for pool in pools])

    exact = logits_of(open_listener(member, path, "onnxruntime", "float32"))
    base = held_out if len(held_out) else exact

    def passes(name: str, file: str, listener: Listener) -> bool:
        found = logits_of(listener)
        before, after = (
            to_scores(calibrated(x, member), task.multi_label)
            for x in (base, base + np.resize(found - exact, base.shape))
        )
        moved = np.abs(after - before)
        shift = float((moved.max(1) if task.multi_label else moved.sum(1) / 2).mean())
        log.debug("%s in %s moves its scores by %.4f.", member.name, name, shift)
        error = np.max([probe_error(listener, member), logit_error(found, exact)])
        if shift <= MOST_SHIFT and np.isfinite(error):
            # Other processors round otherwise, by about as much again. Overflow there is many times that.
            member.precisions[name] = Form(file, round(shift, 5), round(3 * float(error) + 0.02, 5))
        return name in member.precisions

    int8 = folder / f"{member.name}.int8.onnx"
    if _quantise(model, path, int8, member, train):
        if passes("int8", int8.name, open_listener(member, int8, "onnxruntime", "int8")):
            return  # it is faster than bfloat16 on every engine
        int8.unlink()
    if not member.front:
        return  # without a named front end, nothing could keep the spectrum in float32
    if "bfloat16" in precisions_of(engine):
        passes("bfloat16", path.name, open_listener(member, path, engine, "bfloat16"))
    elif task.hardware.bfloat16 and fitted.whole:  # so that a model made without OpenVINO is fast with it
        run = torch_runner(fitted.whole, task.hardware)

        def body(batch: np.ndarray) -> list[np.ndarray]:
            outputs = run(batch)
            return [outputs[0], fitted.from_torch(outputs)]

        passes("bfloat16", path.name, Listener(member.window, body))


def _excerpts(sounds: Sequence[Sound], member: Member) -> list[Samples]:
    audio, total = [], 0.0
    for sound in sounds:
        audio.append(sound.read(0, max(_CLIP_S * SAMPLE_RATE, member.window[1])))
        if (total := total + max(member.min_window_s, len(audio[-1]) / SAMPLE_RATE)) >= CHECK_S:
            break
    return audio


def _quantise(model: onnx.ModelProto, source: Path, target: Path, member: Member, sounds: Sequence[Sound]) -> bool:
    """Static int8 for the convolutional trunk. Weights have 7 bits, or x86 processors without VNNI overflow."""
    graph = model.graph
    if not member.front or any(node.op_type == "Softmax" for node in graph.node):
        return False  # attention has outliers that static scales cannot hold
    convolutions = [node.output[0] for node in graph.node if node.op_type == "Conv"]
    trunk = {node.name for node in needed_nodes(graph, "features", convolutions)}
    trunk -= {node.name for node in needed_nodes(graph, "waveform", ["features"])}
    inside = {name for node in graph.node if node.name in trunk for name in node.output}
    for node in graph.node:  # and what follows the last convolution directly
        if node.op_type in ("Add", "Relu", "MaxPool") and inside.issuperset(node.input):
            trunk.add(node.name)
            inside.update(node.output)
    if not trunk:
        return False
    onnxruntime()
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        windows = _calibration_windows(sounds, member)

        def get_next(self) -> Any:
            return next(({"waveform": window[None]} for window in self.windows), None)

    with _quiet():
        quantization.quantize_static(
            source,
            target,
            Reader(),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            nodes_to_quantize=sorted(trunk),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return True


def _calibration_windows(sounds: Sequence[Sound], member: Member) -> Iterator[Samples]:
    for sound in shuffled(sounds)[: max(1, round(CALIBRATION_S / member.max_window_s))]:
        yield split_windows(trim(sound.read(0, member.window[1])), *member.window)[0][0]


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
