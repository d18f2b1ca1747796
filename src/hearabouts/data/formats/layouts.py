"""Recognising what kind of data a path holds, and reading it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hearabouts.audio.files import is_audio, is_clutter, unsupported_reason
from hearabouts.data import BACKGROUND
from hearabouts.data.annotated import annotated_recordings
from hearabouts.data.clips import Dataset, describe_omissions, with_background_apart
from hearabouts.data.formats.annotations import Kind, empty_file, kind_of, kind_of_sheet, namesakes
from hearabouts.data.formats.columns import Columns, Named, parse_columns
from hearabouts.data.formats.folders import NoLabelsError, read_folder, read_label_file, unlabelled_recording
from hearabouts.data.formats.headings import heading_key, is_raven
from hearabouts.data.formats.predictions import as_guesses, looks_predicted
from hearabouts.data.formats.public import (
    audioset,
    birdclef,
    desed,
    esc50,
    fsd50k,
    kaleidoscope,
    tau,
    tut,
    urbansound8k,
)
from hearabouts.data.formats.reviews import is_review
from hearabouts.data.formats.rows import no_label
from hearabouts.data.formats.sheets import WORKBOOKS
from hearabouts.data.formats.source import Source
from hearabouts.data.formats.tables import read_table, scopes_around
from hearabouts.data.joining import join, with_whole_vocabulary
from hearabouts.data.overlaps import share_labels
from hearabouts.data.recorder_days import group_by_day, recorder_days
from hearabouts.data.spellings import unify_spellings
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.storage import PathLike, as_path, listed

# Each gives None for data of another kind. To add a layout, write its module in `public/` and list it here.
LAYOUTS: tuple[Callable[[Source], Dataset | None], ...] = (
    audioset.read,
    urbansound8k.read,
    esc50.read,
    tut.read,
    tau.read,
    fsd50k.read,
    desed.read,
    birdclef.read,
    kaleidoscope.read,
)


def read_dataset(data: PathLike | Sequence[PathLike], columns: Columns = ()) -> Dataset:
    """Read one source or several: class folders, annotated recordings, a table, or the root of a public data set.

    `columns` says which column of a table has which role, as {"label": "species"} or ["label=species"].
    """
    named = parse_columns(columns)
    dataset = join([_read_source(Source(path, named)) for path in paths_of(data)])
    _check_named(dataset, named)
    dataset = _with_eventless_used(with_background_apart(dataset))
    _check_has_clips(dataset)
    dataset = dataset.with_notes(*describe_omissions(dataset.omissions))
    dataset = with_whole_vocabulary(share_labels(unify_spellings(dataset)))
    return group_by_day(dataset, recorder_days(clip.path for clip in dataset.all_clips if not clip.group))


def paths_of(data: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = list(map(as_path, listed(data)))
    if not paths:
        raise UsageError("No data is given. Name a folder or a table.")
    if missing := [path for path in paths if not path.exists()]:
        raise HearaboutsError(f"There is no file or folder {some(missing)}.")
    return list(dict.fromkeys(paths))


def _read_source(source: Source) -> Dataset:
    path, named = source.path, source.named
    if path.is_dir():
        dataset = _read_public(source) or read_folder(path, named, lambda table: _read_table(Source(table, named)))
    elif reason := unsupported_reason(path):
        raise HearaboutsError(f"{path} cannot be read: {reason}.")
    elif is_audio(path):
        raise NoLabelsError(f"{path} is one recording. Give a folder of class folders, or a table of clips.")
    elif path.suffix.lower() not in WORKBOOKS and kind_of(path, named) is Kind.TRACK:
        dataset = read_label_file(path, Kind.TRACK, named)
    elif kind_of_sheet(source.sheet, named) is Kind.SELECTIONS and _is_label_file(source):
        dataset = read_label_file(path, Kind.SELECTIONS, named)
    else:
        dataset = _read_table(source)
        if is_review(source.sheet):  # all of its rows may have been skipped
            return dataset
    _check_has_clips(dataset)
    return dataset


def _check_has_clips(dataset: Dataset) -> None:
    if dataset.clips:
        return
    problem = f"{dataset.name} lists no clips."
    if dataset.background:
        problem = f"{dataset.name} has no label but {BACKGROUND}. Give it together with data that has classes."
    raise HearaboutsError(" ".join([problem, *describe_omissions(dataset.omissions)]))


def _with_eventless_used(dataset: Dataset) -> Dataset:
    """Among recordings annotated with events, an empty label file or row says that there are none, and so is used."""
    if not dataset.eventless:
        return dataset
    annotated = {recording.path for recording in annotated_recordings(dataset)}
    used = set()
    for clip in dataset.eventless:
        if clip.path in annotated:
            used |= {empty_file(Path(clip.origin)), no_label(clip.origin), unlabelled_recording(str(clip.path))}
    return replace(dataset, omissions=[omission for omission in dataset.omissions if omission not in used])


def _is_label_file(source: Source) -> bool:
    """Whether a table of segments is Raven's, or is named after its recording."""
    sheet = source.sheet
    if is_raven(sheet.headings):
        return sheet.has("Begin Path") or sheet.has("Begin File") or "file" not in sheet.roles
    return any(namesakes(source.path, recordings)[0] for recordings in scopes_around(source.path.parent))


def _read_table(source: Source) -> Dataset:
    dataset = _read_public(source) or read_table(source.sheet, source.named)
    return as_guesses(dataset) if looks_predicted(source.path, dataset) else dataset


def _read_public(source: Source) -> Dataset | None:
    for read in LAYOUTS:
        if dataset := read(source):
            return dataset
    if not source.path.is_dir():
        return None
    inside = [entry for entry in source.path.iterdir() if entry.is_dir() and not is_clutter(entry.name)]
    if len(inside) != 1 or inside[0].is_symlink():
        return None
    return _read_public(Source(inside[0], source.named))  # the folder that an archive was unpacked in


def _check_named(dataset: Dataset, named: Named) -> None:
    used = {(role, heading_key(heading)) for use in dataset.columns for role, heading in use.headings.items()}
    for role, heading in named.items():
        if heading and (role, heading_key(heading)) not in used:
            known = dict.fromkeys(name for use in dataset.columns for name in (*use.headings.values(), *use.unused))
            there = f"The columns are: {some(known, 20)}." if known else "No table is read."
            raise UsageError(f"{dataset.name} has no column '{heading}' to take as the {role}. {there}")
