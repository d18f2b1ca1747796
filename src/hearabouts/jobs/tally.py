"""How much time each class takes up: in all, by day and by hour, across files."""

import csv
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TextIO

from hearabouts.inference.prediction import Prediction
from hearabouts.text import cell

_PERIODS = ("total", "day", "hour")


class Tally:
    """Days and hours are the recorder's own. Time without a clock counts only in the total."""

    def __init__(self) -> None:
        self._seconds: Counter[tuple[str, str, str, str]] = Counter()

    def add(self, row: Prediction) -> None:
        for label in (row.labels or [row.label or ""]) if row.status == "ok" else [""]:
            for period, start, seconds in _periods(row.time, row.end_s - row.start_s):
                self._seconds[period, start, row.status, label] += seconds  # type: ignore[assignment]

    def rows(self) -> list[tuple[str, str, str, str, float]]:
        """(period, start, status, label, seconds). Unsure and silent time has no label."""
        return sorted(((*key, value) for key, value in self._seconds.items()), key=lambda r: (_PERIODS.index(r[0]), r))

    def write(self, out: TextIO) -> None:
        writer = csv.writer(out)
        writer.writerow(["period", "start", "status", "label", "seconds"])
        writer.writerows([*row[:3], cell(row[3]), f"{row[4]:.3f}"] for row in self.rows())


def _periods(time: datetime | None, seconds: float) -> Iterator[tuple[str, str, float]]:
    yield "total", "", seconds
    while time and seconds > 1e-6:
        hour = time.replace(minute=0, second=0, microsecond=0)
        inside = min(seconds, (hour + timedelta(hours=1) - time).total_seconds())
        yield "day", hour.date().isoformat(), inside
        yield "hour", hour.isoformat(timespec="minutes"), inside
        time, seconds = hour + timedelta(hours=1), seconds - inside
