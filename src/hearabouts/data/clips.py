"""Labelled clips, whatever layout they came from."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hearabouts.errors import HearaboutsError, some
from hearabouts.labelling import Labelling
from hearabouts.text import label_key

MAX_CLASSES = 20_000

Part = Literal["", "train", "validation", "test", "unused"]
PARTS: dict[str, Part] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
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

    def __str__(self) -> str:
        span = f" ({self.span[0]:g} to {self.span[1]:g} s)" if self.span else ""
        return f"{self.origin}: {self.name}{span}" if self.origin else f"{self.path}{span}"


@dataclass
class Dataset:
    source: Path
    layout: str
    clips: list[Clip]
    multi_label: bool = False
    notes: list[str] = field(default_factory=list)
    vocabulary: list[str] = field(default_factory=list)  # all labels in order, where the data set lists them
    label_files: list[Path] = field(default_factory=list)  # the tables and annotation files that were read

    @property
    def files(self) -> list[Path]:
        """All that the data set is read from, which no output may replace."""
        return list(dict.fromkeys([*self.label_files, *(clip.path for clip in self.clips)]))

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


def unify_labels(dataset: Dataset) -> None:
    """Make one class of labels that differ only in letter case or spacing, spelt the commonest way."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(label for clip in dataset.clips for label in clip.labels).items():
        spellings[label_key(label)][label] = count
    if len(spellings) > MAX_CLASSES:
        raise HearaboutsError(
            f"{dataset.source} has {len(spellings):,} classes, more than the limit of {MAX_CLASSES:,}. "
            "Is the label column the right one?"
        )
    chosen: dict[str, str] = {}
    for counts in spellings.values():
        best = " ".join(max(counts, key=lambda label: (counts[label], label == label.strip(), label)).split())
        chosen |= dict.fromkeys(counts, best)
        if len(counts) > 1:
            dataset.notes.append(f"The labels {some(map(repr, sorted(counts)))} are taken as one class, '{best}'.")
    if any(label != best for label, best in chosen.items()):
        dataset.clips = [
            replace(clip, labels=tuple(dict.fromkeys(chosen[label] for label in clip.labels))) for clip in dataset.clips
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
                    raise HearaboutsError(f"{clip}: the model has no label '{label}'. It knows {some(self.labels, 12)}.")
                truth[row, columns[label]] = True
        return truth

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {label_key(label): column for column, label in enumerate(self.labels)}
