"""Labelled clips, whatever layout they came from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hearabouts.data import BACKGROUND
from hearabouts.errors import HearaboutsError, some
from hearabouts.labelling import Labelling
from hearabouts.text import counted, label_key

_MOST_NAMED = 10

Part = Literal["", "train", "validation", "test", "unused"]
PARTS: dict[str, Part] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "validate", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluate", "evaluation"], "test"),
    "unused": "unused",
}


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    name: str  # as the user wrote it
    labels: tuple[str, ...]
    group: str = ""
    day: str = ""  # its recorder and date, from a time stamp
    device: str = ""
    fold: str = ""
    part: Part = ""
    span: tuple[float, float] | None = None  # the seconds of the file that are meant; None for all of it
    channel: int | None = None  # counted from 1; None mixes all channels
    band_hz: tuple[float, float] | None = None  # the frequencies that its annotation marks
    origin: str = ""  # the table and row that named it
    source: Path | None = None  # the table, or the folder of label files, that gave its span
    overlapping: tuple[str, ...] = ()  # those of its labels that it has only from other segments that cover it

    @property
    def own_labels(self) -> tuple[str, ...]:
        """Its labels, whatever other segments cover it."""
        return tuple(label for label in self.labels if label not in self.overlapping)

    def __str__(self) -> str:
        span = f" ({self.span[0]:g} to {self.span[1]:g} s)" if self.span else ""
        return f"{self.origin}: {self.name}{span}" if self.origin else f"{self.path}{span}"


class Omission(NamedTuple):
    """Something of the user's that is not used."""

    what: str  # a noun in the singular
    reason: str
    name: str


class ColumnUse(NamedTuple):
    """How the columns of a table were read."""

    table: Path
    headings: dict[str, str]  # by role
    unused: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    source: Path  # the first, if there are several
    layout: str
    clips: list[Clip]
    multi_label: bool = False
    notes: list[str] = field(default_factory=list)
    vocabulary: list[str] = field(default_factory=list)  # all labels in order, where the data set lists them
    label_files: list[Path] = field(default_factory=list)  # all tables and label files, also those not used
    omissions: list[Omission] = field(default_factory=list)  # `read_dataset` sums these up in the notes
    columns: list[ColumnUse] = field(default_factory=list)
    further_sources: tuple[Path, ...] = ()
    background: list[Clip] = field(default_factory=list)  # marked as holding none of the classes; they have no labels
    eventless: list[Clip] = field(default_factory=list)  # whole recordings whose label file or row is empty
    partial_sources: list[Path] = field(default_factory=list)  # those that list only some of a recording's events

    @property
    def sources(self) -> tuple[Path, ...]:
        return self.source, *self.further_sources

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.sources))

    def as_part(self, part: Part) -> "Dataset":
        return self.with_each_clip(lambda clip: replace(clip, part=part))

    def with_each_clip(self, changed: Callable[[Clip], Clip]) -> "Dataset":
        return replace(
            self,
            clips=list(map(changed, self.clips)),
            background=list(map(changed, self.background)),
            eventless=list(map(changed, self.eventless)),
        )

    def with_notes(self, *notes: str) -> "Dataset":
        return replace(self, notes=[*self.notes, *notes])

    @property
    def all_clips(self) -> list[Clip]:
        return [*self.clips, *self.background, *self.eventless]

    @property
    def files(self) -> list[Path]:
        """All that the data set is read from, which no output may replace."""
        return list(dict.fromkeys([*self.label_files, *(clip.path for clip in self.all_clips)]))

    @property
    def has_folds(self) -> bool:
        return any(clip.fold for clip in self.clips)

    @property
    def has_test_part(self) -> bool:
        return any(clip.part == "test" for clip in self.clips)


def normal_fold(fold: object) -> str:
    """1, 01, 1.0 and fold1 are the same fold."""
    text = str(fold).strip().casefold()
    number = re.fullmatch(r"(?:fold\s*)?0*(\d+)(?:[.,]0+)?", text)
    return number[1] if number else text


def labels_of(clips: Sequence[Clip]) -> list[str]:
    return sorted({label for clip in clips for label in clip.labels})


def is_background(label: str) -> bool:
    return label_key(label) == BACKGROUND


def class_labels_of(clips: Sequence[Clip]) -> list[str]:
    """For clips as they are read, among which the background still has its label."""
    return [label for label in labels_of(clips) if not is_background(label)]


def with_background_apart(dataset: Dataset) -> Dataset:
    """Move the clips that are labelled as background out of the clips. A class beside that label wins."""
    marks = set(filter(is_background, labels_of(dataset.clips)))
    if not marks:
        return dataset
    clips, background = [], []
    for clip in dataset.clips:
        classes = tuple(label for label in clip.labels if label not in marks)
        if clip.labels and not classes:
            background.append(replace(clip, labels=()))
        else:
            clips.append(replace(clip, labels=classes))
    return replace(dataset, clips=clips, background=[*dataset.background, *background])


def describe_omissions(omissions: Iterable[Omission]) -> list[str]:
    """A sentence for each kind, with its count and the first names."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for omission in omissions:
        names[omission.what, omission.reason].append(omission.name)
    return [
        f"{counted(len(own), what)} left out ({reason}): {some(own, _MOST_NAMED)}."
        for (what, reason), own in names.items()
    ]


@dataclass(frozen=True)
class Classes:
    """A model's labels, in the order of its logits."""

    labels: tuple[str, ...]
    labelling: Labelling

    def __len__(self) -> int:
        return len(self.labels)

    def truth(self, clips: Sequence[Clip]) -> NDArray[np.bool_]:
        """(clips, classes), true where a clip has a label. Any other label is an error that names its clip."""
        columns = {label: self._columns.get(label_key(label)) for label in labels_of(clips)}
        truth = np.zeros((len(clips), len(self)), bool)
        for row, clip in enumerate(clips):
            for label in clip.labels:
                if columns[label] is None:
                    raise HearaboutsError(
                        f"{clip}: the model has no label '{label}'. It knows {some(self.labels, 12)}."
                    )
                truth[row, columns[label]] = True
        return truth

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {label_key(label): column for column, label in enumerate(self.labels)}
