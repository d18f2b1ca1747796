"""`--summary`: how much time or how many events each class has: in all, by day and by hour, across files."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Protocol, TextIO, TypeVar

from hearabouts.inference.prediction import Prediction
from hearabouts.inference.search import SearchedSpan
from hearabouts.text import cell

_PERIODS = ("total", "day", "hour")

Counted = TypeVar("Counted", contravariant=True)


class Summary(Protocol[Counted]):
    def add(self, row: Counted) -> None: ...

    def write(self, out: TextIO) -> None: ...


class Tally:
    """Days and hours are the recorder's own. Time without a clock counts only in the total."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, str, str, str], float] = defaultdict(float)

    def add(self, row: Prediction) -> None:
        labels = row.labels or [row.label or ""]
        for label in labels if row.status == "ok" else [""]:
            for period, start, seconds in _periods(row.time, row.end_s - row.start_s):
                self._seconds[period, start, row.status, label] += seconds

    def rows(self) -> list[tuple[str, str, str, str, float]]:
        """(period, start, status, label, seconds). Unsure, background and silent time has no label."""
        rows = [(*key, seconds) for key, seconds in self._seconds.items()]
        return sorted(rows, key=lambda row: (_PERIODS.index(row[0]), row))

    def write(self, out: TextIO) -> None:
        writer = csv.writer(out)
        writer.writerow(["period", "start", "status", "label", "seconds"])
        for period, start, status, label, seconds in self.rows():
            writer.writerow([period, start, status, cell(label), f"{seconds:.3f}"])


class EventTally:
    """An event counts in the period in which it starts. Its seconds are divided among those that it lasts through."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels
        self._recorded_s: dict[tuple[str, str], float] = defaultdict(float)
        self._seconds: dict[tuple[str, str, str], float] = defaultdict(float)
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def add(self, row: SearchedSpan) -> None:
        for period, start, seconds in _periods(row.time, row.end_s - row.start_s):
            self._recorded_s[period, start] += seconds
        for event in row.events:
            first_starts: dict[str, str] = {}
            for period, start, seconds in _periods(event.time, event.end_s - event.start_s):
                self._seconds[period, start, event.label] += seconds
                first_starts.setdefault(period, start)
            self._counts.update((period, start, event.label) for period, start in first_starts.items())

    def write(self, out: TextIO) -> None:
        """Every class has a row for every recorded period, so that a count of 0 differs from no recording."""
        writer = csv.writer(out)
        writer.writerow(["period", "start", "label", "count", "seconds", "hours_recorded"])
        for period, start in sorted(self._recorded_s, key=lambda key: (_PERIODS.index(key[0]), key[1])):
            hours = f"{self._recorded_s[period, start] / 3600:.6f}"
            for label in self._labels:
                key = period, start, label
                writer.writerow(
                    [period, start, cell(label), self._counts[key], f"{self._seconds.get(key, 0):.3f}", hours]
                )


def _periods(time: datetime | None, seconds: float) -> Iterator[tuple[str, str, float]]:
    yield "total", "", seconds
    while time and seconds > 1e-6:
        hour = time.replace(minute=0, second=0, microsecond=0)
        inside = min(seconds, (hour + timedelta(hours=1) - time).total_seconds())
        yield "day", hour.date().isoformat(), inside
        yield "hour", hour.isoformat(timespec="minutes"), inside
        time, seconds = hour + timedelta(hours=1), seconds - inside
