"""Which column of a table is read as what: by the user's word, else by its heading and its content."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hearabouts.data.clips import PARTS, ColumnUse
from hearabouts.data.formats import headings as names
from hearabouts.data.formats.headings import NUMBER, ROLES, heading_key
from hearabouts.data.formats.sheets import Sheet, names_audio
from hearabouts.errors import HearaboutsError, UsageError, some, suggest

Columns = Mapping[str, str] | Iterable[str]  # as {"label": "species"} or ["label=species"]
Named = Mapping[str, str]  # the heading for each role; an empty one says that no column has the role

PRESENT = frozenset({"1", "1.0", "1,0", "true", "yes", "y", "x"})
_ABSENT = frozenset({"0", "0.0", "0,0", "false", "no", "n"})
_UNKNOWN = frozenset({"-1", "-1.0", "na", "nan", "n/a", "?"})
_TIMES = ("start", "end", "duration")
_VALUES_KEPT = 200
_BATCH_ROWS = 500


class MissingColumnError(HearaboutsError):
    """The table lacks a column that it needs."""


def parse_columns(columns: Columns) -> dict[str, str]:
    if isinstance(columns, Mapping):
        texts = [f"{role}={heading or ''}" for role, heading in columns.items()]
    else:
        texts = [columns] if isinstance(columns, str) else list(columns)
    named: dict[str, str] = {}
    for text in texts:
        role, equals, heading = text.partition("=")
        role, heading = role.strip().lower(), heading.strip()
        if not equals:
            raise UsageError(f"'{text}' does not name a column. Write ROLE=NAME, such as label=species.")
        if role not in ROLES:
            raise UsageError(f"A column cannot have the role '{role}'. {suggest(role, ROLES)}")
        if named.setdefault(role, heading) != heading:
            raise UsageError(f"Both '{named[role]}' and '{heading}' are named as the {role}. Choose one.")
    return named


@dataclass(frozen=True)
class Column:
    place: int
    heading: str
    filled: int  # how many of its cells are not empty
    values: frozenset[str]  # the first few different ones, in lower case

    @property
    def key(self) -> str:
        return heading_key(self.heading)

    @property
    def is_numeric(self) -> bool:
        return 2 * sum(NUMBER.fullmatch(value) is not None for value in self.values) >= max(1, len(self.values))


@dataclass(frozen=True)
class ColumnChoice:
    by_role: Mapping[str, Column]
    classes: Sequence[Column]  # in a table that has a column for each class, and none for the label
    unused: Sequence[Column]
    notes: Sequence[str]
    is_prediction: bool  # whether `predict` wrote the table

    def use_in(self, sheet: Sheet) -> ColumnUse:
        headings = {role: column.heading for role, column in self.by_role.items()}
        if self.classes:
            headings["classes"] = some((column.heading for column in self.classes), 12)
        unused = tuple(column.heading or f"column {column.place + 1}" for column in self.unused)
        return ColumnUse(sheet.path, headings, unused)


def choose_columns(sheets: Sequence[Sheet], named: Named, needs_file: bool = True) -> ColumnChoice:
    """One choice for tables that have the same headings, so that they are all read alike."""
    sheet = sheets[0]
    columns = _profile(sheets)
    by_key = {column.key: column for column in columns if column.key}
    fixed = {role: by_key[heading_key(name)] for role, name in named.items() if heading_key(name) in by_key}
    ruled_out = {role for role, name in named.items() if not name}
    free = [column for column in columns if column not in fixed.values()]
    candidates = _candidates(free, fixed, ruled_out)
    chosen = {role: rivals[0] for role, rivals in candidates.items()} | fixed
    is_prediction = "status" in chosen and (sheet.has("score") or sheet.has("confidence"))
    if is_prediction:
        ruled_out |= {"channel"} - fixed.keys()  # Raven needs a channel, but the answer is for the mix of all
    if not is_prediction or names.is_raven(sheet.headings):  # there the label itself says `(unsure: ...)`
        ruled_out.add("status")
    chosen = {role: column for role, column in chosen.items() if role not in ruled_out}
    for role, column in chosen.items():
        if sheet.keys.count(column.key) > 1:
            raise HearaboutsError(f"{sheet.path} has two columns named '{column.heading}'. Keep one {role} column.")
    classes = [] if "label" in chosen else _class_columns([c for c in free if c not in chosen.values()])
    missing = ["file"] if needs_file and "file" not in chosen else []
    if "label" not in chosen and not classes:
        missing.append("label")
    if missing:
        raise MissingColumnError(
            f"{sheet.path} has no {' and no '.join(missing)} column. "
            f"Its columns are: {some(filter(None, sheet.headings), 12) or 'none'}. "
            f"Choose with {' '.join(f'--column {role}=NAME' for role in missing)}."
        )
    used = {column.place for column in (*chosen.values(), *classes)}
    if is_prediction and sheet.has("heard"):  # `read_rows` takes a multi-label model's labels from it
        used.add(sheet.keys.index("heard"))
    unused = [column for column in columns if column.place not in used and (column.heading or column.filled)]
    _check_times(sheet, chosen, [] if "start" in ruled_out else unused)
    notes = [
        f"of the columns {some(column.heading for column in rivals)}, '{rivals[0].heading}' is taken as the {role}. "
        f"To choose, pass --column {role}=NAME."
        for role, rivals in candidates.items()
        if role in ROLES and any(column.filled for column in rivals[1:]) and not _is_raven_pair(rivals)
    ]
    if not sheet.header_row and unused:
        read_as = ", ".join(sheet.headings)
        notes.append(f"there is no header. The columns are read as {read_as}, of which the numbered are not used.")
    if classes:
        others = f" The columns {some(column.heading for column in unused)} are not." if unused else ""
        notes.append(f"the columns {some((column.heading for column in classes), 12)} are taken as classes.{others}")
    if unknown := sorted({value for column in classes for value in column.values & _UNKNOWN}):
        notes.append(f"a class counts as absent where its column says {some(map(repr, unknown))}.")
    if is_prediction:
        notes.append("the labels are a model's guesses, unless you have checked them.")
    else:
        notes += _notes_on_unused(sheet, unused, ruled_out)
    notes += [
        f"rows keep their label even where '{column.heading}' says no. Delete those whose label does not hold."
        for column in unused
        if names.looks_like_verdict(column.heading) and column.values & _ABSENT
    ]
    where = some((each.path for each in sheets), 1)
    by_role = dict(sorted(chosen.items(), key=lambda pair: pair[1].place))
    return ColumnChoice(by_role, classes, unused, [f"In {where}, {note}" for note in notes], is_prediction)


def _profile(sheets: Sequence[Sheet]) -> list[Column]:
    headings = sheets[0].headings
    filled = [0] * len(headings)
    values: list[set[str]] = [set() for _ in headings]
    rows = (row for sheet in sheets for _, row in sheet.rows())
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        for place, cells in enumerate(zip(*batch, strict=True)):
            texts = list(filter(None, map(str.strip, cells)))
            filled[place] += len(texts)
            if len(values[place]) < _VALUES_KEPT:
                values[place].update(map(str.lower, set(texts)))
    return [Column(place, heading, filled[place], frozenset(values[place])) for place, heading in enumerate(headings)]


def _candidates(columns: Sequence[Column], fixed: Mapping[str, Column], ruled_out: set[str]) -> dict[str, list[Column]]:
    """For each role that is still open, the columns that could have it, with the best first."""
    found: dict[str, list[Column]] = {}
    for column in sorted(columns, key=lambda column: (not column.filled, names.rank_of(column.heading))):
        role = names.role_of(column.heading)
        if role and _suits(column, role):
            found.setdefault(role, []).append(column)
    offsets = [column for column in found.get("end", []) if names.is_offset(column.heading)]
    ends = [column for column in found.get("end", []) if column not in offsets]
    if offsets and "start" not in (*found, *fixed) and (ends or {"end", "duration"} & {*found, *fixed}):
        found |= {"start": offsets, "end": ends}
    closed = {*fixed, *ruled_out}
    if "start" in ruled_out:
        closed.update(_TIMES)
    if "start" not in (*found, *fixed) or "start" in ruled_out:
        closed.update(["duration", "channel", "file_offset"])  # without segments, these only describe the file
    if "duration" in fixed:
        closed.add("end")
    elif "end" in fixed or (found.get("end") and "end" not in closed):
        closed.add("duration")
    if "file" in found:
        found["file"].sort(key=_file_merit, reverse=True)
    if "label" in found:
        most = max(column.filled for column in found["label"])
        found["label"].sort(key=lambda column: _label_merit(column, most, "start" in found), reverse=True)
    return {role: rivals for role, rivals in found.items() if rivals and role not in closed}


def _suits(column: Column, role: str) -> bool:
    """Whether the content bears out a heading that could also mean something else."""
    if role == "split" and column.key != "split":
        return column.values <= PARTS.keys()
    if role in ("duration", "channel") or column.key in ("from", "to"):
        return column.is_numeric or not column.values
    if role == "status":
        return not column.values.isdisjoint({"ok", "unsure", "silent", "background"})
    return True


def _file_merit(column: Column) -> tuple[bool, bool]:
    files = list(filter(names_audio, column.values))
    return bool(files), any("/" in name or "\\" in name for name in files) and column.key != "file"


def _label_merit(column: Column, most_filled: int, is_timed: bool) -> tuple[bool, int, bool, bool]:
    """A label is in nearly every row, differs between rows, and unlike a remark it comes up again."""
    is_named_so = column.key in ("label", "labels") or (is_timed and column.key == "eventlabel")
    repeats = len(column.values) < min(column.filled, _VALUES_KEPT)
    return is_named_so and 2 * column.filled >= most_filled, column.filled, len(column.values) > 1, repeats


def _is_raven_pair(rivals: Sequence[Column]) -> bool:
    return {column.key for column in rivals} == {"beginpath", "beginfile"}


def _class_columns(columns: Sequence[Column]) -> list[Column]:
    """A single column of ones and zeros is likelier a mark, such as `checked`, than a class."""
    flags = [column for column in columns if column.values and column.values <= PRESENT | _ABSENT | _UNKNOWN]
    flags = [column for column in flags if not names.looks_like_number_or_mark(column.heading)]
    return [column for column in flags if column.values & PRESENT] if len(flags) > 1 else []


def _check_times(sheet: Sheet, chosen: Mapping[str, Column], unused: Sequence[Column]) -> None:
    times = [chosen[role] for role in _TIMES if role in chosen]
    way_out = "To use whole files, pass --column start= with no name."
    if unclear := [column.heading for column in times if names.unit_s(column.heading) is None]:
        raise HearaboutsError(f"{sheet.path}: '{unclear[0]}' does not count in seconds. Convert it. {way_out}")
    if times and ("start" not in chosen or len(times) == 1):
        raise HearaboutsError(
            f"{sheet.path} has the column '{times[0].heading}', but a segment needs a start and an end or duration. "
            f"Name them with --column start=NAME and --column end=NAME. {way_out}"
        )
    edges = [column.heading for column in unused if names.looks_like_edge(column.heading) and column.is_numeric]
    if edges and not times:
        raise HearaboutsError(
            f"{sheet.path}: it is unclear what the times in {some(map(repr, edges))} mean. If they are seconds from "
            f"the start of each file, name them with --column start=NAME and --column end=NAME. {way_out}"
        )


def _notes_on_unused(sheet: Sheet, unused: Sequence[Column], ruled_out: set[str]) -> list[str]:
    filled = [column for column in unused if column.filled]
    kinds = {
        "start": ("a time", [c for c in filled if names.looks_like_time(c.heading)]),
        "split": ("a split", [c for c in filled if names.looks_like_split(c.heading) or _holds_parts(c)]),
        "extra_labels": ("a further label", [c for c in filled if names.looks_like_further_label(c.heading)]),
        "channel": ("a channel", [c for c in filled if c.key == "channel"]),
    }
    if names.is_raven(sheet.headings):
        del kinds["start"]  # Raven's further times are measurements of the selection
    return [
        f"{some(repr(column.heading) for column in columns)} could be {kind}, but is not used. "
        f"To use a column, pass --column {role}=NAME."
        for role, (kind, columns) in kinds.items()
        if columns and role not in ruled_out
    ]


def _holds_parts(column: Column) -> bool:
    return len({PARTS[value] for value in column.values if value in PARTS}) > 1
