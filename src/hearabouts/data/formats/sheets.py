"""The one place where text and tables are read: CSV, TSV and xlsx, as people save them."""

import csv
import io
import itertools
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from hearabouts.audio.files import EXTENSIONS
from hearabouts.data.formats.headings import NUMBER, heading_key, is_raven, rank_of, role_of
from hearabouts.errors import HearaboutsError
from hearabouts.text import uncell

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
WORKBOOKS = (".xlsx", ".xlsm")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # text that is valid in an earlier one is hardly ever meant as a later one
_HEADER_WITHIN = 50  # rows of titles and notes that may come first
_AUDIO_SUFFIXES = tuple(EXTENSIONS)
_OPEN_QUOTE = "Is a quotation mark left open?"

Parser = Callable[[], Iterator[list[str]]]  # gives all rows of a file, each time that it is called


@dataclass(frozen=True)
class Sheet:
    """A table's header. Its rows are parsed when they are asked for, so that unused columns take no memory."""

    path: Path
    headings: tuple[str, ...]
    header_row: int  # counted from 1; 0 for a list without a header, whose headings follow from its first row
    delimiter: str  # empty for a workbook
    parse: Parser
    other_worksheets: tuple[str, ...] = ()  # those that list files too

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(heading_key, self.headings))

    @cached_property
    def roles(self) -> frozenset[str]:
        return frozenset(filter(None, map(role_of, self.headings)))

    def has(self, *headings: str) -> bool:
        return all(heading_key(heading) in self.keys for heading in headings)

    def where(self, number: int) -> str:
        return f"{self.path}, row {number}"

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its number as a spreadsheet shows it, and a cell for each heading."""
        width = len(self.headings)
        number = self.header_row
        try:
            for number, row in enumerate(itertools.islice(self.parse(), self.header_row, None), self.header_row + 1):
                text = "".join(row)
                if not text.strip() or self._is_header(row):
                    continue
                if len(row) > width or "\n" in text or number > MAX_ROWS:
                    self._check(number, row)
                cells = list(map(uncell, row)) if "'" in text else row
                yield number, cells if len(cells) == width else [*cells, *[""] * width][:width]
        except csv.Error as error:
            raise HearaboutsError(f"{self.where(number + 1)} cannot be read: {error}. {_OPEN_QUOTE}") from error

    def cells(self, *headings: str) -> Iterator[list[str]]:
        """The cells under some headings, row by row."""
        if lacking := [heading for heading in headings if not self.has(heading)]:
            raise HearaboutsError(f"{self.path} has no column '{lacking[0]}'.")
        places = [self.keys.index(heading_key(heading)) for heading in headings]
        return ([row[place].strip() for place in places] for _, row in self.rows())

    def files(self) -> list[str]:
        """The cells of the first column that names files."""
        heading = next((heading for heading in self.headings if role_of(heading) == "file"), "file")
        return [row[0] for row in self.cells(heading)]

    def _is_header(self, row: list[str]) -> bool:
        """Tables that were joined end to end repeat their header."""
        return row[0].strip("\ufeff ") == self.headings[0] and tuple(map(heading_key, row)) == self.keys

    def _check(self, number: int, row: list[str]) -> None:
        if number > MAX_ROWS:
            raise HearaboutsError(f"{self.path} has more than the limit of {MAX_ROWS:,} rows.")
        if not self.delimiter:
            return
        if any(self._swallows_rows(row, place) for place, text in enumerate(row) if "\n" in text):
            raise HearaboutsError(f"{self.where(number)} has a line break in a cell. {_OPEN_QUOTE}")
        if "".join(row[len(self.headings) :]).strip():
            raise HearaboutsError(
                f"{self.where(number)} has more cells than the header. "
                f"Put quotation marks around a value that holds {self.delimiter!r}."
            )

    def _swallows_rows(self, row: list[str], place: int) -> bool:
        """Whether the further lines of a cell are rows of the table, rather than a remark of several lines."""
        ranked = sorted(enumerate(self.headings), key=lambda pair: rank_of(pair[1]), reverse=True)
        known = list({role_of(heading): index for index, heading in ranked if role_of(heading)}.values())
        if place in known:  # the likeliest column of a role holds no remarks
            return True
        lines = [line.split(self.delimiter) for line in row[place].split("\n")[1:]]
        if any(map(names_audio, row)):
            return any(len(cells) > 1 and any(names_audio(text.strip('"')) for text in cells) for cells in lines)
        return any(len(cells) > max([1, *known]) or len(cells) == len(self.headings) for cells in lines)


def names_audio(text: str) -> bool:
    return text.strip().lower().endswith(_AUDIO_SUFFIXES)


def read_text(path: Path, most_bytes: int = -1) -> str:
    """A text file, or its start, with line feeds as its line ends."""
    from charset_normalizer import from_bytes

    if most_bytes < 0 and path.stat().st_size > MAX_BYTES:
        raise HearaboutsError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a table.")
    with path.open("rb") as file:
        content = file.read(most_bytes)
    if len(content) == most_bytes:
        while content and content[-1] >= 0x80:  # the start must not end within a character
            content = content[:-2]
    # The library's own ranking judges by the look of prose, and takes some short tables in UTF-8 for Windows-1252.
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    text = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default="\0"))
    if text.count("\0") > len(text) / 8:  # a few are padding
        raise HearaboutsError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text, as 'CSV UTF-8' or as xlsx."
        )
    return text.removeprefix("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def read_sheet(path: Path, named: Iterable[str] = (), text: str | None = None) -> Sheet:
    """Find a table's worksheet or delimiter, and its header: the row with the most known or `named` headings."""
    named_keys = frozenset(map(heading_key, named)) - {""}
    if path.suffix.lower() in WORKBOOKS:
        pages = {title: _with_header(path, "", rows.__iter__, named_keys) for title, rows in _worksheets(path)}
        best = max(pages, key=lambda title: pages[title][0], default=None)
        if best is None:
            raise HearaboutsError(f"{path} has no worksheet.")
        others = tuple(title for title, (fit, _) in pages.items() if fit.has_file and title != best)
        return replace(pages[best][1], other_worksheets=others)
    text = read_text(path) if text is None else text
    if any(is_raven(line.split("\t")) for line in itertools.islice(_lines(text), _HEADER_WITHIN)):
        return _with_header(path, "\t", partial(_parse_raven, text), named_keys)[1]
    readings = []
    for delimiter in ",\t;|":
        readings.append(_with_header(path, delimiter, partial(_parse_csv, text, delimiter), named_keys))
        if readings[-1][0].is_complete:
            break
    return max(readings, key=itemgetter(0))[1]


class _Fit(NamedTuple):
    """How much a row looks like a header."""

    is_complete: bool = False  # it has a file and a label
    has_file: bool = False
    known_headings: int = 0
    width: int = 0


def _with_header(path: Path, delimiter: str, parse: Parser, named_keys: frozenset[str]) -> tuple[_Fit, Sheet]:
    rows: dict[int, list[str]] = {}
    with suppress(csv.Error):  # under the right delimiter, `Sheet.rows` reports it with its row
        for number, row in enumerate(itertools.islice(parse(), _HEADER_WITHIN), 1):
            if "".join(row).strip():
                rows[number] = row
    best, header_row = _Fit(), 0
    headings: tuple[str, ...] = ()
    if any(map(names_audio, next(iter(rows.values()), ()))):
        widest = max((row for row in rows.values() if any(map(names_audio, row))), key=_width)
        best, headings = _Fit(False, True, 0, _width(widest)), _headings_for(widest)
    for number, row in rows.items():
        roles = set(filter(None, map(role_of, row)))
        named = named_keys.intersection(map(heading_key, row)) if named_keys else ()
        fit = _Fit({"file", "label"} <= roles, "file" in roles or bool(named), len(roles) + len(named), _width(row))
        if fit > best and not any(map(names_audio, row)):
            best, headings, header_row = fit, tuple(cell.strip() for cell in row), number
            if fit.is_complete:
                break
    if header_row and _has_row_names(headings, [row for number, row in rows.items() if number > header_row]):
        headings = ("", *headings)
    return best, Sheet(path, headings, header_row, delimiter, parse)


def _has_row_names(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R's write.table starts each row with its number, and gives those no heading."""
    file = next((place for place, heading in enumerate(headings) if role_of(heading) == "file"), None)
    if file is None or not rows:
        return False
    return all(len(row) == len(headings) + 1 and row[0].isdigit() and names_audio(row[file + 1]) for row in rows)


def _width(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _headings_for(row: Sequence[str]) -> tuple[str, ...]:
    """DCASE's lists have no header. Their rows are a file and a label, or a file, two times and a label."""
    file = next(place for place, text in enumerate(row) if names_audio(text))
    is_number = [bool(NUMBER.fullmatch(text.strip())) for text in row]
    start = next((place for place in range(len(row) - 2) if is_number[place] and is_number[place + 1]), None)
    headings = {file + 1: "label"} if start is None else {start: "start", start + 1: "end", start + 2: "label"}
    headings[file] = "file"
    return tuple(headings.get(place, f"column {place + 1}") for place in range(len(row)))


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _parse_csv(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)


def _parse_raven(text: str) -> Iterator[list[str]]:
    """Raven has no quoting, so a line is a row. A table that went through R or a spreadsheet has quoted cells."""
    for line in _lines(text):
        cells = line.rstrip("\n").split("\t")
        yield list(map(unquoted, cells)) if '"' in line else cells


def unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', text) else text


def _worksheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise HearaboutsError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GB for a table.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # some programs write wrong ones, which would hide rows
            rows = page.iter_rows(values_only=True)
            yield page.title, [["" if value is None else str(value) for value in row] for row in rows]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise HearaboutsError(f"{path} is not a readable xlsx file: {error}") from error
