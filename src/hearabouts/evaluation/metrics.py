"""Metrics from (clips, classes) truth and scores."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hearabouts.evaluation.intervals import fraction_interval, loss_interval, precision_interval
from hearabouts.labelling import Labelling, balanced_weights
from hearabouts.model.results import Metrics

_CONFIDENCE_BINS = 15


def compute_metrics(
    truth: np.ndarray, scores: np.ndarray, labelling: Labelling, groups: np.ndarray | None = None
) -> Metrics:
    """With `groups`, a number for each clip, the accuracies and the log loss get 95 % intervals."""
    losses = labelling.log_loss(truth, scores)
    metrics = Metrics(
        clips=len(truth),
        log_loss=float(losses.mean()),
        log_loss_interval=None if groups is None else loss_interval(losses, groups),
    )
    if labelling.main_metric == "accuracy":
        return _with_accuracy(metrics, truth, scores, groups)
    return replace(metrics, mean_average_precision=_Ranking(truth, scores).mean_precision(np.ones(len(truth))))


def with_precision_interval(metrics: Metrics, truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Metrics:
    """Give a mean average precision its interval. This is a step of its own because the bootstrap is slow."""
    if metrics.mean_average_precision is None:
        return metrics
    interval = precision_interval(_Ranking(truth, scores).mean_precision, truth, groups)
    return replace(metrics, mean_average_precision_interval=interval)


def class_metrics(
    truth: np.ndarray, scores: np.ndarray, labelling: Labelling, groups: np.ndarray, column: int
) -> Metrics:
    """One class's accuracy on its own clips, or its average precision over all clips."""
    own = truth[:, column]
    if labelling.main_metric == "accuracy":
        return compute_metrics(truth[own], scores[own], labelling, groups[own])
    return replace(compute_metrics(truth[:, [column]], scores[:, [column]], labelling), clips=int(own.sum()))


def top_is_right(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each clip, whether its highest score is that of a true label."""
    return truth[np.arange(len(truth)), scores.argmax(1)]


class ConfidenceBin(NamedTuple):
    clips: int
    confidence: float
    accuracy: float


def reliability(confidence: np.ndarray, is_right: np.ndarray, bins: int = _CONFIDENCE_BINS) -> list[ConfidenceBin]:
    """The bins of a reliability diagram, without the empty ones."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    masks = (places == place for place in np.unique(places))
    return [ConfidenceBin(int(m.sum()), float(confidence[m].mean()), float(is_right[m].mean())) for m in masks]


def _with_accuracy(metrics: Metrics, truth: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> Metrics:
    is_right = top_is_right(truth, scores).astype(float)
    balanced = balanced_weights(truth)
    bins = reliability(scores.max(1), is_right)
    metrics = replace(
        metrics,
        accuracy=float(is_right.mean()),
        macro_accuracy=round(float((is_right * balanced).sum()), 12),
        calibration_error=sum(each.clips * abs(each.confidence - each.accuracy) for each in bins) / len(truth),
    )
    if groups is None:
        return metrics
    return replace(
        metrics,
        accuracy_interval=fraction_interval(is_right, np.full(len(truth), 1 / len(truth)), groups),
        macro_accuracy_interval=fraction_interval(is_right, balanced, groups),
    )


class _Ranking:
    """Each class's clips from the highest score down. Classes without a positive clip are left out.

    It sorts once, so that a bootstrap can weigh the clips anew at little cost.
    """

    def __init__(self, truth: np.ndarray, scores: np.ndarray) -> None:
        self._classes = []
        for column in np.flatnonzero(truth.any(0)):
            order = np.argsort(-scores[:, column], kind="stable")
            ranked, positives = -scores[order, column], np.flatnonzero(truth[order, column])
            # Tied clips share one threshold, so precision is read at the last of them.
            last_tied = np.searchsorted(ranked, ranked[positives], "right") - 1
            last_tied_positive = np.searchsorted(positives, last_tied, "right") - 1
            self._classes.append((order[: last_tied[-1] + 1], positives, last_tied, last_tied_positive))

    def mean_precision(self, weights: np.ndarray) -> float:
        averages = []
        for order, positives, last_tied, last_tied_positive in self._classes:
            ranked = weights[order]
            hits = ranked[positives]
            precisions = hits.cumsum()[last_tied_positive] / ranked.cumsum()[last_tied]
            averages.append((hits * precisions).sum() / hits.sum())
        return float(np.mean(averages)) if averages else 0.0
