"""Event metrics, and their intervals, from the outcomes in some recordings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hearabouts.data import spans
from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.data.spans import Span
from hearabouts.evaluation.intervals import rate_interval, ratio_interval
from hearabouts.evaluation.outcomes import Outcome
from hearabouts.model.results import EventMetrics, EventUnit, Interval

_FEWEST_UNITS = 5  # with fewer, Student's t makes an interval too wide to be of use
_BLOCKS = 10


@dataclass(frozen=True)
class JudgedRecording:
    recording: AnnotatedRecording
    fingerprint: str
    counted: Sequence[Span]  # the audio that the outcomes are from
    outcomes: Sequence[Outcome]

    @property
    def seconds(self) -> float:
        return spans.seconds(self.counted)


class Tally(NamedTuple):
    """Counts in the units that are taken as independent of each other."""

    unit: EventUnit
    hours: np.ndarray  # (units,)
    counts: np.ndarray  # (units, classes, verdicts)


def tally(judged: Sequence[JudgedRecording], labels: Sequence[str]) -> Tally:
    """By group if there are enough groups, else by recording if there are enough of those, else by block of time."""
    groups = [each.recording.group or each.recording.day or each.fingerprint for each in judged]
    fingerprints = [each.fingerprint for each in judged]
    unit: EventUnit
    if len(set(groups)) >= _FEWEST_UNITS and len(set(groups)) < len(set(fingerprints)):
        unit, names, block_s = "group", groups, math.inf
    elif len(set(fingerprints)) >= _FEWEST_UNITS:
        unit, names, block_s = "recording", fingerprints, math.inf
    else:
        unit, names, block_s = "block", fingerprints, sum(each.seconds for each in judged) / _BLOCKS
    columns = {label: column for column, label in enumerate(labels)}
    hours: dict[tuple[str, int], float] = defaultdict(float)
    counts: dict[tuple[str, int], np.ndarray] = defaultdict(lambda: np.zeros((len(labels), 3), int))
    for name, each in zip(names, judged, strict=True):
        blocks = max(1, round(each.seconds / block_s))
        for block in range(blocks):
            hours[name, block] += each.seconds / blocks / 3600
        for outcome, fraction in zip(each.outcomes, _fractions_before(each), strict=True):
            counts[name, min(int(fraction * blocks), blocks - 1)][columns[outcome.label], outcome.verdict] += 1
    return Tally(unit, np.array(list(hours.values())), np.stack([counts[key] for key in hours]))


def _fractions_before(judged: JudgedRecording) -> np.ndarray:
    """For each outcome, how much of the recording's counted audio lies before it."""
    edges = np.array(judged.counted)
    lengths_s = edges[:, 1] - edges[:, 0]
    so_far_s = np.stack([lengths_s.cumsum() - lengths_s, lengths_s.cumsum()], axis=1)
    starts_s = [outcome.span[0] for outcome in judged.outcomes]
    return np.interp(starts_s, edges.ravel(), so_far_s.ravel()) / lengths_s.sum()


def event_metrics(counts: np.ndarray, hours: np.ndarray) -> EventMetrics:
    """From the (units, verdicts) counts and the hours of independent units."""
    found, missed, false = counts.T
    return EventMetrics(
        precision=_ratio(found, found + false),
        recall=_ratio(found, found + missed),
        f1=_ratio(2 * found, 2 * found + missed + false),
        false_per_hour=float(false.sum() / hours.sum()),
        found=int(found.sum()),
        missed=int(missed.sum()),
        false=int(false.sum()),
        precision_interval=ratio_interval(found, found + false),
        recall_interval=ratio_interval(found, found + missed),
        f1_interval=_as_f1(ratio_interval(found, found + missed + false)),
        false_per_hour_interval=rate_interval(false, hours),
    )


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> float | None:
    return float(parts.sum() / wholes.sum()) if wholes.any() else None


def _as_f1(jaccard: Interval | None) -> Interval | None:
    """F1 is no plain fraction of the outcomes, but it rises with one that is: found / (found + missed + false)."""
    if jaccard is None:
        return None
    low, high = jaccard
    return 2 * low / (1 + low), 2 * high / (1 + high)
