"""How much time each class takes up: in all, by day and by hour, across files."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TextIO

from hearabouts.inference.prediction import Prediction
from hearabouts.text import cell

_PERIODS = ("total", "day", "hour")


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
        """(period, start, status, label, seconds). Unsure and silent time has no label."""
        rows = [(*key, seconds) for key, seconds in self._seconds.items()]
        return sorted(rows, key=lambda row: (_PERIODS.index(row[0]), row))

    def write(self, out: TextIO) -> None:
        writer = csv.writer(out)
        writer.writerow(["period", "start", "status", "label", "seconds"])
        for period, start, status, label, seconds in self.rows():
            writer.writerow([period, start, status, cell(label), f"{seconds:.3f}"])


def _periods(time: datetime | None, seconds: float) -> Iterator[tuple[str, str, float]]:
    yield "total", "", seconds
    while time and seconds > 1e-6:
        hour = time.replace(minute=0, second=0, microsecond=0)
        inside = min(seconds, (hour + timedelta(hours=1) - time).total_seconds())
        yield "day", hour.date().isoformat(), inside
        yield "hour", hour.isoformat(timespec="minutes"), inside
        time, seconds = hour + timedelta(hours=1), seconds - inside
