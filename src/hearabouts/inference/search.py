"""Events together with the time that was searched for them, which tells "none there" from "not recorded"."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from hearabouts.inference.events import Event, EventTracker, ScoredWindow
from hearabouts.inference.prediction import Prediction

_SPAN_S = 60


@dataclass(frozen=True)
class SearchedSpan:
    """About a minute of a recording. A recording's spans follow each other, and cover it."""

    file: str | None
    start_s: float
    end_s: float
    events: list[Event]  # those whose end became known here; they may have started in an earlier span
    time: datetime | None = None  # the clock time of `start_s`, if the recorder's clock holds for all of the span

    def as_predictions(self) -> list[Prediction]:
        """Each event as a segment with one label."""
        return [
            Prediction(e.file, e.start_s, e.end_s, "ok", e.label, e.score, level_dbfs=e.level_dbfs, time=e.time)
            for e in self.events
        ]


def search_spans(
    windows: Iterable[ScoredWindow], labels: list[str], thresholds: Mapping[str, float], hop_s: float
) -> Iterator[SearchedSpan]:
    """A file's spans do not depend on its events, so a resumed job can count them. A stream's end at each event."""
    for _, own in itertools.groupby(windows, lambda window: id(window.recording)):
        tracker = EventTracker(labels, thresholds, hop_s)
        start_s, events = 0.0, []
        for window in own:
            events += tracker.push(window)
            if window.end_s - start_s >= _SPAN_S or (events and window.recording.is_live):
                yield _span(start_s, window, events)
                start_s, events = window.end_s, []
        yield _span(start_s, window, events + tracker.finish(window))


def _span(start_s: float, last: ScoredWindow, events: list[Event]) -> SearchedSpan:
    stamp = last.recording.stamp
    time = stamp.at(start_s) if stamp and stamp.continuous else None
    return SearchedSpan(last.recording.name, start_s, last.end_s, events, time)
