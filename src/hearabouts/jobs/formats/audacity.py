"""An Audacity label track."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format, tab_field, verdict

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    for row in rows:
        out.write(f"{row.start_s:.6f}\t{row.end_s:.6f}\t{tab_field(verdict(row))}\n")


FORMAT = Format("audacity", _write, one_recording=True)
