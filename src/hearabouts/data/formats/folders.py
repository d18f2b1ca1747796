"""A folder of recordings, labelled by the folders that they lie in or by the label files among them."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hearabouts.audio.files import is_audio, unsupported_reason, walk
from hearabouts.data.clips import (
    PARTS,
    Clip,
    Dataset,
    Omission,
    Part,
    class_labels_of,
    describe_omissions,
    is_background,
)
from hearabouts.data.formats import predictions
from hearabouts.data.formats.annotations import TEXT_SUFFIXES, Kind, empty_file, kind_of, namesakes, read_annotations
from hearabouts.data.formats.cells import read_cells
from hearabouts.data.formats.columns import MissingColumnError, Named
from hearabouts.data.formats.finder import Recordings
from hearabouts.data.formats.sheets import WORKBOOKS
from hearabouts.data.formats.tables import scopes_around
from hearabouts.errors import HearaboutsError, some
from hearabouts.text import label_key

CLASS_FOLDERS = "class folders"
_SHEETS = (".csv", ".tsv", *WORKBOOKS)
_OTHER_LABEL_FORMATS = (".textgrid", ".eaf", ".jams", ".svl", ".rttm", ".xls", ".ods", ".numbers")
_SIDE_FILES = (".json", ".xml")  # these hold labels as often as anything else
_NEGATIVE = re.compile(r"-\s*([^\W\d_].*)")


class NoLabelsError(HearaboutsError):
    """There are recordings, but nothing gives them labels."""

    def __init__(self, message: str, omissions: Sequence[Omission] = ()) -> None:
        super().__init__(" ".join([message, *describe_omissions(omissions)]))
        self.omissions = omissions


@dataclass(frozen=True)
class _Contents:
    """A folder's files, sorted by what they hold."""

    root: Path
    recordings: list[Path]
    index: Recordings
    kinds: dict[Path, Kind]  # of the text files that may give labels
    indexed_labels: dict[Path, str]  # as `predict --clips` gave them
    label_files: list[Path]
    omissions: list[Omission]
    is_split: bool  # into train/ and test/, or the like

    @property
    def tables(self) -> list[Path]:
        return [path for path, kind in self.kinds.items() if kind is Kind.TABLE]

    def place(self, path: Path) -> tuple[Part, tuple[str, ...]]:
        """A recording's part of the split, and the folders below that."""
        depth = len(self.root.parts)
        folders = path.parts[depth:-1] if path.parts[:depth] == self.root.parts else ()
        if path.is_absolute() != self.root.is_absolute() or ".." in folders:
            return "", ()
        if not self.is_split or not folders:
            return "", folders
        part = PARTS.get(folders[0].casefold())
        return (part, folders[1:]) if part else ("unused", ())  # a folder beside train/ and test/ is no class


def unlabelled_recording(name: str) -> Omission:
    return Omission("recording", "no label", name)


def read_folder(root: Path, named: Named, read_table: Callable[[Path], Dataset]) -> Dataset:
    """`read_table` reads a table in any layout, for a folder whose labels are in one."""
    contents = _list(root, named)
    annotated = read_annotations(contents.kinds, contents.index, named)
    if not contents.recordings and not annotated.clips and not contents.tables:
        raise HearaboutsError(" ".join([f"No audio files in {root}.", *describe_omissions(contents.omissions)]))
    whole, segments, notes = _labelled(contents, annotated)
    clips = [*whole, *segments]
    if not segments and len(class_labels_of(clips)) < 2 and (table := _only_table(contents, read_table)):
        table = table.with_notes(f"The labels come from {table.source}, as {root} has no class folders.")
        background = [clip for clip in whole if _is_background(clip)]
        dataset = replace(table, source=root, clips=[*table.clips, *background])
    else:
        layout = annotated.layout if segments else CLASS_FOLDERS
        unread = [Omission("table", "to use it, give it as DATA", str(path)) for path in contents.tables]
        dataset = replace(annotated, layout=layout, clips=clips, omissions=[*annotated.omissions, *unread])
        eventless = [replace(clip, part=contents.place(clip.path)[0]) for clip in annotated.eventless]
        partial_sources = [root] if predictions.like_birdnets(annotated) else []
        dataset = replace(dataset, eventless=eventless, partial_sources=partial_sources).with_notes(*notes)
    omissions = [*contents.omissions, *dataset.omissions]
    if not dataset.clips:
        raise NoLabelsError(
            f"The recordings in {root} have no labels. Put them in a folder for each class, list them in a table "
            "with the columns file and label, or save Audacity or Raven labels beside them.",
            omissions,
        )
    omissions += (unlabelled_recording(str(path)) for path in _without_clips(contents.recordings, dataset.clips))
    return replace(dataset, label_files=contents.label_files, omissions=omissions)


def _without_clips(recordings: Sequence[Path], clips: Sequence[Clip]) -> list[Path]:
    used = {clip.path for clip in clips}
    others = [path for path in recordings if path not in used]
    by_other_paths = set(map(os.path.realpath, used.difference(recordings))) if others else set()
    return [path for path in others if not by_other_paths or os.path.realpath(path) not in by_other_paths]


def read_label_file(path: Path, kind: Kind, named: Named) -> Dataset:
    """One track or selection table, whose recordings lie near it."""
    for recordings in scopes_around(path.parent):
        dataset = read_annotations({path: kind}, recordings, named)
        if dataset.clips:
            break
    cells = read_cells({cell: clip.origin for clip in reversed(dataset.clips) for cell in clip.labels})
    clips = [replace(clip, labels=cells.labels_in(clip.labels), source=path) for clip in dataset.clips]
    dataset = replace(dataset, source=path, clips=clips, label_files=[path])
    if predictions.looks_predicted(path, dataset):
        dataset = predictions.as_guesses(dataset)
    return dataset.with_notes(*cells.notes)


def _list(root: Path, named: Named) -> _Contents:
    files = list(walk(root))
    recordings = list(filter(is_audio, files))
    index = Recordings(root, recordings)
    kinds: dict[Path, Kind] = {}
    indexed_labels: dict[Path, str] = {}
    label_files, omissions = [], []
    for path in files:
        suffix = path.suffix.lower()
        if reason := unsupported_reason(path):
            omissions.append(Omission("recording", reason, str(path)))
        elif suffix in _OTHER_LABEL_FORMATS or (suffix in _SIDE_FILES and namesakes(path, index)[0]):
            omissions.append(Omission("file", "labels in this format are not read", str(path)))
            label_files.append(path)
        elif suffix not in TEXT_SUFFIXES or not path.is_file():
            continue
        elif prediction := predictions.as_prediction(path):
            omissions.append(prediction)
            if predictions.PREDICTED not in path.name:  # our own are results, which a further run may replace
                label_files.append(path)
        elif path.name == predictions.CLIP_INDEX and (labels := predictions.indexed_labels(path)) is not None:
            indexed_labels |= labels
            label_files.append(path)
        elif (kind := kind_of(path, named)) not in (Kind.EMPTY, Kind.OTHER):
            kinds[path] = kind
            label_files.append(path)
        elif suffix in _SHEETS or namesakes(path, index)[0]:
            reason = "it has neither times with labels, nor a file column"
            omissions.append(empty_file(path) if kind is Kind.EMPTY else Omission("file", reason, str(path)))
            kinds[path] = kind
            label_files.append(path)
    tops = {path.parts[len(root.parts)].casefold() for path in recordings if len(path.parts) > len(root.parts) + 1}
    is_split = len({PARTS[top] for top in tops if top in PARTS}) > 1
    return _Contents(root, recordings, index, kinds, indexed_labels, label_files, omissions, is_split)


def _labelled(contents: _Contents, annotated: Dataset) -> tuple[list[Clip], list[Clip], list[str]]:
    """The recordings that their folder labels, the segments that label files mark, and notes on both."""
    places = {path: contents.place(path) for path in contents.recordings}
    folders = {own[0]: str(contents.root / own[0]) for _, own in places.values() if own}
    cells = read_cells(folders | {cell: clip.origin for clip in reversed(annotated.clips) for cell in clip.labels})
    classes, notes = _classes_of({folder: cells.labels[folder] for folder in folders}, contents)
    segments = [
        replace(clip, labels=cells.labels_in(clip.labels), part=clip.part or contents.place(clip.path)[0])
        for clip in annotated.clips
    ]
    with_segments = {clip.path for clip in segments}
    depth = len(contents.root.parts)
    whole = [
        # Subfolders of one name are one group in all classes: the same site or day shares its background.
        Clip(path, str(Path(*path.parts[depth:])), classes[own[0]], label_key(own[1]) if own[1:] else "", part=part)
        for path, (part, own) in places.items()
        if own and path not in with_segments
    ]
    by_birdnet = predictions.like_birdnets(annotated)
    notes += map(predictions.guesses, by_birdnet[:1])
    folder_keys = {label_key(label) for labels in classes.values() for label in labels}
    segment_labels = class_labels_of(segments)
    if segment_labels and folder_keys.isdisjoint(map(label_key, segment_labels)):
        with_label_file = with_segments | {clip.path for clip in annotated.eventless}
        others = [clip for clip in whole if clip.path not in with_label_file and not _is_background(clip)]
        annotated_folders = {contents.place(path)[1][:1] for path in with_label_file}
        are_few = len(others) > len(with_label_file) and 2 * len(annotated_folders) <= len(class_labels_of(others))
        if are_few or (by_birdnet and len(folders) > 1):
            raise HearaboutsError(_unclear(contents.root, segments[0], by_birdnet))
        whole = list(filter(_is_background, whole))
        unused = [folder for folder in folders if not is_background(folder)]
        if len(unused) > 1:
            notes.append(f"The label files give the classes, and not the folders {some(unused)}.")
    return whole, segments, [*cells.notes, *notes]


def _is_background(clip: Clip) -> bool:
    return len(clip.labels) == 1 and is_background(clip.labels[0])


def _classes_of(
    labels: Mapping[str, tuple[str, ...]], contents: _Contents
) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """The labels that each class folder stands for, given the `labels` in its name."""
    indexed = {
        path: (own[0], label) for path, label in contents.indexed_labels.items() if (own := contents.place(path)[1])
    }
    renamed = predictions.renamed_folders(indexed.values())
    classes = {folder: (renamed[folder],) if folder in renamed else own for folder, own in labels.items()}
    known = {label_key(label) for own in classes.values() for label in own}

    def is_negative(label: str) -> bool:
        match = _NEGATIVE.fullmatch(label)
        return match is not None and label_key(match[1]) in known

    notes = []
    if negatives := [folder for folder, own in classes.items() if any(map(is_negative, own))]:
        notes.append(f"As in BirdNET, a minus before a class means that it is absent: {some(negatives)}.")
    edited = [
        path for path, (folder, label) in indexed.items() if label != renamed.get(folder, folder) and path.is_file()
    ]
    if edited:
        notes.append(
            f"The folders give the labels, though {predictions.CLIP_INDEX} has others for {some(edited, 3)}. "
            "To use that table, give it as DATA."
        )
    return {folder: tuple(label for label in own if not is_negative(label)) for folder, own in classes.items()}, notes


def _unclear(root: Path, segment: Clip, by_birdnet: Sequence[str]) -> str:
    if by_birdnet:
        return (
            f"It is unclear whether the folders in {root} are classes: {by_birdnet[0]} has BirdNET's predictions of "
            "other labels. Move such files elsewhere, or check them and delete their column of confidences."
        )
    return (
        f"It is unclear whether the folders in {root} are classes: {segment.origin} gives other labels. "
        "Move either the label files, or the recordings that have none, somewhere else."
    )


def _only_table(contents: _Contents, read_table: Callable[[Path], Dataset]) -> Dataset | None:
    """The table of a folder that has no classes of its own. Among several, the user has to choose."""
    tables = contents.tables
    if tables[1:]:
        raise HearaboutsError(
            f"{contents.root} has no class folders. If one of {some(tables)} holds the labels, give that table instead."
        )
    try:
        return read_table(tables[0]) if tables else None
    except MissingColumnError:
        return None  # a list of a recorder's files, say, which is named among the omissions
