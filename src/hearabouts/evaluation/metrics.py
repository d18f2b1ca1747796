"""Figures from (clips, classes) truth and scores."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

Interval = tuple[float, float]
_Z = 1.959964  # 95 %
_BINS = 15
_RESAMPLES = 200


@dataclass
class Figures:
    """Accuracies are fractions. Multi-label data has `mean_average_precision` in their place."""

    clips: int
    log_loss: float
    accuracy: float | None = None
    macro_accuracy: float | None = None  # the mean of the classes' accuracies
    mean_average_precision: float | None = None
    calibration_error: float | None = None
    accuracy_interval: Interval | None = None
    macro_accuracy_interval: Interval | None = None
    mean_average_precision_interval: Interval | None = None
    log_loss_interval: Interval | None = None

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better: the main figure, with ties broken by the log loss."""
        return round(self.macro_accuracy or self.mean_average_precision or 0.0, 9), -self.log_loss

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(Figures) if getattr(self, f.name) is not None}


def figures(truth: np.ndarray, scores: np.ndarray, multi_label: bool, groups: np.ndarray | None = None) -> Figures:
    """With `groups`, a number for each clip, also 95 % intervals that count a group's clips as alike."""
    losses = clip_losses(truth, scores, multi_label)
    result = Figures(len(truth), float(losses.mean()))
    even = np.full(len(truth), 1 / len(truth))
    if multi_label:
        result.mean_average_precision = _Ranking(truth, scores).mean_precision(even)
    else:
        right = truth[np.arange(len(truth)), scores.argmax(1)].astype(float)
        weights = balanced_weights(truth)
        result.accuracy, result.macro_accuracy = float(right.mean()), round(float((right * weights).sum()), 12)
        result.calibration_error = sum(n * abs(said - was) for n, said, was in reliability(scores.max(1), right)) / len(
            right
        )
        if groups is not None:
            result.accuracy_interval = _share_interval(right, even, groups)
            result.macro_accuracy_interval = _share_interval(right, weights, groups)
    if groups is not None and len(set(groups)) > 1:
        margin = _Z * np.sqrt(_variance(losses, even, groups))
        result.log_loss_interval = max(0.0, float(result.log_loss - margin)), float(result.log_loss + margin)
    return result


def clip_losses(truth: np.ndarray, scores: np.ndarray, multi_label: bool) -> np.ndarray:
    """Minus the log of the score given to the truth; for multi-label data, the mean of that over the labels."""
    if multi_label:
        return -np.log(np.maximum(np.where(truth, scores, 1 - scores), 1e-15)).mean(1)
    return -np.log(np.maximum(scores[truth], 1e-15))


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights of clips that sum to 1 and give every class the same say. No label at all counts as a class."""
    counts, unlabelled = np.maximum(truth.sum(0), 1), ~truth.any(1)
    weights = np.einsum("nc,c->n", truth, 1 / counts) + unlabelled / max(unlabelled.sum(), 1)
    return weights / weights.sum()


def reliability(confidence: np.ndarray, right: np.ndarray, bins: int = _BINS) -> list[tuple[int, float, float]]:
    """For each bin of confidence that has clips: their number, their mean confidence and their accuracy."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    masks = (places == place for place in np.unique(places))
    return [(int(mask.sum()), float(confidence[mask].mean()), float(right[mask].mean())) for mask in masks]


def precision_interval(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Interval:
    """A 95 % interval for the mean average precision, from the spread of a Bayesian bootstrap over groups."""
    ranking, rng = _Ranking(truth, scores), np.random.default_rng(0)
    draws = [ranking.mean_precision(rng.exponential(size=groups.max() + 1)[groups]) for _ in range(_RESAMPLES)]
    value, margin = ranking.mean_precision(np.ones(len(truth))), _Z * float(np.std(draws))
    return max(0.0, value - margin), min(1.0, value + margin)


class _Ranking:
    """Each class's clips from the highest score down. Classes without a positive clip are left out."""

    def __init__(self, truth: np.ndarray, scores: np.ndarray) -> None:
        self._classes = []
        for column in np.flatnonzero(truth.any(0)):
            order = np.argsort(-scores[:, column], kind="stable")
            ranked, positives = -scores[order, column], np.flatnonzero(truth[order, column])
            ends = np.searchsorted(ranked, ranked[positives], "right") - 1  # tied clips share one threshold
            self._classes.append(
                (order[: ends[-1] + 1], positives, ends, np.searchsorted(positives, ends, "right") - 1)
            )

    def mean_precision(self, weights: np.ndarray) -> float:
        values = []
        for order, positives, ends, found in self._classes:
            ranked = weights[order]
            hits = ranked[positives]
            values.append((hits * hits.cumsum()[found] / ranked.cumsum()[ends]).sum() / hits.sum())
        return float(np.mean(values)) if values else 0.0


def _variance(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """The variance of a weighted mean when only the groups are independent."""
    count = len(set(groups))
    sums = np.bincount(groups, weights * (values - (weights * values).sum()))
    return float(np.square(sums).sum() * count / max(count - 1, 1))


def _share_interval(right: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Interval:
    """Wilson's interval, at the number of independent clips that would give the variance seen between groups."""
    share = min(1.0, float((weights * right).sum()))
    most, fewest = 1 / np.square(weights).sum(), 1 / np.square(np.bincount(groups, weights)).sum()
    variance = _variance(right, weights, groups)
    count = float(np.clip(share * (1 - share) / variance, fewest, most) if variance > 1e-12 else fewest)
    centre = share + _Z**2 / (2 * count)
    margin = _Z * (share * (1 - share) / count + _Z**2 / (4 * count**2)) ** 0.5
    scale = 1 + _Z**2 / count
    return max(0.0, min(share, (centre - margin) / scale)), min(1.0, max(share, (centre + margin) / scale))
