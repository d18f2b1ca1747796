"""95 % intervals for clips that come in groups. Only the groups are taken as independent of each other.

`groups` has a number for each clip, and `weights` sum to 1. docs/evaluating.md gives the simulated coverage.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hearabouts.model.results import Interval

_LEVEL = 0.95
_Z = 1.959964  # the normal distribution's quantile for that level
_RESAMPLES = 200


def fraction_interval(is_right: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Interval:
    """For a weighted accuracy. With independent clips this is Wilson's interval."""
    fraction = min(1.0, float((weights * is_right).sum()))
    variance = _variance_of_mean(is_right, weights, groups)
    return _korn_graubard(fraction, variance, _effective_groups(weights, groups), _effective_count(weights))


def loss_interval(losses: np.ndarray, groups: np.ndarray) -> Interval | None:
    """Student's interval for a mean loss. One group gives none, as a loss has no upper bound to fall back on."""
    if len(np.unique(groups)) < 2:
        return None
    weights, mean = np.full(len(losses), 1 / len(losses)), float(losses.mean())
    margin = _t_for(_effective_groups(weights, groups)) * math.sqrt(_variance_of_mean(losses, weights, groups))
    return max(0.0, mean - margin), mean + margin


def precision_interval(
    mean_precision: Callable[[np.ndarray], float], truth: np.ndarray, groups: np.ndarray
) -> Interval:
    """For the mean average precision, given as a function of the clips' weights.

    Its variance comes from a Bayesian bootstrap over the groups.
    """
    if not truth.any():
        return 0.0, 1.0
    rng = np.random.default_rng(0)
    draws = [mean_precision(rng.exponential(size=groups.max() + 1)[groups]) for _ in range(_RESAMPLES)]
    weights = np.einsum("nc,c->n", truth, 1 / np.maximum(truth.sum(0), 1))  # a class is judged by its positive clips
    count = _effective_groups(weights / weights.sum(), groups)
    # With n groups, the bootstrap's variance of a mean is too small by the factor (n - 1) / (n + 1).
    variance = float(np.var(draws)) * (count + 1) / _degrees_of_freedom(count)
    return _korn_graubard(min(1.0, mean_precision(np.ones(len(truth)))), variance, count, float(truth.sum()))


def ratio_interval(parts: np.ndarray, wholes: np.ndarray) -> Interval | None:
    """For the fraction of some outcomes that are right, from each group's counts of both. None without outcomes."""
    count = int(wholes.sum())
    if not count:
        return None
    fraction = float(parts.sum() / count)
    inflation = _inflation(parts, wholes, count * fraction * (1 - fraction))
    return _wilson(fraction, max(_effective_count(wholes / count), count / inflation))


def rate_interval(counts: np.ndarray, hours: np.ndarray) -> Interval:
    """For a count per hour, from each group's count and hours: Poisson's score interval, widened for clustering."""
    inflation = _inflation(counts, hours, float(counts.sum()))
    count = counts.sum() / inflation
    centre, margin = count + _Z**2 / 2, _Z * math.sqrt(count + _Z**2 / 4)
    low = centre - margin if count else 0.0
    return float(low * inflation / hours.sum()), float((centre + margin) * inflation / hours.sum())


def _inflation(counts: np.ndarray, sizes: np.ndarray, independent_variance: float) -> float:
    """How many times the variance of a sum of counts exceeds that of independent outcomes, and at least 1.

    As in `_korn_graubard`, it is raised further because it is estimated from few groups.
    """
    counts, sizes = counts[sizes > 0], sizes[sizes > 0]
    weights = sizes / sizes.sum()
    variance = _variance_of_mean(counts / sizes, weights, np.arange(len(sizes))) * float(sizes.sum()) ** 2
    design_effect = max(1.0, variance / independent_variance) if independent_variance else 1.0
    return design_effect * (_t_for(_effective_count(weights)) / _Z) ** 2


@lru_cache(maxsize=1024)
def t_quantile(degrees_of_freedom: float) -> float:
    """The 97.5 % quantile of Student's t, which numpy lacks.

    With t = sqrt(df) tan(angle), the density of the angle is proportional to cos(angle) ** (df - 1).
    """
    root = math.sqrt(degrees_of_freedom)
    edges = np.linspace(0, min(math.pi / 2, 8 / root), 2001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1))
    return root * math.tan(np.interp(_LEVEL * mass[-1], mass, edges[1:]))


def _korn_graubard(fraction: float, variance: float, groups: float, clips: float) -> Interval:
    """Wilson's interval at the effective sample size of Korn and Graubard (Survey Methodology 24, 1998).

    That is the number of independent clips which would give this variance, reduced because the variance is itself
    estimated from few groups. It is never under the number of groups: at worst, a group is all right or all wrong.
    """
    size = groups
    if variance > 1e-12:
        independent_clips = min(clips, fraction * (1 - fraction) / variance)
        size = max(groups, independent_clips * (_Z / _t_for(groups)) ** 2)
    return _wilson(fraction, size)


def _wilson(fraction: float, size: float) -> Interval:
    centre = fraction + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(fraction * (1 - fraction) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return max(0.0, min(fraction, (centre - margin) / scale)), min(1.0, max(fraction, (centre + margin) / scale))


def _variance_of_mean(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """The cluster-robust variance, with Bell and McCaffrey's correction for each group's pull on the mean."""
    residuals = np.bincount(groups, weights * (values - (weights * values).sum()))
    weight_of_others = np.maximum(1 - np.bincount(groups, weights), 1e-9)
    return float((np.square(residuals) / weight_of_others).sum())


def _effective_count(weights: np.ndarray) -> float:
    """Kish's count: how many equal weights would be as informative as these."""
    return float(1 / np.square(weights).sum())


def _effective_groups(weights: np.ndarray, groups: np.ndarray) -> float:
    return _effective_count(np.bincount(groups, weights))


def _degrees_of_freedom(groups: float) -> float:
    return max(1.0, groups - 1)


def _t_for(groups: float) -> float:
    return t_quantile(round(_degrees_of_freedom(groups), 2))
