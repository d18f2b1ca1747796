"""Precision and a threshold for each class, from a random sample of each band of scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hearabouts.review.bands import Band

_FEWEST_FOR_THRESHOLD = 3  # decisions in each band that has candidates left
_DRAWS = 4000
_JEFFREYS = 0.5  # the prior of a band's fraction of right candidates
_INTERVAL = (0.025, 0.975)


@dataclass(frozen=True)
class BandCounts:
    band: Band
    sampled: int = 0  # drawn at random, and decided
    sampled_right: int = 0
    implied: int = 0  # answered by a decision on another class's candidate, and so not part of the sample
    implied_right: int = 0
    unknown: int = 0  # open or skipped

    @property
    def total(self) -> int:
        return self.sampled + self.implied + self.unknown

    @property
    def expected_right(self) -> float:
        unknown_right = self.unknown * self.sampled_right / self.sampled if self.sampled else 0.0
        return self.sampled_right + self.implied_right + unknown_right


@dataclass(frozen=True)
class Precision:
    threshold: float
    value: float
    low: float  # the 95 % interval
    high: float


def precision_at(threshold: float, counts: Sequence[BandCounts]) -> Precision | None:
    """Each band counts by its number of candidates. None until each one from the threshold up has been sampled."""
    above = tuple(each for each in counts if each.band.low >= threshold and each.total)
    if not above or any(each.unknown and not each.sampled for each in above):
        return None
    value = sum(each.expected_right for each in above) / sum(each.total for each in above)
    low, high = _interval(above)
    return Precision(threshold, value, min(low, value), max(high, value))


def suggest_threshold(current: float, counts: Sequence[BandCounts]) -> Precision | None:
    """The band edge with the best estimated F1. None while a band has too few decisions, or none was right.

    Events that score under the lowest band are unknown, and lower every edge's recall alike.
    """
    all_right = sum(each.expected_right for each in counts)
    if not all_right or any(each.unknown and each.sampled < _FEWEST_FOR_THRESHOLD for each in counts):
        return None

    def f1_and_nearness(edge: float) -> tuple[float, float]:
        above = [each for each in counts if each.band.low >= edge]
        f1 = 2 * sum(each.expected_right for each in above) / (all_right + sum(each.total for each in above))
        return round(f1, 9), -abs(edge - current)

    return precision_at(max((each.band.low for each in counts), key=f1_and_nearness), counts)


@lru_cache(2048)
def _interval(counts: tuple[BandCounts, ...]) -> tuple[float, float]:
    """Only the unknown candidates are uncertain, so the interval closes as the last ones are decided."""
    rng = np.random.default_rng(0)
    right = np.zeros(_DRAWS)
    for each in counts:
        fractions = rng.beta(each.sampled_right + _JEFFREYS, each.sampled - each.sampled_right + _JEFFREYS, _DRAWS)
        right += each.sampled_right + each.implied_right + rng.binomial(each.unknown, fractions)
    low, high = np.quantile(right / sum(each.total for each in counts), _INTERVAL)
    return float(low), float(high)
