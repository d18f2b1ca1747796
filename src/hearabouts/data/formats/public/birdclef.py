"""BirdCLEF: train_metadata.csv or train.csv, and a folder of recordings for each species."""

from dataclasses import replace

from hearabouts.data.clips import Dataset, Omission
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table

# Its time and duration describe the whole recording.
_DIALECT = Dialect(
    "BirdCLEF", {"label": "primary_label", "start": ""}, audio_folders=("train_audio", "train_short_audio")
)


def read(source: Source) -> Dataset | None:
    sheet = source.table("train_metadata.csv", "train.csv", having=("primary_label", "secondary_labels", "filename"))
    if sheet is None:
        return None
    dataset = read_table(sheet, source.named, _DIALECT)
    others = sorted(source.path.glob("*soundscape*labels.csv"))
    omissions = [
        Omission("table", "only BirdCLEF's recordings of single species are read", str(path)) for path in others
    ]
    return replace(dataset, label_files=[sheet.path, *others], omissions=[*dataset.omissions, *omissions])
