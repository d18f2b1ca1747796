"""Aligned columns, for people."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, clock_time, events_in, number, verdict
from hearabouts.text import cell, one_line

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan

_WIDEST_LABEL = 40


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    longest = max(map(len, model.labels)) + len("(unsure: )")
    if model.multi_label:
        longest = max(longest, len("; ".join(model.labels)))
    _write_lines(rows, max(longest, len("(background)")), out)


def _write_events(spans: Iterable["SearchedSpan"], model: "Model", out: TextIO) -> None:
    _write_lines(events_in(spans), max(map(len, ["label", *model.labels])), out)


def _write_lines(rows: Iterable["Prediction"], longest_label: int, out: TextIO) -> None:
    width = min(_WIDEST_LABEL, longest_label)

    def write_line(label: str, score: str, start: str, end: str, level: str, source: str) -> None:
        out.write(one_line(f"{label:{width}}  {score:>5}  {start:>9}  {end:>9}  {level:>6}  {source}") + "\n")

    write_line("label", "score", "start s", "end s", "dBFS", "file")
    for row in rows:
        source = row.file or ""
        if row.time:
            source += f"  {clock_time(row)}"
        start, end = f"{row.start_s:.2f}", f"{row.end_s:.2f}"
        write_line(cell(_fitted(row, width)), number(row.score, 2), start, end, number(row.level_dbfs, 1), source)


def _fitted(row: "Prediction", width: int) -> str:
    """The verdict, with as many of the best labels as the column holds. The other formats have them all."""
    labels = row.labels or []
    if row.status != "ok" or len(labels) < 2 or len(verdict(row)) <= width:
        return verdict(row)
    shown = 1
    while len(_first(labels, shown + 1)) <= width:
        shown += 1
    return _first(labels, shown)


def _first(labels: list[str], count: int) -> str:
    return f"{'; '.join(labels[:count])} (+{len(labels) - count})"


FORMAT = Format("table", _write, _write_events)
