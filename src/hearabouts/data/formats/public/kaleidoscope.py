"""Kaleidoscope's tables, such as cluster.csv and id.csv. MANUAL ID is the label, as its other IDs are predictions."""

from hearabouts.data.clips import Dataset
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table

_DIALECT = Dialect("Kaleidoscope", {"label": "MANUAL ID"}, first_channel=0, lists_all_events=False)


def read(source: Source) -> Dataset | None:
    sheet = source.table(having=("IN FILE",))
    return read_table(sheet, source.named, _DIALECT) if sheet else None
