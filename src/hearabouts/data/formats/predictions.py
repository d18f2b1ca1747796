"""Telling a model's answers from labels that people gave."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hearabouts.data import PREDICTED
from hearabouts.data.clips import ColumnUse, Dataset, Omission
from hearabouts.data.formats.audacity import scores_in
from hearabouts.data.formats.headings import heading_key
from hearabouts.data.formats.sheets import read_sheet
from hearabouts.errors import HearaboutsError
from hearabouts.storage import digest

CLIP_INDEX = "clips.csv"  # what `predict --clips` writes beside its class folders
_BIRDNET_NAME = re.compile(r"(?i)\.BirdNET\.|^BirdNET_")


def as_prediction(path: Path) -> Omission | None:
    """Why a file is left out, if its name says that a model wrote it."""
    if PREDICTED in path.name:
        mark = ".hearabouts"
    elif _BIRDNET_NAME.search(path.name):
        mark = "BirdNET"
    else:
        return None
    reason = f"predictions are not labels; once you have checked one, take '{mark}' out of its name"
    return Omission("result file", reason, str(path))


def looks_predicted(path: Path, dataset: Dataset) -> bool:
    """Whether the name or the columns of the file that gave a data set say that a model wrote it."""
    has_our_columns = any(map(_has_our_columns, dataset.columns))
    return as_prediction(path) is not None or has_our_columns or bool(like_birdnets(dataset))


def guesses(path: Path | str) -> str:
    return f"{path} looks like a model's answers. Unless you have checked them, its labels are guesses."


def as_guesses(dataset: Dataset) -> Dataset:
    """For the data set of one file. Where a model found nothing, nobody has checked that there is nothing."""
    return replace(dataset, partial_sources=[dataset.source]).with_notes(guesses(dataset.source))


def like_birdnets(dataset: Dataset) -> list[str]:
    """The label files that have the columns of BirdNET's results, whatever their names."""
    tracks = [omission.name for omission in dataset.omissions if omission == scores_in(omission.name)]
    return [*(str(use.table) for use in dataset.columns if _has_birdnets_columns(use)), *tracks]


def _has_birdnets_columns(use: ColumnUse) -> bool:
    keys = _heading_keys(use)
    return "confidence" in keys and not keys.isdisjoint({"commonname", "speciescode"})


def _has_our_columns(use: ColumnUse) -> bool:
    """Those of `predict` and `detect`, in a CSV or a selection table."""
    keys = _heading_keys(use)
    return "leveldbfs" in keys and not keys.isdisjoint({"score", "confidence"})


def _heading_keys(use: ColumnUse) -> set[str]:
    return set(map(heading_key, (*use.headings.values(), *use.unused)))


def indexed_labels(index: Path) -> dict[Path, str] | None:
    """Each clip's label in the table that `predict --clips` wrote. None for any other table."""
    with suppress(HearaboutsError):
        rows = read_sheet(index).cells("file", "label", "labelled_by")
        return {index.parent / file: label for file, label, _ in rows}
    return None


def renamed_folders(labels: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a folder and a label: the labels whose folder needed another name, as cafe/restaurant does.

    Such a folder ends in its label's digest, so a row that the user has corrected cannot rename a whole class.
    """
    return {folder: label for folder, label in set(labels) if folder.endswith(f"-{digest(label)[:6]}")}
