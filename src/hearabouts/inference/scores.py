"""From the logits of windows to the scores of a clip, a member and an ensemble."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hearabouts.labelling import Labelling
from hearabouts.model.card import Ensemble, Member, Rule


class WindowPool:
    """A member's running summary of the windows of one segment: their weighted mean, or their largest logits."""

    def __init__(self, rule: Rule, labelling: Labelling) -> None:
        self._rule, self._labelling = rule, labelling
        self.weight = 0.0
        self._embedding_sum: Any = 0.0
        self._output_sum: Any = 0.0
        self._largest: Any = -np.inf

    def add(self, weights: np.ndarray, embeddings: np.ndarray, logits: np.ndarray) -> None:
        self.weight += float(weights.sum())
        self._embedding_sum += np.einsum("w,wd->d", weights, embeddings)
        if self._rule == "max":
            self._largest = np.maximum(self._largest, logits.max(0), dtype=np.float64)
        else:
            outputs = self._labelling.to_scores(logits) if self._rule == "mean" else logits
            self._output_sum += np.einsum("w,wc->c", weights, outputs)

    @property
    def embedding(self) -> np.ndarray:
        return (self._embedding_sum / self.weight).astype(np.float32)

    @property
    def logits(self) -> np.ndarray:
        if self._rule == "max":
            return self._largest
        mean = self._output_sum / self.weight
        return self._labelling.to_logits(mean) if self._rule == "mean" else mean


class Head(NamedTuple):
    """A linear layer from embeddings to logits."""

    centre: np.ndarray  # (size,)
    weight: np.ndarray  # (classes, size)
    bias: np.ndarray  # (classes,)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return np.einsum("nd,cd->nc", embeddings - self.centre, self.weight) + self.bias


def calibrated(logits: np.ndarray, by: Member | Ensemble) -> np.ndarray:
    return logits / by.temperature + by.offset


def ensemble_logits(ensemble: Ensemble, logits: Sequence[np.ndarray], labelling: Labelling) -> np.ndarray:
    """Combine each member's pooled (..., classes) logits by the ensemble's rule, before its own temperature."""
    own = np.stack([calibrated(values, member) for member, values in zip(ensemble.members, logits, strict=True)])
    weights = [member.weight for member in ensemble.members]
    if ensemble.rule != "mean":
        return np.average(own, axis=0, weights=weights)
    return labelling.to_logits(np.average(labelling.to_scores(own), axis=0, weights=weights))


def ensemble_scores(ensemble: Ensemble, logits: Sequence[np.ndarray], labelling: Labelling) -> np.ndarray:
    return labelling.to_scores(calibrated(ensemble_logits(ensemble, logits, labelling), ensemble))


def member_scores(ensemble: Ensemble, logits: Sequence[np.ndarray], labelling: Labelling) -> dict[str, np.ndarray]:
    pairs = zip(ensemble.members, logits, strict=True)
    return {member.name: labelling.to_scores(calibrated(values, member)) for member, values in pairs}
