"""Setting temperatures, weights and the `unsure` threshold on clips that the members did not learn from."""

from collections.abc import Callable, Sequence

import numpy as np

from hearabouts.evaluation.metrics import balanced_weights
from hearabouts.inference.familiarity import signals
from hearabouts.inference.scores import calibrated, team_logits, to_scores
from hearabouts.model.card import Member, Team

FEWEST_CLIPS = 10
_MOST_SCORES = 500_000
_SIGNAL_WEIGHTS = np.array([1.0, 0.5, 0.5])


def calibrate(team: Team, logits: Sequence[np.ndarray], truth: np.ndarray, multi_label: bool) -> None:
    """Fit each member's temperature, then the members' weights, then the team's temperature, by log loss."""
    rows = slice(None, None, 1 + truth.size // _MOST_SCORES)
    logits, loss = [values[rows] for values in logits], _Loss(truth[rows], multi_label)
    for member, values in zip(team.members, logits, strict=True):
        _fit_temperature(member, values, loss)
    _fit_temperature(team, team_logits(team, logits, multi_label), loss)

    def with_weight(member: Member, power: float) -> float:
        member.weight = float(np.exp(power))
        # The pull towards equal weights keeps a few clips from deciding.
        return loss(calibrated(team_logits(team, logits, multi_label), team)) + 2 * power**2 / len(logits[0])

    if len(team.members) > 1:
        for member in team.members * 2:
            member.weight = float(np.exp(_least(lambda power: with_weight(member, power), -3, 3)))  # noqa: B023
        _fit_temperature(team, team_logits(team, logits, multi_label), loss)


def calibrated_loss(logits: np.ndarray, truth: np.ndarray, multi_label: bool) -> float:
    """The log loss that these logits would have at their best temperature."""
    rows = slice(None, None, 1 + truth.size // _MOST_SCORES)
    loss, scale = _Loss(truth[rows], multi_label), Team([])
    _fit_temperature(scale, logits[rows], loss)
    return loss(calibrated(logits[rows], scale))


def set_unsure_threshold(
    team: Team,
    logits: Sequence[np.ndarray],
    nearness: Sequence[np.ndarray],
    truth: np.ndarray,
    multi_label: bool,
    share: float,
) -> None:
    """Put the threshold where `share` of the held-out clips fall under it, every class counting the same."""
    values = signals(team, logits, nearness, multi_label)
    weights = _SIGNAL_WEIGHTS / (values.std(0) + 1e-6)
    sums = (values * weights).sum(1)
    team.familiarity_weights = weights.tolist()
    threshold = np.quantile(sums, share, weights=balanced_weights(truth), method="inverted_cdf")
    # The lowest of n clips still has 1 / (n + 1) of new ones under it, which for few clips is more than `share`.
    shortfall = max(0.0, 1 - share * (len(sums) + 1))
    team.familiarity_threshold = float(threshold - shortfall * sums.std())


class _Loss:
    """Log loss with every class counting the same. Platt's soft targets stop a flawless run from claiming certainty."""

    def __init__(self, truth: np.ndarray, multi_label: bool) -> None:
        self.multi_label, self._weights = multi_label, balanced_weights(truth)
        doubt = 1 / (len(truth) + 2)
        self._targets = truth * (1 - doubt) + doubt * (truth.mean() if multi_label else 1 / truth.shape[1])

    def __call__(self, logits: np.ndarray) -> float:
        if self.multi_label:
            return float((np.logaddexp(0, logits) - self._targets * logits).sum(1).mean())
        shifted = logits - logits.max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - (self._targets * shifted).sum(1)
        return float((losses * self._weights).sum())


def _fit_temperature(owner: Member | Team, logits: np.ndarray, loss: _Loss) -> None:
    def fit_slope(pivot: float, level: float) -> float:
        return float(np.exp(_least(lambda power: loss((logits - pivot) * np.exp(power) + level), -3, 3)))

    def fit_offset(slope: float) -> float:
        return _least(lambda offset: loss(logits * slope + offset), -40, 40)

    slope, offset = (1.0, fit_offset(1.0)) if loss.multi_label else (fit_slope(0, 0), 0.0)
    for _ in range(3 * loss.multi_label):
        # Turning about the middle of the doubtful scores leaves the best offset nearly where it is.
        scores = to_scores(logits * slope + offset, True)
        pivot = float(np.average(logits, weights=scores * (1 - scores) + 1e-12))
        slope = fit_slope(pivot, pivot * slope + offset)
        offset = fit_offset(slope)
    owner.temperature, owner.offset = 1 / slope, offset


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search for the minimum of a function that has one."""
    ratio = (5**0.5 - 1) / 2
    inner, outer = high - ratio * (high - low), low + ratio * (high - low)
    at_inner, at_outer = function(inner), function(outer)
    for _ in range(16):
        if at_inner < at_outer:
            high, outer, at_outer = outer, inner, at_inner
            at_inner = function(inner := high - ratio * (high - low))
        else:
            low, inner, at_inner = inner, outer, at_outer
            at_outer = function(outer := low + ratio * (high - low))
    return (low + high) / 2
