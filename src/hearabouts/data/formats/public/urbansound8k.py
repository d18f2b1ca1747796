"""UrbanSound8K: metadata/UrbanSound8K.csv and audio/fold1 to audio/fold10."""

from hearabouts.data.clips import Dataset
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table

# Its start and end are times in the source recording, which its clips were already cut from.
_DIALECT = Dialect("UrbanSound8K", {"start": ""}, audio_folders=("../audio", "audio", "."))


def read(source: Source) -> Dataset | None:
    sheet = source.table("metadata/UrbanSound8K.csv", "UrbanSound8K.csv", having=("slice_file_name",))
    return read_table(sheet, source.named, _DIALECT) if sheet else None
