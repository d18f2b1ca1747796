"""Aligned columns, for people."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, clock_time, number, verdict
from hearabouts.text import cell, one_line

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction

_WIDEST_LABEL = 40


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    width = min(_WIDEST_LABEL, max(map(len, model.labels)) + len("(unsure: )"))

    def write_line(label: str, score: str, start: str, end: str, level: str, source: str) -> None:
        out.write(one_line(f"{label:{width}}  {score:>5}  {start:>9}  {end:>9}  {level:>6}  {source}") + "\n")

    write_line("label", "score", "start s", "end s", "dBFS", "file")
    for row in rows:
        source = row.file or ""
        if row.time:
            source += f"  {clock_time(row)}"
        start, end = f"{row.start_s:.2f}", f"{row.end_s:.2f}"
        write_line(cell(verdict(row)), number(row.score, 2), start, end, number(row.level_dbfs, 1), source)


FORMAT = Format("table", _write)
