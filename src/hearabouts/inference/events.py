"""From the scores of overlapping windows to events."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from hearabouts.inference.recording import Recording
from hearabouts.labelling import MULTI_LABEL

_HYSTERESIS = 3.0  # an event lasts while its logit stays within this of its threshold's
_HIGHEST_HOLD = 0.0  # or over this, so that a strict threshold gives fewer events but not shorter ones
_MOST_CERTAIN = 1e-5  # scores are kept this far from 0 and 1, so that no one window outweighs its neighbours


@dataclass(frozen=True)
class Event:
    """One occurrence of a class. Times are seconds from the start of the recording."""

    file: str | None  # None for an array or a stream
    start_s: float
    end_s: float
    label: str
    score: float  # the peak of its windows' smoothed scores
    level_dbfs: float  # RMS of its best window
    time: datetime | None = None  # the clock time of `start_s`, where the recorder gave one

    def to_dict(self) -> dict[str, Any]:
        """The object that `detect --format jsonl` and the HTTP API give."""
        plain = {key: getattr(self, key) for key in ("file", "start_s", "end_s", "label", "score")}
        plain["level_dbfs"] = round(self.level_dbfs, 2)
        return plain | {"time": self.time.isoformat()} if self.time else plain


class ScoredWindow(NamedTuple):
    recording: Recording
    start_s: float
    end_s: float
    scores: np.ndarray  # for each of the model's classes, each on its own; all 0 for digital silence
    level_dbfs: float


@dataclass
class _Run:
    """Consecutive windows that hold one class."""

    first: ScoredWindow
    last: ScoredWindow
    best: ScoredWindow
    best_logit: float


class EventTracker:
    """Takes one recording's windows in order, and gives each event as soon as it is known to have ended.

    A window's logits are averaged with those of its two neighbours. A sound lies in several windows, so this costs it
    little, while a chance peak in one window is flattened.
    `thresholds` names the classes to look for, and `labels` gives the order of the windows' scores.
    """

    def __init__(self, labels: list[str], thresholds: Mapping[str, float], hop_s: float) -> None:
        self._labels, self._hop_s = labels, hop_s
        self._thresholds = np.array([thresholds.get(label, np.inf) for label in labels])
        hold_logits = np.minimum(_logits(self._thresholds) - _HYSTERESIS, _HIGHEST_HOLD)
        self._hold_logits = np.where(np.isinf(self._thresholds), np.inf, hold_logits)
        self._recent: deque[tuple[ScoredWindow, np.ndarray]] = deque(maxlen=3)
        self._runs: dict[int, _Run] = {}

    def push(self, window: ScoredWindow) -> list[Event]:
        self._recent.append((window, _logits(window.scores)))
        return self._follow(self._recent[-2][0]) if len(self._recent) > 1 else []

    def finish(self, last: ScoredWindow) -> list[Event]:
        """The events that were still open at the recording's `last` window."""
        if len(self._recent) == 3:
            self._recent.popleft()
        return [*self._follow(last), *self._close(list(self._runs), last)]

    def _follow(self, window: ScoredWindow) -> list[Event]:
        """Go on with the window in the middle of the recent ones."""
        logits = sum((own for _, own in self._recent), np.zeros(())) / len(self._recent)
        for column in np.flatnonzero(logits > self._hold_logits).tolist():
            run = self._runs.setdefault(column, _Run(window, window, window, logits[column]))
            run.last = window
            run.best_logit = max(run.best_logit, logits[column])
            if window.scores[column] > run.best.scores[column]:
                run.best = window
        return self._close([column for column, run in self._runs.items() if run.last is not window], None)

    def _close(self, columns: list[int], last: ScoredWindow | None) -> list[Event]:
        events = []
        for column in columns:
            run = self._runs.pop(column)
            score = float(MULTI_LABEL.to_scores(np.array(run.best_logit)))
            if score < self._thresholds[column] or not run.best.scores[column]:  # silence is no event
                continue
            start_s, end_s = self._boundaries(run, reaches_end=run.last is last)
            recording = run.best.recording
            time = recording.stamp.at(start_s) if recording.stamp else None
            events.append(Event(recording.name, start_s, end_s, self._labels[column], score, run.best.level_dbfs, time))
        return events

    def _boundaries(self, run: _Run, reaches_end: bool) -> tuple[float, float]:
        """A sound enters at the end of its first window, and leaves at the start of its last.

        If those two windows overlap, the sound lies in what they share. No window tells where a sound began that is
        there at the recording's start, or how long one lasts that is there at its end.
        """
        first, last = run.first, run.last
        start_s = min(first.end_s - self._hop_s, last.start_s) if first.start_s else 0.0
        end_s = last.end_s if reaches_end else max(last.start_s + self._hop_s, first.end_s)
        return round(max(start_s, first.start_s), 6), round(min(end_s, last.end_s), 6)


def _logits(scores: np.ndarray) -> np.ndarray:
    return MULTI_LABEL.to_logits(scores.clip(_MOST_CERTAIN, 1 - _MOST_CERTAIN))


def find_events(
    windows: Iterable[ScoredWindow], labels: list[str], thresholds: Mapping[str, float], hop_s: float
) -> Iterator[Event]:
    """The events of any number of recordings. Those of one recording come in the order in which they end."""
    for _, own in itertools.groupby(windows, lambda window: id(window.recording)):
        tracker = EventTracker(labels, thresholds, hop_s)
        for window in own:
            yield from tracker.push(window)
        yield from tracker.finish(window)
