"""The rows of a table or label file as typed values, before their recordings are looked for."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from hearabouts.data import BACKGROUND
from hearabouts.data.clips import PARTS, Clip, Omission, Part, normal_fold
from hearabouts.data.formats.cells import is_no_answer
from hearabouts.data.formats.columns import PRESENT, ColumnChoice
from hearabouts.data.formats.headings import is_raven, unit_s
from hearabouts.data.formats.reviews import is_contradictory, is_review, is_skipped, reviewed_label
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import Sheet
from hearabouts.errors import HearaboutsError, some
from hearabouts.text import label_key

_TIME_ROLES = ("start", "end", "duration", "file_offset")
_EARLIEST_S = -1.0  # a label that is dragged to the start of a track can begin a little before it
_ROUNDING_S = 0.01
_CHANNEL = re.compile(r"(\d{1,3})(\.0)?")
_MIX = "To mix all channels, pass --column channel= with no name."
_NO_TIME = ("", "na", "nan", "n/a", "null", "none")


class Row(NamedTuple):
    where: str
    file: str  # as written; empty in a label file that belongs to one recording
    cells: tuple[str, ...]  # each holds a label, or several
    span: tuple[float, float] | None = None
    channel: int | None = None
    band_hz: tuple[float, float] | None = None
    group: str = ""
    device: str = ""
    fold: str = ""
    part: Part = ""
    is_later_file: bool = False  # whether it lies beyond the first file of a sequence that Raven had open

    def clip(self, path: Path, labels: tuple[str, ...], source: Path) -> Clip:
        return Clip(
            path,
            self.file or path.name,
            labels,
            group=self.group,
            device=self.device,
            fold=self.fold,
            part=self.part,
            span=self.span,
            channel=self.channel,
            band_hz=self.band_hz,
            origin=self.where,
            source=source,
        )


@dataclass(frozen=True)
class Rows:
    rows: Sequence[Row]
    omissions: Sequence[Omission]
    notes: Sequence[str]

    @classmethod
    def of(cls, results: Sequence[Row | Omission], notes: Sequence[str]) -> "Rows":
        rows = [result for result in results if isinstance(result, Row)]
        return cls(rows, [result for result in results if isinstance(result, Omission)], notes)


class _Cells(NamedTuple):
    """A row's text under each role, which is empty if the table has no such column."""

    file: str
    folder: str
    base_folder: str
    label: str
    extra_labels: str
    start: str
    end: str
    duration: str
    file_offset: str
    channel: str
    low_hz: str
    high_hz: str
    group: str
    device: str
    fold: str
    split: str
    status: str
    heard: str
    decision: str
    proposed: str


def checked_span(start_s: float, end_s: float, where: str) -> tuple[float, float] | None:
    """None for a point in time."""
    if end_s < start_s:
        raise HearaboutsError(f"{where}: the end ({end_s:g} s) is before the start ({start_s:g} s).")
    if start_s < _EARLIEST_S:
        raise HearaboutsError(f"{where}: the start ({start_s:g} s) is before the start of the recording.")
    start_s = max(start_s, 0.0)
    return (start_s, end_s) if end_s > start_s else None


def point_label(where: str) -> Omission:
    return Omission("point label", "no length; make it a region", where)


def no_label(where: str) -> Omission:
    return Omission("row", "no label", where)


def no_answer(where: str) -> Omission:
    return Omission("row", "a model's answer was unsure or silent", where)


def read_rows(sheet: Sheet, choice: ColumnChoice, first_channel: int | None = None) -> Rows:
    """`first_channel` is the number by which the table's format calls it, if that is known."""
    places = {role: column.place for role, column in choice.by_role.items()}
    notes = []
    if choice.is_prediction and sheet.has("heard"):
        places["heard"] = sheet.keys.index("heard")
    if is_review(sheet):
        places |= {key: sheet.keys.index(key) for key in ("decision", "proposed") if sheet.has(key)}
    if "channel" in places and first_channel is None:
        first_channel = 0 if choice.by_role["channel"].values & {"0", "0.0"} else 1
        if not is_raven(sheet.headings) or first_channel == 0:
            notes.append(f"In {sheet.path}, segments are cut from their channel, counted from {first_channel}. {_MIX}")
    parser = _RowParser(sheet, choice, first_channel or 0)
    pick = itemgetter(*(places.get(role, len(sheet.headings)) for role in _Cells._fields))
    results: list[Row | Omission] = []
    for number, texts in sheet.rows():
        cells, where = _Cells._make(pick([*texts, ""])), sheet.where(number)
        if is_skipped(cells.decision, cells.label):
            continue
        flagged = [column.heading for column in choice.classes if texts[column.place].strip().lower() in PRESENT]
        results.append(parser.parse(cells, flagged or _label_cells(cells), where))
    return Rows.of(results, notes)


class _RowParser:
    def __init__(self, sheet: Sheet, choice: ColumnChoice, first_channel: int) -> None:
        times = {role: column for role, column in choice.by_role.items() if role in _TIME_ROLES}
        places = [column.place for column in times.values()]
        texts = (row[place] for _, row in sheet.rows() for place in places) if times else ()
        self._seconds = Seconds(texts, sheet.delimiter)
        self._units_s = {role: unit_s(column.heading) or 1.0 for role, column in times.items()}
        self._first_channel = first_channel
        # A long table repeats these texts, so each is worked out once and takes its memory once.
        self._path, self._group, self._fold = cache(_path), cache(label_key), cache(normal_fold)
        self._device, self._labels = cache(str.strip), cache(_filled)

    def parse(self, cells: _Cells, label_cells: Sequence[str], where: str) -> Row | Omission:
        labels = self._labels(*label_cells)
        if cells.status.strip().lower() in ("unsure", "silent"):
            return Omission("row", "the status is unsure or silent; once you have checked one, set it to ok", where)
        if is_no_answer(cells.label):
            return no_answer(where)
        if is_contradictory(cells.decision, cells.label, cells.proposed):
            return Omission("row", f"its label is the rejected one; write {BACKGROUND}, or change the decision", where)
        try:
            has_times = not (_is_no_time(cells.start) and _is_no_time(cells.end + cells.duration))
            span = self._span(cells, where) if has_times else None
            part, channel = _part(cells.split, where), self._channel(cells.channel, where)
        except HearaboutsError:
            if labels:
                raise
            return no_label(where)  # such as a line of totals under the table
        if has_times and span is None:
            return point_label(where)
        return Row(
            where,
            self._path(cells.base_folder, cells.folder, cells.file),
            labels,
            span,
            channel=channel,
            band_hz=band_hz(cells.low_hz, cells.high_hz, self._seconds) if cells.low_hz else None,
            group=self._group(cells.group),
            device=self._device(cells.device),
            fold=self._fold(cells.fold),
            part=part,
            is_later_file=bool(cells.file_offset) and self._differ(cells.file_offset, cells.start, where),
        )

    def _channel(self, text: str, where: str) -> int | None:
        if not text.strip():
            return None
        number = _CHANNEL.fullmatch(text.strip())
        if number is None:
            raise HearaboutsError(f"{where}: '{text}' is not a channel number. {_MIX}")
        return int(number[1]) - self._first_channel + 1

    def _differ(self, first: str, second: str, where: str) -> bool:
        if _is_no_time(first) or _is_no_time(second):
            return False
        return abs(self._seconds(first, where) - self._seconds(second, where)) > _ROUNDING_S

    def _span(self, cells: _Cells, where: str) -> tuple[float, float] | None:
        """An empty start or end is the start or end of the file."""
        seconds, units_s = self._seconds, self._units_s
        start_s = seconds(cells.start, where, units_s["start"]) if cells.start.strip() else 0.0
        end_s = math.inf
        if cells.end.strip():
            end_s = seconds(cells.end, where, units_s["end"])
        elif cells.duration.strip():
            end_s = round(start_s + seconds(cells.duration, where, units_s["duration"]), 9)
        if cells.file_offset.strip():  # Raven's times count from the start of a whole sequence of files
            offset_s = round(seconds(cells.file_offset, where), 9)
            start_s, end_s = offset_s, round(offset_s + (end_s - start_s), 9)
        return checked_span(start_s, end_s, where)


def band_hz(low: str, high: str, numbers: Seconds) -> tuple[float, float] | None:
    """The frequencies are written as the times are. They serve only a note, so odd ones are no error."""
    try:
        band = numbers(low, ""), numbers(high, "")
    except HearaboutsError:
        return None
    return band if 0 <= band[0] < band[1] else None


def _label_cells(cells: _Cells) -> tuple[str, str]:
    if cells.status.strip().lower() == "background" and not cells.label.strip():
        return BACKGROUND, ""
    # `predict` writes its best label, and all that it heard. A label that is not among those is the user's correction.
    if cells.heard and cells.label in cells.heard.split(";"):
        return cells.heard, ""
    return reviewed_label(cells.decision, cells.label), cells.extra_labels


def _filled(*cells: str) -> tuple[str, ...]:
    return tuple(filter(str.strip, cells))


def _path(base_folder: str, folder: str, file: str) -> str:
    if not (folder or base_folder) or not file.strip() or re.search(r"[\\/]", file):
        return file.strip()
    return "/".join(filter(None, map(str.strip, (base_folder, folder, file))))


def _is_no_time(text: str) -> bool:
    return text.strip().lower() in _NO_TIME


def _part(text: str, where: str) -> Part:
    key = text.strip().casefold()
    if key and key not in PARTS:
        raise HearaboutsError(f"{where}: the split '{text}' is not one of {some(dict.fromkeys(PARTS.values()))}.")
    return PARTS.get(key, "")
