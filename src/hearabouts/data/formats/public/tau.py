"""TAU Urban Acoustic Scenes: meta.csv, and the official split in evaluation_setup/."""

from dataclasses import replace
from pathlib import Path

from hearabouts.data.clips import Dataset, Part
from hearabouts.data.formats.sheets import read_sheet
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import PLAIN, Dialect, read_table
from hearabouts.errors import HearaboutsError, some


def read(source: Source) -> Dataset | None:
    """Clips in neither of the official lists are unused."""
    sheet = source.table("meta.csv")
    if sheet is None or "file" not in sheet.roles:
        return None
    setup = sheet.path.parent / "evaluation_setup"
    is_tau = sheet.has("scene_label") and not sheet.has("event_label")
    is_list = sheet.path.absolute().parent.name == "evaluation_setup"
    dialect = Dialect("TAU", audio_folders=("..",) if is_list else ()) if is_tau else PLAIN
    training = _list_named(setup, "fold1_train") if sheet.path.name == "meta.csv" else None
    if training is None:
        is_meant = is_tau or (source.path.is_dir() and not sheet.has("IN FILE"))
        return read_table(sheet, source.named, dialect) if is_meant else None
    test = _list_named(setup, "fold1_evaluate") or _list_named(setup, "fold1_test")
    if test is None:
        raise HearaboutsError(f"{setup} has {training.name}, but its test list fold1_evaluate.csv is missing.")
    parts: dict[str, Part] = {
        **dict.fromkeys(read_sheet(training).files(), "train"),
        **dict.fromkeys(read_sheet(test).files(), "test"),
    }
    if strangers := parts.keys() - set(sheet.files()):
        raise HearaboutsError(f"The lists in {setup} name clips that {sheet.path} lacks: {some(sorted(strangers))}.")
    dataset = read_table(sheet, source.named, replace(dialect, may_be_missing=lambda name: name not in parts))
    clips = [replace(clip, part=parts.get(clip.name, "unused")) for clip in dataset.clips]
    return replace(dataset, clips=clips, label_files=[sheet.path, *sorted(setup.glob("fold*"))])


def _list_named(setup: Path, name: str) -> Path | None:
    """The lists of 2018 end in .txt."""
    return next((path for path in (setup / f"{name}.csv", setup / f"{name}.txt") if path.is_file()), None)
