"""Clips from a table that names a file in each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hearabouts.audio.files import unsupported_reason
from hearabouts.data.clips import Clip, Dataset, Omission
from hearabouts.data.formats.cells import read_cells
from hearabouts.data.formats.columns import ColumnChoice, Named, choose_columns
from hearabouts.data.formats.finder import Recordings, find_files
from hearabouts.data.formats.reviews import is_review
from hearabouts.data.formats.rows import Row, no_label, read_rows
from hearabouts.data.formats.sheets import Sheet, names_audio
from hearabouts.errors import HearaboutsError
from hearabouts.storage import as_path
from hearabouts.text import counted

_PLURALS = ("labels", "tags", "eventlabels", "classes", "categories", "events")


@dataclass(frozen=True)
class Dialect:
    """What is known about the tables of one data set or program."""

    name: str = "table"
    columns: Named = field(default_factory=dict)  # unless the user names another, or a column has the role's name
    audio_folders: Sequence[str] = ()  # where its recordings may lie, from the table's folder
    first_channel: int | None = None
    lists_all_events: bool = True  # if not, what lies between its segments is unknown
    may_be_missing: Callable[[str], bool] = lambda _: False  # takes a path as the table writes it


PLAIN = Dialect()


def read_table(sheet: Sheet, named: Named, dialect: Dialect = PLAIN) -> Dataset:
    usual = {role: heading for role, heading in dialect.columns.items() if not (heading and sheet.has(role))}
    choice = choose_columns([sheet], {**usual, **named})
    table = read_rows(sheet, choice, dialect.first_channel)
    is_plural = "label" in choice.by_role and choice.by_role["label"].key in _PLURALS
    cells = read_cells({cell: row.where for row in reversed(table.rows) for cell in row.cells}, is_plural)
    omissions = list(table.omissions)
    for title in sheet.other_worksheets:
        omissions.append(Omission("worksheet", "only one sheet of a workbook is read", f"'{title}' in {sheet.path}"))
    rows = []
    for row in table.rows:
        if not row.cells and not (row.file and (cells.are_lists or choice.classes)):
            omissions.append(no_label(row.where))
        elif not row.file:
            raise HearaboutsError(f"{row.where} has no file. Fill it in, or delete the row.")
        else:
            rows.append(row)
    files, file_omissions, file_notes = _find_recordings(rows, sheet.path, dialect)
    return Dataset(
        sheet.path,
        dialect.name,
        [row.clip(files[row.file], cells.labels_in(row.cells), sheet.path) for row in rows if row.file in files],
        notes=[*choice.notes, *table.notes, *cells.notes, *file_notes],
        label_files=[sheet.path],
        omissions=[*omissions, *file_omissions],
        columns=[choice.use_in(sheet)],
        partial_sources=[] if dialect.lists_all_events and not _is_selective(sheet, choice) else [sheet.path],
        eventless=_eventless(table.rows, sheet, choice, dialect),
    )


def _eventless(rows: Sequence[Row], sheet: Sheet, choice: ColumnChoice, dialect: Dialect) -> list[Clip]:
    """DCASE's event lists give a recording without events a row that has only its name.

    In other tables, such a row is as likely one that nobody has labelled yet.
    """
    label = choice.by_role.get("label")
    if label is None or label.key != "eventlabel" or "start" not in choice.by_role:
        return []
    bare = [row for row in rows if row.file and not row.cells and not row.span]
    files = _find_recordings(bare, sheet.path, replace(dialect, may_be_missing=lambda _: True))[0] if bare else {}
    return [row.clip(files[row.file], (), sheet.path) for row in bare if row.file in files]


def _is_selective(sheet: Sheet, choice: ColumnChoice) -> bool:
    """Whether `review`, `predict` or `evaluate --per-clip` wrote the table, and so chose its segments."""
    return is_review(sheet) or choice.is_prediction or sheet.has("predicted", "correct")


def scopes_around(folder: Path) -> Iterator[Recordings]:
    """Where to search for recordings: below a table's folder, or up to two levels above one that holds no audio."""
    homes = as_path("~").parents
    above = [parent for parent in folder.resolve().parents[:2] if parent not in homes and parent != parent.parent]
    for scope in map(Recordings, [folder, *above]):
        yield scope
        if not scope.is_empty:
            return


def _find_recordings(
    rows: Sequence[Row], table: Path, dialect: Dialect
) -> tuple[dict[str, Path], list[Omission], list[str]]:
    origins: dict[str, str] = {}
    for row in rows:
        origins.setdefault(row.file, row.where)
    known = [table.parent / folder for folder in dialect.audio_folders if (table.parent / folder).is_dir()][:1]
    scopes = map(Recordings, known) if known else scopes_around(table.parent)
    files, searched = find_files(origins, table.parent, scopes, known)
    omissions = []
    for name in origins:
        if not names_audio(name) and (reason := unsupported_reason(Path(name))):
            omissions.append(Omission("recording", reason, name))
            files.pop(name, None)
        elif name not in files and dialect.may_be_missing(name):
            omissions.append(Omission("recording", f"listed in {table.name}, but not there", name))
        elif name not in files:
            others = len(origins) - len(files) - 1
            raise HearaboutsError(
                f"{origins[name]}: there is no file '{name}'{f' ({others:,} more are missing)' if others else ''}. "
                "Paths are absolute, or relative to the table."
            )
    notes = []
    if searched and not known and searched[0] in files:
        notes.append(
            f"{table} names {counted(len(searched), 'recording')} that a search had to find, "
            f"such as '{searched[0]}' at {files[searched[0]]}."
        )
    return files, omissions, notes
