"""Smoothing and merging a stream of stretches, in constant memory."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hearabouts.errors import UsageError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction


def refine(
    rows: Iterable[Prediction], smooth: int = 1, merge: bool = False, min_score: float | None = None
) -> Iterator[Prediction]:
    """Average each stretch's scores over `smooth` neighbours, then join neighbours with one label if asked."""
    check_smoothing(smooth)
    if smooth > 1:
        rows = _smoothed(rows, smooth // 2, min_score)
    return _merged(rows) if merge else iter(rows)


def natural_stretch(model: Model, seconds: float, most: int = 600) -> float:
    """A length of stretch for showing a recording: the model's longest window, or more to give at most `most`."""
    window = max(member.max_window_s for member in model.card.members)
    return window * max(1, math.ceil(seconds / most / window))


def check_smoothing(smooth: int) -> None:
    if not 0 < smooth < 1000 or smooth % 2 == 0:
        raise UsageError(f"Smoothing takes an odd number of stretches, from 1 to 999, not {smooth}.")


def _smoothed(rows: Iterable[Prediction], reach: int, min_score: float | None) -> Iterator[Prediction]:
    """Neither another file nor silence is a neighbour."""
    for (_, silent), run in itertools.groupby(rows, lambda row: (row.file, row.status == "silent")):
        if silent:
            yield from run
            continue
        near: deque[Prediction | None] = deque([None] * reach, maxlen=2 * reach + 1)
        for newest in itertools.chain(run, [None] * reach):
            near.append(newest)
            if len(near) == near.maxlen and (centre := near[reach]):
                mean = _Mean(centre)
                for other in near:
                    if other and other is not centre:
                        mean.add(other)
                yield centre.decided(mean.scores, mean.familiarity, min_score)


def _merged(rows: Iterable[Prediction]) -> Iterator[Prediction]:
    def kind(row: Prediction) -> object:
        return row.file, row.status, row.label, set(row.labels or ())

    for _, run in itertools.groupby(rows, kind):
        stretches = iter(run)
        first = last = next(stretches)
        mean = _Mean(first)
        for last in stretches:
            mean.add(last)
        joined = replace(first, end_s=last.end_s)
        if first.label is not None and last is not first:
            scores = mean.scores
            joined = replace(joined, scores=scores, score=scores[first.label], members=mean.members)
            joined = replace(joined, familiarity=mean.familiarity, level_dbfs=mean.level_dbfs)
        yield joined


class _Mean:
    """The mean of stretches, each weighted by its length. Levels are averaged as power."""

    def __init__(self, first: Prediction) -> None:
        self._first, self._seconds = first, 0.0
        self._scores = np.zeros((1 + len(first.members), len(first.scores)))
        self._familiarity = self._power = 0.0
        self.add(first)

    def add(self, row: Prediction) -> None:
        seconds = row.end_s - row.start_s
        self._seconds += seconds
        self._scores += seconds * np.array([list(scores.values()) for scores in (row.scores, *row.members.values())])
        self._familiarity += seconds * (row.familiarity or 0)
        self._power += seconds * 10 ** ((row.level_dbfs or 0) / 10)

    def _named(self, row: int) -> dict[str, float]:
        return dict(zip(self._first.scores, (self._scores[row] / self._seconds).tolist(), strict=True))

    @property
    def scores(self) -> dict[str, float]:
        return self._named(0)

    @property
    def members(self) -> dict[str, dict[str, float]]:
        return {name: self._named(row) for row, name in enumerate(self._first.members, 1)}

    @property
    def familiarity(self) -> float | None:
        return None if self._first.familiarity is None else self._familiarity / self._seconds

    @property
    def level_dbfs(self) -> float:
        return 10 * math.log10(self._power / self._seconds)
