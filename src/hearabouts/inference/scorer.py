"""From members' outputs for the chunks of a segment to its prediction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hearabouts.audio.chunks import Chunk
from hearabouts.inference.engine import Outputs
from hearabouts.inference.out_of_distribution import Reference, familiarity, signals
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.inference.scores import WindowPool, ensemble_scores, member_scores
from hearabouts.model.card import Card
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


class Scorer:
    """Scores many segments at once, since numpy's overhead for each call would rival a small network's time."""

    def __init__(self, card: Card, folder: Path) -> None:
        self._card, self._folder = card, folder

    def predictions(self, segments: Sequence[Segment], min_score: float | None, embed: bool) -> list[Prediction]:
        audible = [segment for segment in segments if not segment.is_silent]
        scored = dict(zip(audible, self._score(audible, min_score, embed), strict=True)) if audible else {}
        return [scored.get(segment) or self._unscored(segment) for segment in segments]

    def _score(self, segments: Sequence[Segment], min_score: float | None, embed: bool) -> list[Prediction]:
        labelling, names = self._card.labelling, list(segments[0].pools)
        logits = {name: np.stack([segment.pools[name].logits for segment in segments]) for name in names}
        embeddings = {name: np.stack([segment.pools[name].embedding for segment in segments]) for name in names}
        all_scores, all_familiarities, by_member = [], [], dict[str, np.ndarray]()
        for ensemble in self._card.ensemble:
            own = [logits[member.name] for member in ensemble.members]
            all_scores.append(ensemble_scores(ensemble, own, labelling))
            by_member |= member_scores(ensemble, own, labelling)
            if ensemble.familiarity_weights:
                similarities = [self._references[m.name].similarities(embeddings[m.name]) for m in ensemble.members]
                all_familiarities.append(familiarity(ensemble, signals(ensemble, own, similarities, labelling)))
        scores = np.mean(all_scores, axis=0)
        familiarities = np.mean(all_familiarities, axis=0).tolist() if all_familiarities else [None] * len(segments)

        predictions = []
        for row, segment in enumerate(segments):
            prediction = replace(
                self._unscored(segment),
                members={name: self._by_label(values[row]) for name, values in by_member.items()},
                level_dbfs=10 * math.log10(segment.energy / segment.size),
                embedding=np.concatenate([embeddings[name][row] for name in names]) if embed else None,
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
        )

    def _by_label(self, scores: np.ndarray) -> dict[str, float]:
        return dict(zip(self._card.labels, scores.tolist(), strict=True))

    @cached_property
    def _references(self) -> dict[str, Reference]:
        from safetensors.numpy import load

        members = (member for member in self._card.members if member.reference)
        return {m.name: Reference(**load(read_file(self._card, self._folder, m.reference))) for m in members}
