"""Segments from the label files among recordings: Audacity's tracks, Raven's selection tables, and their like."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from hearabouts.data.clips import Clip, ColumnUse, Dataset, Omission
from hearabouts.data.formats import audacity
from hearabouts.data.formats.columns import MissingColumnError, Named, choose_columns
from hearabouts.data.formats.finder import Recordings, find_files, only_one
from hearabouts.data.formats.headings import is_raven
from hearabouts.data.formats.rows import Rows, no_label, read_rows
from hearabouts.data.formats.sheets import WORKBOOKS, Sheet, read_sheet, read_text
from hearabouts.errors import HearaboutsError, some

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".lab", ".ann", *WORKBOOKS)
_HEAD_BYTES = 1 << 14
_MOST_NOTES = 10
_SEQUENCE_COLUMNS = ("beginpath", "beginfile")
_NAME_ENDING = re.compile(r"\.[^.]*$|[ _-]+\(?[^\W\d_]+\)?$")
_WORDS = "(labels?|audacity|raven|annotations?|selections?|table|track)"
_LEADING_WORD = re.compile(rf"(?i)^{_WORDS}[ _-]+")
_LABEL_WORDS = re.compile(rf"(?i)([ _-]*{_WORDS}[ _-]*)*(\..*)?")


class Kind(Enum):
    TRACK = auto()  # as Audacity writes it
    SELECTIONS = auto()  # a table of Raven's, or any other table of one recording's segments
    TABLE = auto()  # a table that names files, and so is a data set of its own
    EMPTY = auto()
    OTHER = auto()


def kind_of(path: Path, named: Named) -> Kind:
    """What a text file or workbook holds, by its first lines."""
    try:
        if path.suffix.lower() in WORKBOOKS:
            return kind_of_sheet(read_sheet(path, named.values()), named)
        head = read_text(path, _HEAD_BYTES)
    except HearaboutsError:
        return Kind.OTHER
    if not head.strip():
        return Kind.EMPTY
    return Kind.TRACK if audacity.start_of(head) else kind_of_sheet(read_sheet(path, named.values(), head), named)


def kind_of_sheet(sheet: Sheet, named: Named) -> Kind:
    roles = _roles_in(sheet, named)
    if is_raven(sheet.headings):
        return Kind.SELECTIONS
    if "file" in roles and len(sheet.headings) > 1:
        return Kind.TABLE
    return Kind.SELECTIONS if "start" in roles and not roles.isdisjoint({"end", "duration"}) else Kind.OTHER


def _roles_in(sheet: Sheet, named: Named) -> frozenset[str]:
    return sheet.roles | {role for role, heading in named.items() if heading and sheet.has(heading)}


def read_annotations(kinds: Mapping[Path, Kind], recordings: Recordings, named: Named) -> Dataset:
    """Read the tracks and selection tables among some files. A clip's one label is its cell, as it is written."""
    parts = []
    by_headings: dict[tuple[str, ...], list[Sheet]] = defaultdict(list)
    omissions: list[Omission] = []
    notes: list[str] = []
    columns: list[ColumnUse] = []
    empty_files: list[Path] = []
    for path, kind in kinds.items():
        if kind is Kind.EMPTY:
            empty_files.append(path)
        if kind not in (Kind.TRACK, Kind.SELECTIONS):
            continue
        sheet = read_sheet(path, named.values()) if kind is Kind.SELECTIONS else None
        if not (sheet and "file" in _roles_in(sheet, named)) and not namesakes(path, recordings)[0]:
            omissions.append(_orphan(path))
        elif sheet is None:
            parts.append(_place(path, audacity.read_track(path), recordings))
        elif any(sheet.rows()):
            by_headings[sheet.keys].append(sheet)
        else:
            omissions.append(empty_file(path))
            empty_files.append(path)
    for sheets in by_headings.values():
        try:
            choice = choose_columns(sheets, named, needs_file=False)
        except MissingColumnError:
            reason = f"no label column among {some(sheets[0].headings, 20)}; choose one with --column label=NAME"
            omissions += (Omission("label file", reason, str(sheet.path)) for sheet in sheets)
            continue
        notes += choice.notes
        columns += map(choice.use_in, sheets)
        file = choice.by_role.get("file")
        lacks_offsets = file is not None and file.key in _SEQUENCE_COLUMNS and "file_offset" not in choice.by_role
        parts += (_place(sheet.path, read_rows(sheet, choice), recordings, lacks_offsets) for sheet in sheets)
    own_notes = [note for part in parts for note in part.notes]
    notes += own_notes[:_MOST_NOTES]
    if own_notes[_MOST_NOTES:]:
        notes.append(f"There are {len(own_notes) - _MOST_NOTES:,} more such notes on label files.")
    clips: dict[object, Clip] = {}
    for part in parts:
        for clip in part.clips:  # Raven lists a selection once for each view
            clips.setdefault((clip.path, clip.span, clip.channel, clip.labels), clip)
    return Dataset(
        recordings.root,
        "annotated recordings",
        list(clips.values()),
        notes=notes,
        omissions=[*omissions, *(omission for part in parts for omission in part.omissions)],
        columns=columns,
        eventless=[clip for path in empty_files for clip in _eventless(path, recordings)],
    )


def _eventless(label_file: Path, recordings: Recordings) -> list[Clip]:
    """The recording that an empty label file is named after, if that is clear."""
    fits = namesakes(label_file, recordings)[0]
    if len({fit.parent for fit in fits}) != 1:
        return []
    return [Clip(fits[0], fits[0].name, (), origin=str(label_file), source=recordings.root)]


def empty_file(path: Path) -> Omission:
    return Omission("label file", "it is empty", str(path))


def _orphan(path: Path) -> Omission:
    return Omission("label file", "no recording has its name", str(path))


def namesakes(path: Path, recordings: Recordings) -> tuple[list[Path], str]:
    """The recordings that a label file is named after, and the rest of its name: dawn_labels.txt is dawn.wav's."""
    folder = "/".join(recordings.parts_below(path.parent))
    for stem in _stems(path.stem):
        if fits := recordings.fitting(f"{folder}/{stem}", path.parent):
            exact = [fit for fit in fits if stem in (fit.stem, fit.name)]
            return exact or fits, path.stem.replace(stem, "", 1)
    return [], ""


def _stems(stem: str) -> Iterator[str]:
    """Ever shorter names. A number at the end is kept, as take_2 is another recording than take."""
    yield stem
    stem = _LEADING_WORD.sub("", stem)
    while stem:
        yield stem
        stem = _NAME_ENDING.sub("", stem, count=1) if _NAME_ENDING.search(stem) else ""


def _place(path: Path, table: Rows, recordings: Recordings, lacks_offsets: bool = False) -> Dataset:
    """Give each row of a label file its recording: the one that the row names, or else the file's namesake."""
    rows = [row for row in table.rows if row.cells]
    omissions = [*table.omissions, *(no_label(row.where) for row in table.rows if not row.cells)]
    notes = list(table.notes)
    origins = {row.file: row.where for row in reversed(rows)}
    named = {row.file for row in table.rows} - {""}
    found, _ = find_files({name: where for name, where in origins.items() if name}, path.parent, [recordings])
    files = {name: _own_copy(file, recordings) for name, file in found.items()}
    fits, rest = namesakes(path, recordings)
    if lacks_offsets and (len(named) > 1 or (fits and not set(files.values()) <= set(fits))):
        raise HearaboutsError(f"{path} covers several files, so it needs Raven's column 'File Offset (s)'.")
    if "" in origins and named:
        if len(named) > 1:
            raise HearaboutsError(f"{origins['']} has no file. Fill it in, or delete the row.")
        if files:
            files[""] = next(iter(files.values()))
    # A table of one recording still belongs to it when both have been renamed.
    if not files and fits and len(named) <= 1 and not any(row.is_later_file for row in rows):
        if len({fit.parent for fit in fits}) > 1:
            only_one(fits, str(path), path.stem)
        files = dict.fromkeys(origins, fits[0])
        if named or fits[1:] or not _LABEL_WORDS.fullmatch(rest):
            notes.append(f"By its name, {path} is taken to label {fits[0]}.")
    for name in sorted(origins.keys() - files.keys()):
        if name:
            omissions.append(Omission("recording", "it has labels, but is not there", f"{name} (in {path})"))
        elif not named:
            omissions.append(_orphan(path))
    clips = [row.clip(files[row.file], row.cells, recordings.root) for row in rows if row.file in files]
    return Dataset(path, "", clips, notes=notes, omissions=omissions)


def _own_copy(file: Path, recordings: Recordings) -> Path:
    """The recording as the folder lists it. A table's full paths may still lead to where a folder was copied from."""
    fits = recordings.fitting(str(file), file.parent)
    same = (fit for fit in fits if fit.is_file() and (fit.samefile(file) or filecmp.cmp(fit, file, shallow=False)))
    return file if file in fits else next(same, file)
