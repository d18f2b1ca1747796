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
from hearabouts.inference.out_of_distribution import Reference, familiarity, signals
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.inference.scores import WindowPool, ensemble_scores, member_scores, presence_scores
from hearabouts.model.card import Card, Ensemble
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
        logits = _logits_of(ensemble, segments)
        if ensemble.presence_slope:
            return presence_scores(ensemble, logits, self._card.labelling)
        scores = ensemble_scores(ensemble, logits, self._card.labelling)
        if ensemble.familiarity_weights:
            scores[self._familiarity(ensemble, logits, segments) < 0] = 0
        return scores

    def _familiarity(self, ensemble: Ensemble, logits: list[np.ndarray], segments: Sequence[Segment]) -> np.ndarray:
        similarities = [
            self._references[member.name].similarities(np.stack([s.pools[member.name].embedding for s in segments]))
            for member in ensemble.members
        ]
        return familiarity(ensemble, signals(ensemble, logits, similarities, self._card.labelling))

    def _score(self, segments: Sequence[Segment], min_score: float | None, embed: bool) -> list[Prediction]:
        labelling = self._card.labelling
        all_scores, all_familiarities, by_member = [], [], dict[str, np.ndarray]()
        for ensemble in self._card.ensemble:
            own = _logits_of(ensemble, segments)
            all_scores.append(ensemble_scores(ensemble, own, labelling))
            by_member |= member_scores(ensemble, own, labelling)
            if ensemble.familiarity_weights:
                all_familiarities.append(self._familiarity(ensemble, own, segments))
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
            thresholds=self._card.thresholds if self._card.is_detector else None,
        )

    def _by_label(self, scores: np.ndarray) -> dict[str, float]:
        return dict(zip(self._card.labels, scores.tolist(), strict=True))

    @cached_property
    def _references(self) -> dict[str, Reference]:
        from safetensors.numpy import load

        members = (member for member in self._card.members if member.reference)
        return {m.name: Reference(**load(read_file(self._card, self._folder, m.reference))) for m in members}


def _logits_of(ensemble: Ensemble, segments: Sequence[Segment]) -> list[np.ndarray]:
    """(segments, classes) for each member."""
    return [np.stack([segment.pools[member.name].logits for segment in segments]) for member in ensemble.members]
