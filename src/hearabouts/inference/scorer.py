"""From members' outputs for the chunks of a segment to its prediction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hearabouts.audio.chunks import Chunk
from hearabouts.inference.engine import Outputs
from hearabouts.inference.events import ScoredWindow
from hearabouts.inference.out_of_distribution import Reference, familiarity, gated, signals
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.inference.scores import Head, WindowPool, ensemble_scores, member_scores
from hearabouts.labelling import MULTI_LABEL
from hearabouts.model.card import Card, Ensemble, Member
from hearabouts.model.folder import read_file


class Segment:
    """Gathers the outputs for one segment, chunk by chunk, in constant memory."""

    def __init__(self, card: Card, recording: Recording, start: int) -> None:
        self.recording, self.start = recording, start
        self.size, self.energy = 0, 0.0
        self.pools = {
            member.name: WindowPool(ensemble.rule, card.labelling)
            for ensemble in card.ensemble
            for member in ensemble.members
        }
        self.is_silent = True

    def add(self, chunk: Chunk, outputs: list[Outputs]) -> None:
        self.size += len(chunk.samples)
        self.energy += float(np.square(chunk.samples).sum())
        if outputs:
            self.is_silent = False
            for pool, own in zip(self.pools.values(), outputs, strict=True):
                pool.add(*own)

    @property
    def level_dbfs(self) -> float:
        return -math.inf if self.is_silent else 10 * math.log10(self.energy / self.size)


class Scorer:
    """Scores many segments at once, since numpy's overhead for each call would rival a small network's time."""

    def __init__(self, card: Card, folder: Path) -> None:
        self._card, self._folder = card, folder

    def predictions(self, segments: Sequence[Segment], min_score: float | None, embed: bool) -> list[Prediction]:
        audible = [segment for segment in segments if not segment.is_silent]
        scored = dict(zip(audible, self._score(audible, min_score, embed), strict=True)) if audible else {}
        return [scored.get(segment) or self._unscored(segment) for segment in segments]

    def windows(self, segments: Sequence[Segment]) -> list[ScoredWindow]:
        """The segments' scores for detection, in which the classes do not compete."""
        scores, rate = np.zeros((len(segments), len(self._card.labels))), self._card.sample_rate
        if rows := [row for row, segment in enumerate(segments) if not segment.is_silent]:
            audible = [segments[row] for row in rows]
            scores[rows] = np.mean([self._presence(ensemble, audible) for ensemble in self._card.ensemble], axis=0)
        return [
            ScoredWindow(each.recording, each.start / rate, (each.start + each.size) / rate, own, each.level_dbfs)
            for each, own in zip(segments, scores, strict=True)
        ]

    def _presence(self, ensemble: Ensemble, segments: Sequence[Segment]) -> np.ndarray:
        """From the presence head. Without one, they are the ensemble's scores, and 0 for an unfamiliar sound."""
        if (presence_logits := self._presence_logits(ensemble, segments)) is not None:
            return MULTI_LABEL.to_scores(presence_logits)
        logits = _logits_of(ensemble, segments)
        scores = ensemble_scores(ensemble, logits, self._card.labelling)
        if ensemble.familiarity_weights:
            scores[self._familiarity(ensemble, logits, segments, scores) < 0] = 0
        return scores

    def _presence_logits(self, ensemble: Ensemble, segments: Sequence[Segment]) -> np.ndarray | None:
        member = next((member for member in ensemble.members if member.presence), None)
        return self._presence_heads[member.name](_embeddings_of(member, segments)) if member else None

    def _familiarity(
        self, ensemble: Ensemble, logits: list[np.ndarray], segments: Sequence[Segment], scores: np.ndarray
    ) -> np.ndarray:
        values = np.full(len(segments), np.inf)
        if ensemble.familiarity_weights:
            similarities = [
                self._references[member.name].similarities(_embeddings_of(member, segments))
                for member in ensemble.members
            ]
            values = familiarity(ensemble, signals(ensemble, logits, similarities, self._card.labelling))
        if ensemble.gate and (presence_logits := self._presence_logits(ensemble, segments)) is not None:
            values = gated(values, ensemble.gate, presence_logits, scores.argmax(1))
        return values

    def _score(self, segments: Sequence[Segment], min_score: float | None, embed: bool) -> list[Prediction]:
        labelling = self._card.labelling
        all_scores, all_familiarities, by_member = [], [], dict[str, np.ndarray]()
        for ensemble in self._card.ensemble:
            own = _logits_of(ensemble, segments)
            all_scores.append(ensemble_scores(ensemble, own, labelling))
            by_member |= member_scores(ensemble, own, labelling)
            if ensemble.familiarity_weights or ensemble.gate:
                all_familiarities.append(self._familiarity(ensemble, own, segments, all_scores[-1]))
        scores = np.mean(all_scores, axis=0)
        familiarities = np.mean(all_familiarities, axis=0).tolist() if all_familiarities else [None] * len(segments)

        predictions = []
        for row, segment in enumerate(segments):
            prediction = replace(
                self._unscored(segment),
                members={name: self._by_label(values[row]) for name, values in by_member.items()},
                level_dbfs=segment.level_dbfs,
                embedding=np.concatenate([pool.embedding for pool in segment.pools.values()]) if embed else None,
            )
            predictions.append(prediction.decided(self._by_label(scores[row]), familiarities[row], min_score))
        return predictions

    def _unscored(self, segment: Segment) -> Prediction:
        """The segment's place and time, with the status `silent`."""
        rate, stamp = self._card.sample_rate, segment.recording.stamp
        return Prediction(
            segment.recording.name,
            start_s=segment.start / rate,
            end_s=(segment.start + segment.size) / rate,
            labels=self._card.labelling.detected({}, 0),
            time=stamp.at(segment.start / rate) if stamp else None,
            thresholds=self._card.detector_thresholds,
        )

    def _by_label(self, scores: np.ndarray) -> dict[str, float]:
        return dict(zip(self._card.labels, scores.tolist(), strict=True))

    @cached_property
    def _references(self) -> dict[str, Reference]:
        return {m.name: Reference(**self._tensors(m.reference)) for m in self._card.members if m.reference}

    @cached_property
    def _presence_heads(self) -> dict[str, Head]:
        return {m.name: Head(**self._tensors(m.presence)) for m in self._card.members if m.presence}

    def _tensors(self, file: str) -> dict[str, np.ndarray]:
        from safetensors.numpy import load

        return load(read_file(self._card, self._folder, file))


def _embeddings_of(member: Member, segments: Sequence[Segment]) -> np.ndarray:
    return np.stack([segment.pools[member.name].embedding for segment in segments])


def _logits_of(ensemble: Ensemble, segments: Sequence[Segment]) -> list[np.ndarray]:
    """(segments, classes) for each member."""
    return [np.stack([segment.pools[member.name].logits for segment in segments]) for member in ensemble.members]
