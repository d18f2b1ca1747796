"""A member in int8 or bfloat16. A reduced precision is kept only if it scores the user's own audio as float32 does.

A member whose recipe says `precision = "int8"` keeps that whatever it costs, and is measured in it.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from hearabouts.audio import Samples
from hearabouts.data.sounds import Sound
from hearabouts.inference.engine import MemberSession, infer
from hearabouts.inference.runtimes import choose_engine, fast_precisions
from hearabouts.inference.scores import WindowPool, calibrated
from hearabouts.inference.sessions import check_signal_error, logit_error, open_session
from hearabouts.model.card import FileRecord, Graph, Member
from hearabouts.progress import log
from hearabouts.storage import write_bytes
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import FittedMember
from hearabouts.training.save.quantise import backbone_nodes, quantise
from hearabouts.training.torch_inference import torch_runner

# The mean probability that a reduced precision may move to other classes. Members' errors are independent and
# average out, so each of n members may have the root of n times this.
MOST_SHIFT = 0.0175
CHECK_S = 160
_CLIP_S = 10
_HOPELESS = 2.5  # times the limit: other scales do not close such a gap


class Deviation(NamedTuple):
    """How far a session is from float32."""

    score_shift: float
    logit_error: float

    def graph(self, file: str) -> Graph:
        # Other processors round otherwise, by about as much again. Overflow there is many times that.
        return Graph(file, round(self.score_shift, 5), probe_tolerance=round(3 * self.logit_error + 0.02, 5))


class PrecisionTrial:
    """Compares reduced precisions of one member with its float32 graph, on some seconds of `clips`."""

    def __init__(
        self,
        experiment: Experiment,
        member: FittedMember,
        entry: Member,
        graph: bytes,
        clips: Sequence[Sound],
        held_out_logits: np.ndarray,
    ) -> None:
        self._experiment, self._member, self._entry, self._graph = experiment, member, entry, graph
        self._rate = member.plan.sample_rate
        self._limit = MOST_SHIFT * math.sqrt(len(experiment.members))
        self._audio = self._excerpts(clips)
        self._exact_logits = self._logits(open_session(entry, self._rate, graph, "onnxruntime", "float32"))
        # Scores of clips that a member has learnt are too sure to move, so changes are applied to held-out logits.
        self._base_logits = held_out_logits if len(held_out_logits) else self._exact_logits

    def faster_graphs(self, model: onnx.ModelProto, train: Sequence[Sound], folder: Path) -> dict[str, Graph]:
        """int8 is faster than bfloat16 on every engine, so bfloat16 is tried only where int8 fails."""
        if int8 := self._try_int8(model, train, folder):
            return {"int8": int8}
        if bfloat16 := self._try_bfloat16():
            return {"bfloat16": bfloat16}
        return {}

    def _try_int8(self, model: onnx.ModelProto, train: Sequence[Sound], folder: Path) -> Graph | None:
        is_required = self._member.plan.recipe.precision == "int8"
        nodes = backbone_nodes(model.graph, with_head=is_required)
        if not nodes:
            return None
        # A learned front end gives rare, huge peaks that are better clipped. The likelier way is tried first.
        is_learned = self._entry.front_end == "learned"
        for clip_peaks in (is_learned, not is_learned):
            graph = quantise(self._graph, nodes, train, self._member.window.longest, clip_peaks)
            deviation = self._deviation(open_session(self._entry, self._rate, graph, "onnxruntime", "int8"))
            if math.isfinite(deviation.logit_error) and (is_required or deviation.score_shift <= self._limit):
                file = f"{self._entry.name}.int8.onnx"
                write_bytes(folder / file, graph)
                return deviation.graph(file)
            if deviation.score_shift > _HOPELESS * self._limit:
                break
        return None

    def _try_bfloat16(self) -> Graph | None:
        session = self._bfloat16_session()
        if session is None:
            return None
        deviation = self._deviation(session)
        if math.isfinite(deviation.logit_error) and deviation.score_shift <= self._limit:
            return deviation.graph(self._entry.precisions["float32"].file)
        return None

    def _bfloat16_session(self) -> MemberSession | None:
        engine, hardware, network = choose_engine(), self._experiment.hardware, self._member.network
        if "bfloat16" in fast_precisions(engine):
            cache_key = str(FileRecord.of(self._graph))
            return open_session(self._entry, self._rate, self._graph, engine, "bfloat16", cache_key)
        if not hardware.bfloat16 or network is None:
            return None
        run = torch_runner(network, hardware)  # so that a model that is made without OpenVINO is fast with it

        def body(batch: np.ndarray) -> list[np.ndarray]:
            outputs = run(batch)
            return [outputs[0], self._member.logits_from(outputs)]

        return MemberSession(self._member.window, body)

    def _deviation(self, session: MemberSession) -> Deviation:
        labelling, logits = self._experiment.labelling, self._logits(session)
        moved_logits = self._base_logits + np.resize(logits - self._exact_logits, self._base_logits.shape)
        before, after = (labelling.to_scores(calibrated(x, self._entry)) for x in (self._base_logits, moved_logits))
        errors = [check_signal_error(session, self._entry), logit_error(logits, self._exact_logits)]
        deviation = Deviation(float(labelling.score_distance(before, after).mean()), float(np.max(errors)))
        log.debug("A reduced precision moves the scores of %s by %.4f.", self._entry.name, deviation.score_shift)
        return deviation

    def _logits(self, session: MemberSession) -> np.ndarray:
        logits = []
        for _, (outputs,) in infer([session], enumerate(self._audio)):
            pool = WindowPool(self._experiment.recipe.rule, self._experiment.labelling)
            pool.add(*outputs)
            logits.append(pool.logits)
        return np.stack(logits)

    def _excerpts(self, clips: Sequence[Sound]) -> list[Samples]:
        window, audio, total = self._member.window, [], 0
        for sound in clips:
            audio.append(sound.read(0, max(_CLIP_S * self._rate, window.longest)))
            total += max(window.shortest, len(audio[-1]))
            if total >= CHECK_S * self._rate:
                break
        return audio
