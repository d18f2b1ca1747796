"""An Audacity label track."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, events_in, tab_field, verdict

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    for row in rows:
        out.write(f"{row.start_s:.6f}\t{row.end_s:.6f}\t{tab_field(verdict(row))}\n")


def _write_events(spans: Iterable["SearchedSpan"], model: "Model", out: TextIO) -> None:
    _write(events_in(spans), model, out)


FORMAT = Format("audacity", _write, _write_events, one_recording=True)
