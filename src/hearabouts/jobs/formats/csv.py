"""CSV, with a column for each class's score."""

import csv
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import CsvLines, Format, clock_time, number, seconds
from hearabouts.text import cell

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction

_HEADINGS = ["file", "start_s", "end_s", "time", "status", "label", "score", "heard", "level_dbfs"]


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    labels = model.labels
    csv.writer(out).writerow([*_HEADINGS, *(f"score_{label}" for label in labels)])
    lines = CsvLines(len(labels), "%.6f")
    for row in rows:
        place = [cell(row.file or ""), seconds(row.start_s), seconds(row.end_s), clock_time(row)]
        answer = [row.status, cell(row.label or ""), number(row.score, 6), cell(";".join(row.labels or ()))]
        scores = tuple(map(row.scores.__getitem__, labels)) if row.scores else ()
        out.write(lines.line([*place, *answer, number(row.level_dbfs, 2)], scores))


FORMAT = Format("csv", _write, suffixes=(".csv",))
