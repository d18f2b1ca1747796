"""DESED: tables in metadata/train, metadata/validation and metadata/eval, and the same folders in audio/."""

from dataclasses import replace
from pathlib import Path

from hearabouts.data.clips import PARTS, Dataset, Omission
from hearabouts.data.formats.sheets import Sheet
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import Dialect, read_table
from hearabouts.data.joining import stack


def read(source: Source) -> Dataset | None:
    if not source.path.is_dir():
        table = source.path.absolute()
        metadata = next((folder for folder in table.parents[:3] if folder.name == "metadata"), None)
        if metadata is None or not (metadata.parent / "audio").is_dir() or not _has_events(source.sheet):
            return None
        return _read_table(source.sheet, table.relative_to(metadata), source)
    metadata = source.path / "metadata"
    sheets = list(map(source.read, sorted(metadata.rglob("[!.]*.tsv")))) if (source.path / "audio").is_dir() else []
    datasets, others = [], []
    for sheet in sheets:
        if _has_events(sheet):
            place = sheet.path.relative_to(metadata)
            datasets.append(_read_table(sheet, place, source).as_part(PARTS.get(place.parts[0].casefold(), "")))
        else:
            others.append(sheet.path)
    if not datasets:
        return None
    dataset = stack(source.path, datasets)
    omissions = [Omission("table", "it has no labels", str(path)) for path in others]
    return replace(dataset, label_files=[*dataset.label_files, *others], omissions=[*dataset.omissions, *omissions])


def _has_events(sheet: Sheet) -> bool:
    return sheet.has("filename", "event_label") or sheet.has("filename", "event_labels")


def _read_table(sheet: Sheet, place: Path, source: Source) -> Dataset:
    """`place` is the table's path below metadata/. Its clips come from videos, of which some have disappeared."""
    mirrored = place.with_suffix("")
    audio = Path(*[".."] * len(place.parts), "audio")
    folders = [str(audio / folder) for folder in (mirrored, *mirrored.parents)]
    return read_table(sheet, source.named, Dialect("DESED", audio_folders=folders, may_be_missing=lambda _: True))
