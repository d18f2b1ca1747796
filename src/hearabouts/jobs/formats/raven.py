"""A Raven selection table."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, clock_time, number, seconds, tab_field, verdict

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction

_HEADINGS = [
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin Path", "File Offset (s)", "Annotation", "Confidence", "Status", "Level (dBFS)", "Clock Time"),
]


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    """Begin Time counts through the whole sequence of files. Begin Path and File Offset name the place in one."""
    out.write("\t".join(_HEADINGS) + "\n")
    band = ["0", str(model.sample_rate // 2)]
    file, file_start_s, end_s = None, 0.0, 0.0
    for selection, row in enumerate(rows, 1):
        if row.file != file:
            file, file_start_s = row.file, end_s
        end_s = file_start_s + row.end_s
        place = [str(selection), "Spectrogram 1", "1", seconds(file_start_s + row.start_s), seconds(end_s), *band]
        source = [tab_field(row.file or ""), seconds(row.start_s)]
        answer = [tab_field(verdict(row)), number(row.score, 4), row.status, number(row.level_dbfs, 2)]
        out.write("\t".join([*place, *source, *answer, clock_time(row)]) + "\n")


FORMAT = Format("raven", _write, suffixes=(".selections.txt",))
