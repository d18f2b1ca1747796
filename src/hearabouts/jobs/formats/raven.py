"""A Raven selection table."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, clock_time, number, seconds, tab_field, verdict

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan

_HEADINGS = [
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin Path", "File Offset (s)", "Annotation", "Confidence", "Status", "Level (dBFS)", "Clock Time"),
]


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    _write_selections(((row, [row]) for row in rows), model, out)


def _write_events(spans: Iterable["SearchedSpan"], model: "Model", out: TextIO) -> None:
    _write_selections(((span, span.as_predictions()) for span in spans), model, out)


def _write_selections(
    parts: Iterable[tuple["Prediction | SearchedSpan", list["Prediction"]]], model: "Model", out: TextIO
) -> None:
    """Takes the consecutive parts of the recordings, each with its selections.

    Begin Time counts through the whole sequence of files. Begin Path and File Offset name the place in one.
    """
    out.write("\t".join(_HEADINGS) + "\n")
    band = ["0", str(model.sample_rate // 2)]
    numbers = itertools.count(1)
    file, file_start_s, end_s = None, 0.0, 0.0
    for part, rows in parts:
        if part.file != file:
            file, file_start_s = part.file, end_s
        end_s = file_start_s + part.end_s
        for row in rows:
            times = [seconds(file_start_s + row.start_s), seconds(file_start_s + row.end_s)]
            place = [str(next(numbers)), "Spectrogram 1", "1", *times, *band]
            source = [tab_field(row.file or ""), seconds(row.start_s)]
            answer = [tab_field(verdict(row)), number(row.score, 4), row.status, number(row.level_dbfs, 2)]
            out.write("\t".join([*place, *source, *answer, clock_time(row)]) + "\n")


FORMAT = Format("raven", _write, _write_events, suffixes=(".selections.txt",))
