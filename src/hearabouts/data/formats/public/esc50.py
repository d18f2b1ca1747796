"""ESC-50: meta/esc50.csv and audio/."""

from hearabouts.data.clips import Dataset
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table

_DIALECT = Dialect("ESC-50", {"label": "category"}, audio_folders=("../audio", "audio"))


def read(source: Source) -> Dataset | None:
    sheet = source.table("meta/esc50.csv", "esc50.csv", having=("src_file",))
    return read_table(sheet, source.named, _DIALECT) if sheet else None
