"""Faster forms of a member, int8 and bfloat16. One is kept only if it scores the user's own audio as float32 does.

A member whose recipe says `precision = "int8"` keeps that form whatever it costs, and is measured in it.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.data.cache import Sound
from hearabouts.inference.engine import Listener, listen
from hearabouts.inference.members import logit_error, open_listener, probe_error
from hearabouts.inference.runtimes import choose_engine, precisions_of
from hearabouts.inference.scores import Pool, calibrated, to_scores
from hearabouts.model.card import File, Form, Member
from hearabouts.networks.frontends import LearnedFront
from hearabouts.progress import log
from hearabouts.training.fitted import Fitted
from hearabouts.training.hearing import torch_runner
from hearabouts.training.quantise import quantise, trunk_nodes

# The mean probability that a form may move to other classes. Members' errors are independent and average out,
# so each of n members may have the root of n times this.
MOST_SHIFT = 0.0175
CHECK_S = 160
_CLIP_S = 10
_HOPELESS = 2.5  # times the limit: other scales do not close such a gap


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
    required = task.recipe.members[member.name].precision == "int8"
    if not member.front:
        return  # without a named front end, nothing could keep the spectrum in float32
    audio = _excerpts(check, member)

    def logits_of(listener: Listener) -> np.ndarray:
        pools = []
        for _, (heard,) in listen([listener], enumerate(audio)):
            pools.append(Pool(task.recipe.rule, task.multi_label))
            pools[-1].add(*heard)
        return np.stack([pool.logits for pool in pools])

    exact = logits_of(open_listener(member, path, "onnxruntime", "float32"))
    base = held_out if len(held_out) else exact

    def check_form(name: str, file: str, listener: Listener) -> float:
        """List the form if it passes. Gives its shift as a share of the limit."""
        found = logits_of(listener)
        before, after = (
            to_scores(calibrated(x, member), task.multi_label)
            for x in (base, base + np.resize(found - exact, base.shape))
        )
        moved = np.abs(after - before)
        shift = float((moved.max(1) if task.multi_label else moved.sum(1) / 2).mean())
        log.debug("%s in %s moves its scores by %.4f.", member.name, name, shift)
        error = np.max([probe_error(listener, member), logit_error(found, exact)])
        share = shift / (MOST_SHIFT * len(task.recipe.members) ** 0.5)
        if (share <= 1 or required) and np.isfinite(error):
            # Other processors round otherwise, by about as much again. Overflow there is many times that.
            member.precisions[name] = Form(file, round(shift, 5), round(3 * float(error) + 0.02, 5))
        return share

    int8, nodes = folder / f"{member.name}.int8.onnx", trunk_nodes(model.graph, head=required)
    # A learned front end gives rare, huge peaks that are better clipped. The likelier way is tried first.
    learned = any(isinstance(layer, LearnedFront) for layer in fitted.whole.modules()) if fitted.whole else False
    for clip in (learned, not learned) if nodes else ():
        quantise(path, int8, nodes, train, member.window[1], clip)
        share = check_form("int8", int8.name, open_listener(member, int8, "onnxruntime", "int8"))
        if "int8" in member.precisions:
            return  # it is faster than bfloat16 on every engine
        int8.unlink()
        if share > _HOPELESS:
            break
    if "bfloat16" in precisions_of(engine):
        check_form("bfloat16", path.name, open_listener(member, path, engine, "bfloat16", str(File.of(path))))
    elif task.hardware.bfloat16 and fitted.whole:  # so that a model made without OpenVINO is fast with it
        run = torch_runner(fitted.whole, task.hardware)

        def body(batch: np.ndarray) -> list[np.ndarray]:
            outputs = run(batch)
            return [outputs[0], fitted.from_torch(outputs)]

        check_form("bfloat16", path.name, Listener(member.window, body))


def _excerpts(sounds: Sequence[Sound], member: Member) -> list[Samples]:
    audio, total = [], 0.0
    for sound in sounds:
        audio.append(sound.read(0, max(_CLIP_S * SAMPLE_RATE, member.window[1])))
        if (total := total + max(member.min_window_s, len(audio[-1]) / SAMPLE_RATE)) >= CHECK_S:
            break
    return audio
