"""AudioSet's segment lists, matched with whichever clips the user could download."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from hearabouts.audio.files import is_audio, walk
from hearabouts.data.clips import Clip, Dataset, Part
from hearabouts.data.formats.sheets import read_sheet, read_text
from hearabouts.data.formats.source import Source
from hearabouts.errors import HearaboutsError

_LISTS: dict[str, Part] = {
    "balanced_train_segments.csv": "train",
    "unbalanced_train_segments.csv": "train",
    "eval_segments.csv": "test",
}
_VOCABULARY = "class_labels_indices.csv"
# <id>, Y<id>, and either with times after it: <id>_30000, Y<id>_30.000_40.000, <id>_931_932.
_CLIP_NAME = re.compile(r"Y?([\w-]{11})(?:_[\d.]+){0,2}")


@dataclass(frozen=True, slots=True)
class Segment:
    video: str
    labels: tuple[str, ...]
    row: int


def read_vocabulary(folder: Path) -> dict[str, str]:
    """Display names by machine id, in AudioSet's order."""
    if not (folder / _VOCABULARY).is_file():
        raise HearaboutsError(f"{folder} has AudioSet's segment lists, but not its {_VOCABULARY}. Put it beside them.")
    headings = ("mid", "display_name")
    return {row[0]: row[1] for row in read_sheet(folder / _VOCABULARY, headings).cells(*headings)}


def read_segments(path: Path, vocabulary: dict[str, str]) -> list[Segment]:
    """The start and end columns are times in the video, so they are not read: the clips are already cut."""
    segments = []
    for number, row in enumerate(csv.reader(read_text(path).splitlines(), skipinitialspace=True), 1):
        if not any(row) or row[0].startswith("#"):
            continue
        ids = [mid.strip(' "') for mid in ",".join(row[3:]).split(",") if mid.strip(' "')]
        unknown = [mid for mid in ids if mid not in vocabulary]
        if unknown or not ids:
            problem = f"the label '{unknown[0]}' is not in {_VOCABULARY}" if unknown else "it has no labels"
            raise HearaboutsError(f"{path}, row {number}: {problem}.")
        segments.append(Segment(row[0].strip(), tuple(vocabulary[mid] for mid in ids), number))
    return segments


def read(source: Source) -> Dataset | None:
    path = source.path
    if not path.is_dir():
        return _match_clips(path.parent, [path]) if path.name in _LISTS else None
    for folder in (path, path / "metadata", path / "meta"):
        if lists := [folder / name for name in _LISTS if (folder / name).is_file()]:
            return _match_clips(path, lists)
    return None


def _match_clips(root: Path, lists: list[Path]) -> Dataset:
    vocabulary = read_vocabulary(lists[0].parent)
    files = {match[1]: path for path in walk(root) if is_audio(path) and (match := _CLIP_NAME.fullmatch(path.stem))}
    clips: list[Clip] = []
    notes = []
    for path in lists:
        segments = read_segments(path, vocabulary)
        present = [(segment, files[segment.video]) for segment in segments if segment.video in files]
        clips += (
            Clip(file, file.name, s.labels, group=s.video, part=_LISTS[path.name], origin=f"{path}, row {s.row}")
            for s, file in present
        )
        notes.append(
            f"{path.name}: {len(present):,} of {len(segments):,} segments have audio, "
            f"{len(segments) - len(present):,} are missing."
        )
    if not clips:
        raise HearaboutsError(
            f"No audio below {root} matches AudioSet's lists of {len(vocabulary)} labels. {' '.join(notes)} "
            "Name clips by their video: <id>.flac, Y<id>.wav or Y<id>_30.000_40.000.wav."
        )
    return Dataset(
        root,
        "AudioSet",
        clips,
        multi_label=True,
        notes=notes,
        vocabulary=list(vocabulary.values()),
        label_files=[*lists, lists[0].parent / _VOCABULARY],
    )
