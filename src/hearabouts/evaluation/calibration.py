"""Setting temperatures, weights and the `unsure` threshold on clips that the members did not learn from."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from hearabouts.inference.out_of_distribution import signals
from hearabouts.inference.scores import calibrated, ensemble_logits
from hearabouts.labelling import Labelling, balanced_weights
from hearabouts.model.card import Ensemble, Member

FEWEST_CLIPS = 10
_MOST_SCORES = 500_000  # a few numbers are fitted, so a sample of this many scores is plenty
_SIGNAL_WEIGHTS = np.array([1.0, 0.5, 0.5])  # the largest logit counts as much as the two similarities together

Calibrated = TypeVar("Calibrated", Member, Ensemble)


def calibrate(ensemble: Ensemble, logits: Sequence[np.ndarray], truth: np.ndarray, labelling: Labelling) -> Ensemble:
    """Fit each member's temperature, then the members' weights, then the ensemble's temperature, by log loss."""
    rows = _sampled_rows(truth)
    logits, loss = [values[rows] for values in logits], _Loss(truth[rows], labelling)
    members = [_with_temperature(m, values, loss) for m, values in zip(ensemble.members, logits, strict=True)]
    ensemble = replace(ensemble, members=members)
    ensemble = _with_temperature(ensemble, ensemble_logits(ensemble, logits, labelling), loss)
    if len(members) == 1:
        return ensemble
    for _ in range(2):
        for index in range(len(members)):
            ensemble = _with_best_weight(ensemble, index, logits, loss)
    return _with_temperature(ensemble, ensemble_logits(ensemble, logits, labelling), loss)


def calibrated_loss(logits: np.ndarray, truth: np.ndarray, labelling: Labelling) -> float:
    """The log loss that these logits would have at their best temperature."""
    rows = _sampled_rows(truth)
    loss = _Loss(truth[rows], labelling)
    slope, offset = _fit_scaling(logits[rows], loss)
    return loss(logits[rows] * slope + offset)


def with_unsure_threshold(
    ensemble: Ensemble,
    logits: Sequence[np.ndarray],
    similarities: Sequence[np.ndarray],
    truth: np.ndarray,
    labelling: Labelling,
    fraction: float,
) -> Ensemble:
    """Put the threshold where `fraction` of the held-out clips fall under it, every class counting the same."""
    values = signals(ensemble, logits, similarities, labelling)
    weights = _SIGNAL_WEIGHTS / (values.std(0) + 1e-6)
    sums = (values * weights).sum(1)
    threshold = np.quantile(sums, fraction, weights=balanced_weights(truth), method="inverted_cdf")
    # The lowest of n clips still has 1 / (n + 1) of new ones under it, which for few clips is more than `fraction`.
    shortfall = max(0.0, 1 - fraction * (len(sums) + 1))
    threshold -= shortfall * sums.std()
    return replace(ensemble, familiarity_weights=weights.tolist(), familiarity_threshold=float(threshold))


class _Loss:
    """The log loss of logits. Platt's soft targets stop a flawless run from claiming certainty."""

    def __init__(self, truth: np.ndarray, labelling: Labelling) -> None:
        self.labelling, self._weights = labelling, labelling.loss_weights(truth)
        smoothing = 1 / (len(truth) + 2)
        self._targets = truth * (1 - smoothing) + smoothing * truth.mean()

    def __call__(self, logits: np.ndarray) -> float:
        return float((self.labelling.cross_entropy(logits, self._targets) * self._weights).sum())


def _sampled_rows(truth: np.ndarray) -> slice:
    return slice(None, None, 1 + truth.size // _MOST_SCORES)


def _with_best_weight(ensemble: Ensemble, index: int, logits: Sequence[np.ndarray], loss: _Loss) -> Ensemble:
    def with_weight(log_weight: float) -> Ensemble:
        members = list(ensemble.members)
        members[index] = replace(members[index], weight=float(np.exp(log_weight)))
        return replace(ensemble, members=members)

    def penalised_loss(log_weight: float) -> float:
        combined = ensemble_logits(with_weight(log_weight), logits, loss.labelling)
        # The pull towards equal weights keeps a few clips from deciding.
        return loss(calibrated(combined, ensemble)) + 2 * log_weight**2 / len(combined)

    return with_weight(_minimise(penalised_loss, -3, 3))


def _with_temperature(owner: Calibrated, logits: np.ndarray, loss: _Loss) -> Calibrated:
    slope, offset = _fit_scaling(logits, loss)
    return replace(owner, temperature=1 / slope, offset=offset)


def _fit_scaling(logits: np.ndarray, loss: _Loss) -> tuple[float, float]:
    """The slope and offset for which `logits * slope + offset` has the least loss."""

    def best_slope(pivot: float, at_pivot: float) -> float:
        return float(np.exp(_minimise(lambda log_slope: loss((logits - pivot) * np.exp(log_slope) + at_pivot), -3, 3)))

    def best_offset(slope: float) -> float:
        return _minimise(lambda offset: loss(logits * slope + offset), -40, 40)

    if not loss.labelling.needs_offset:
        return best_slope(0, 0), 0.0
    slope, offset = 1.0, best_offset(1.0)
    for _ in range(3):
        # Changing the slope about the mean of the uncertain logits leaves the best offset nearly where it is.
        scores = loss.labelling.to_scores(logits * slope + offset)
        pivot = float(np.average(logits, weights=scores * (1 - scores) + 1e-12))
        slope = best_slope(pivot, pivot * slope + offset)
        offset = best_offset(slope)
    return slope, offset


def _minimise(function: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search for the minimum of a function that has one."""
    ratio = (5**0.5 - 1) / 2
    left, right = high - ratio * (high - low), low + ratio * (high - low)
    at_left, at_right = function(left), function(right)
    for _ in range(16):
        if at_left < at_right:
            high, right, at_right = right, left, at_left
            left = high - ratio * (high - low)
            at_left = function(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + ratio * (high - low)
            at_right = function(right)
    return (low + high) / 2
