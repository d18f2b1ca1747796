"""Smoothing and merging a stream of segments, in constant memory."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hearabouts.errors import UsageError
from hearabouts.inference.model import Model, check_settings
from hearabouts.inference.prediction import Prediction


@dataclass(frozen=True)
class TimelineSettings:
    """How recordings become rows. Without `every_s`, a recording is one segment."""

    every_s: float | None = None
    min_score: float | None = None
    smooth: int = 1
    merge: bool = False

    def check(self) -> None:
        check_settings(self.every_s, self.min_score)
        check_smoothing(self.smooth)
        if (self.smooth > 1 or self.merge) and not self.every_s:
            raise UsageError("--smooth and --merge work on a timeline, so they need --every SECONDS.")


def refine(
    rows: Iterable[Prediction], smooth: int = 1, merge: bool = False, min_score: float | None = None
) -> Iterator[Prediction]:
    """Average each segment's scores over `smooth` neighbours, then join neighbours with one label if asked."""
    check_smoothing(smooth)
    if smooth > 1:
        rows = _smoothed(rows, smooth // 2, min_score)
    return _merged(rows) if merge else iter(rows)


def natural_segment(model: Model, seconds: float, most: int = 600) -> float:
    """A segment length for showing a recording: the model's longest window, or more to give at most `most` rows."""
    window_s = max(member.max_window_s for member in model.card.members)
    return window_s * max(1, math.ceil(seconds / most / window_s))


def check_smoothing(smooth: int) -> None:
    if not 0 < smooth < 1000 or smooth % 2 == 0:
        raise UsageError(f"Smoothing takes an odd number of segments, from 1 to 999, not {smooth}.")


def _smoothed(rows: Iterable[Prediction], reach: int, min_score: float | None) -> Iterator[Prediction]:
    """Neither another file nor silence is a neighbour."""
    for (_, is_silent), run in itertools.groupby(rows, lambda row: (row.file, row.status == "silent")):
        if is_silent:
            yield from run
            continue
        padding = [None] * reach
        near: deque[tuple[Prediction, np.ndarray] | None] = deque(padding, maxlen=2 * reach + 1)
        for newest in itertools.chain(((row, _weighted(row)) for row in run), padding):
            near.append(newest)
            if len(near) == near.maxlen and (centre := near[reach]):
                mean = _Mean(centre[0], np.add.reduce([each[1] for each in near if each]))
                yield centre[0].decided(mean.scores, mean.familiarity, min_score)


def _merged(rows: Iterable[Prediction]) -> Iterator[Prediction]:
    def answer(row: Prediction) -> object:
        return row.file, row.status, row.label, set(row.labels or ())

    for _, run in itertools.groupby(rows, answer):
        segments = iter(run)
        first = last = next(segments)
        total = _weighted(first)
        for last in segments:
            total += _weighted(last)
        if not first.scores or last is first:
            yield replace(first, end_s=last.end_s)
            continue
        mean = _Mean(first, total)
        yield replace(
            first,
            end_s=last.end_s,
            score=None if first.label is None else mean.scores[first.label],
            scores=mean.scores,
            members=mean.members,
            familiarity=mean.familiarity,
            level_dbfs=mean.level_dbfs,
        )


def _weighted(row: Prediction) -> np.ndarray:
    """A segment's length, then its familiarity, power, scores and members' scores, each times that length."""
    power = 10 ** ((row.level_dbfs or 0) / 10)
    values = [1.0, row.familiarity or 0, power, *row.scores.values()]
    for scores in row.members.values():
        values += scores.values()
    return (row.end_s - row.start_s) * np.array(values, float)


class _Mean:
    """The mean of segments like `row`, from the sum of their `_weighted` values."""

    def __init__(self, row: Prediction, total: np.ndarray) -> None:
        familiarity, self._power = (total[1:3] / total[0]).tolist()
        self.familiarity = None if row.familiarity is None else familiarity
        table = (total[3:] / total[0]).reshape(1 + len(row.members), -1)
        self.scores, *members = (dict(zip(row.scores, scores, strict=True)) for scores in table.tolist())
        self.members = dict(zip(row.members, members, strict=True))

    @property
    def level_dbfs(self) -> float:
        return 10 * math.log10(self._power)
