"""Bands of scores. They are steps in logits from a class's threshold, since its scores crowd near 0 and 1."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hearabouts.labelling import MULTI_LABEL

# Where each band begins, in logits from the threshold, and how often it is drawn from. Doubtful bands get the most.
_WEIGHTS = {-4.5: 1.0, -3.0: 1.0, -1.5: 3.0, 0.0: 3.0, 1.5: 2.0, 3.0: 1.0}
_EDGE_RANGE = (0.001, 0.999)


class Band(NamedTuple):
    label: str
    low: float
    high: float
    weight: float


class Bands:
    def __init__(self, thresholds: Mapping[str, float]) -> None:
        self.thresholds = thresholds
        self.by_label = {label: _bands_of(label, threshold) for label, threshold in thresholds.items()}

    def of(self, label: str, score: float) -> Band:
        bands = self.by_label[label]
        return bands[max(0, bisect_right(bands, score, key=lambda band: band.low) - 1)]

    def levels(self) -> list[dict[str, float]]:
        """Thresholds to find events with: the model's own, then the lower edge of each band below them."""
        steps = sorted((step for step in _WEIGHTS if step <= 0), reverse=True)
        return [{label: _edge(threshold, step) for label, threshold in self.thresholds.items()} for step in steps]


def _edge(threshold: float, step: float) -> float:
    if not step:
        return threshold
    logit = MULTI_LABEL.to_logits(np.clip(threshold, *_EDGE_RANGE)) + step
    return round(float(np.clip(MULTI_LABEL.to_scores(logit), *_EDGE_RANGE)), 3)


def _bands_of(label: str, threshold: float) -> list[Band]:
    weights = {_edge(threshold, step): weight for step, weight in _WEIGHTS.items()}
    lows = sorted(weights)
    return [Band(label, low, high, weights[low]) for low, high in zip(lows, [*lows[1:], 1.0], strict=True)]
