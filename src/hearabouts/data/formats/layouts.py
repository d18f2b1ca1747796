"""Recognising what kind of data a path holds."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hearabouts.audio.clock import read_stamp
from hearabouts.audio.files import is_audio, is_clutter, walk
from hearabouts.data.clips import PARTS, Clip, Dataset, Part, labels_of, unify_labels
from hearabouts.data.formats import audioset
from hearabouts.data.formats.annotations import label_format, read_annotations
from hearabouts.data.formats.sheets import read_sheet
from hearabouts.data.formats.tables import COLUMNS, read_table
from hearabouts.errors import HearaboutsError, some
from hearabouts.storage import as_path
from hearabouts.text import label_key

_KNOWN_TABLES = ("meta/esc50.csv", "metadata/UrbanSound8K.csv", "UrbanSound8K.csv", "esc50.csv", "meta.csv")
_FEWEST_DAYS = 3  # a class needs a group each to train, validate and test on


PathLike = str | os.PathLike[str]
Columns = Mapping[str, str] | Iterable[str]


def read_dataset(data: PathLike | Sequence[PathLike], columns: Columns = ()) -> Dataset:
    """Read class folders, annotated recordings, a table, or the root of a known data set."""
    if not isinstance(data, str | os.PathLike):
        (data,) = data
    path = as_path(data)
    if not path.exists():
        raise HearaboutsError(f"There is no file or folder {path}.")
    if path.is_dir():
        dataset = _read_known(path) or _read_folders(path)
    elif path.name in audioset.LISTS:
        dataset = audioset.read_audioset(path.parent, [path])
    elif is_audio(path):
        raise HearaboutsError(f"{path} is one recording. Give a folder of class folders, or a table of clips.")
    elif label_format(path):
        raise HearaboutsError(f"{path} is an Audacity or Raven label file. Give the folder with it and its recordings.")
    else:
        dataset = _read_with_lists(path)
    if not dataset.clips:
        raise HearaboutsError(f"{path} lists no clips.")
    unify_labels(dataset)
    _group_by_recorder_day(dataset)
    return dataset


def _read_known(root: Path) -> Dataset | None:
    for folder in (root, root / "metadata", root / "meta"):
        if lists := [folder / name for name in audioset.LISTS if (folder / name).is_file()]:
            return audioset.read_audioset(root, lists)
    for name in _KNOWN_TABLES:
        if (root / name).is_file():
            return _read_with_lists(root / name)
    inside = [entry for entry in root.iterdir() if entry.is_dir() and not is_clutter(entry.name)]
    # The folder that an archive was unpacked in.
    return _read_known(inside[0]) if len(inside) == 1 and not inside[0].is_symlink() else None


def _read_with_lists(table: Path) -> Dataset:
    """A table, split by TAU's official lists if it is their meta.csv. Clips in neither list are unused."""
    setup = table.parent / "evaluation_setup"
    if table.name != "meta.csv" or not (setup / "fold1_train.csv").is_file():
        return read_table(table)
    test = next((setup / n for n in ("fold1_evaluate.csv", "fold1_test.csv") if (setup / n).is_file()), None)
    if test is None:
        raise HearaboutsError(f"{setup} has fold1_train.csv, but its test list fold1_evaluate.csv is missing.")

    def names(path: Path) -> frozenset[str]:
        return frozenset(row["file"].strip() for _, row in read_sheet(path, COLUMNS, ["file"]).rows)

    everything, training, testing = names(table), names(setup / "fold1_train.csv"), names(test)
    if strangers := (training | testing) - everything:
        raise HearaboutsError(f"The lists in {setup} name clips that {table} lacks: {some(sorted(strangers))}.")
    parts: dict[str, Part] = {**dict.fromkeys(training, "train"), **dict.fromkeys(testing, "test")}
    dataset = read_table(table, optional=everything - parts.keys())
    dataset.clips = [replace(clip, part=parts.get(clip.name, "unused")) for clip in dataset.clips]
    dataset.label_files += [setup / "fold1_train.csv", test]
    return dataset


def _read_folders(root: Path) -> Dataset:
    files = list(walk(root))
    recordings = [path for path in files if is_audio(path)]
    if not recordings:
        raise HearaboutsError(f"No audio files in {root}.")
    notes: list[str] = []
    stretches = read_annotations(files, notes)
    annotated = {clip.path for clip in stretches}
    tops = {path.relative_to(root).parts[0].casefold() for path in recordings if path.parent != root}
    is_split = len({PARTS[top] for top in tops if top in PARTS}) > 1

    def place(path: Path) -> tuple[Part, tuple[str, ...]]:
        folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
        if not is_split or not folders:
            return "", folders
        part = PARTS.get(folders[0].casefold())
        return (part, folders[1:]) if part else ("unused", ())  # a folder beside train/ and test/ is no class

    clips = []
    for path in recordings:
        part, folders = place(path)
        if folders and path not in annotated:
            # Subfolders of one name are one group in all classes: the same site or day shares its background.
            group = label_key(folders[1]) if folders[1:] else ""
            clips.append(Clip(path, str(path.relative_to(root)), (folders[0],), group=group, part=part))
    if stretches and not {*map(label_key, labels_of(clips))} & {*map(label_key, labels_of(stretches))}:
        with_labels = {place(path)[1][:1] for path in annotated}
        if len(clips) > len(annotated) and 2 * len(with_labels) <= len(labels_of(clips)):
            raise HearaboutsError(
                f"It is unclear whether the folders in {root} are classes: {stretches[0].origin} gives other labels. "
                "Move either the label files, or the recordings that have none, somewhere else."
            )
        clips = []  # the folders are sites or days, not classes
    clips += (replace(clip, part=place(clip.path)[0]) for clip in stretches)
    tables = [path for path in files if path.parent == root and path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
    if tables and len(labels_of(clips)) < 2:
        raise HearaboutsError(f"{root} has no class folders. If {tables[0]} holds the labels, give that table instead.")
    if not clips:
        raise HearaboutsError(
            f"The recordings in {root} have no labels. Put them in a folder for each class, list them in a table "
            "with the columns file and label, or save Audacity or Raven labels beside them."
        )
    labelled = {clip.path for clip in clips}
    if unlabelled := [path for path in recordings if path not in labelled]:
        notes.append(f"{len(unlabelled)} recordings have no label and are left out: {some(unlabelled, 3)}.")
    layout = "annotated recordings" if stretches else "class folders"
    label_files = [path for path in files if path.suffix.lower() == ".txt" and path.is_file() and label_format(path)]
    return Dataset(root, layout, clips, notes=notes, label_files=label_files)


def recorder_days(paths: Iterable[Path]) -> dict[Path, str]:
    """The recorder and the date of those files that have a time stamp."""
    stamps = ((path, read_stamp(path)) for path in set(paths) if os.access(path, os.R_OK))
    return {path: f"{stamp.recorder} {stamp.start.date()}".strip() for path, stamp in stamps if stamp}


def _group_by_recorder_day(dataset: Dataset) -> None:
    """Clips from one recorder on one day share a background, so they are a group where the user gave none."""
    days = recorder_days(clip.path for clip in dataset.clips if not clip.group)
    if not days:
        return
    dataset.clips = [replace(clip, day=days.get(clip.path, "")) for clip in dataset.clips]
    clips = [replace(clip, group=clip.group or clip.day) for clip in dataset.clips]
    groups: dict[str, set[object]] = defaultdict(set)
    files: dict[str, set[object]] = defaultdict(set)
    for clip, before in zip(clips, dataset.clips, strict=True):
        for label in clip.labels:
            groups[label].add(clip.group or clip.path)
            files[label].add(before.group or clip.path)
    starved = [label for label in groups if len(groups[label]) < min(_FEWEST_DAYS, len(files[label]))]
    if 2 * len(starved) >= len(groups):
        dataset.notes.append("There are too few recorders and days to split by, so time stamps give no groups.")
    else:
        dataset.clips = clips
        dataset.notes.append("Clips from one recorder on one day are a group.")
