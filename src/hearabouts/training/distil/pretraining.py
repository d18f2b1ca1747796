"""Pretraining from a teacher alone: the student gets the teacher's classes, and the audio needs no labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hearabouts.audio.files import find_audio
from hearabouts.data.clips import Clip, Dataset, labels_of
from hearabouts.data.formats.folders import NoLabelsError
from hearabouts.data.formats.layouts import Columns, read_dataset
from hearabouts.inference.model import Model, Paths
from hearabouts.storage import PathLike, as_path, listed
from hearabouts.text import label_key


class TrainingData(NamedTuple):
    dataset: Dataset
    is_pretraining: bool = False


def read_training_data(data: PathLike | Sequence[PathLike], columns: Columns, teacher: Model | None) -> TrainingData:
    """A run is pretraining if its audio has no labels, or if the tagger teaches and cannot use them."""
    try:
        dataset = read_dataset(data, columns)
    except NoLabelsError:
        if teacher is None:
            raise
        paths = listed(data)
        for path in paths:
            _check_unlabelled(path, columns)
        return TrainingData(Dataset(as_path(paths[0]), "unlabelled recordings", unlabelled_clips(paths)), True)
    if teacher is None or not teacher.card.training.published:
        return TrainingData(dataset)
    known = set(map(label_key, teacher.labels))
    if dataset.multi_label == teacher.multi_label and known.issuperset(map(label_key, labels_of(dataset.clips))):
        return TrainingData(dataset)
    note = "The data's labels are not the teacher's, so they are not used. The student learns the teacher's classes."
    return TrainingData(replace(dataset, notes=[*dataset.notes, note]), True)


def unlabelled_clips(paths: Paths) -> list[Clip]:
    given = listed(paths)
    return [Clip(Path(name), name, ()) for name in find_audio(given)] if given else []


def _check_unlabelled(path: PathLike, columns: Columns) -> None:
    """Labels must not be lost because one of several DATA has none."""
    try:
        read_dataset(path, columns)
    except NoLabelsError:
        return
    raise NoLabelsError(f"{path} has labels, and another DATA has none. Give that one with --unlabelled.")
