"""CSV. Predictions have a column for each class's score."""

import csv
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import CsvLines, Format, clock_time, events_in, number, seconds
from hearabouts.text import cell

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan

_HEADINGS = ["file", "start_s", "end_s", "time", "status", "label", "score", "heard", "level_dbfs"]
_EVENT_HEADINGS = ["file", "start_s", "end_s", "time", "label", "score", "level_dbfs"]


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    labels = model.labels
    csv.writer(out).writerow([*_HEADINGS, *(f"score_{label}" for label in labels)])
    lines = CsvLines(len(labels), "%.6f")
    for row in rows:
        answer = [row.status, cell(row.label or ""), number(row.score, 6), cell(";".join(row.labels or ()))]
        scores = tuple(map(row.scores.__getitem__, labels)) if row.scores else ()
        out.write(lines.line([*_place(row), *answer, number(row.level_dbfs, 2)], scores))


def _write_events(spans: Iterable["SearchedSpan"], model: "Model", out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(_EVENT_HEADINGS)
    for row in events_in(spans):
        writer.writerow([*_place(row), cell(row.label or ""), number(row.score, 6), number(row.level_dbfs, 2)])


def _place(row: "Prediction") -> list[str]:
    return [cell(row.file or ""), seconds(row.start_s), seconds(row.end_s), clock_time(row)]


FORMAT = Format("csv", _write, _write_events, suffixes=(".csv",))
