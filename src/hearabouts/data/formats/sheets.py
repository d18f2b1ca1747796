"""The one place where tables are read: CSV, TSV and xlsx, as people save them."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hearabouts.errors import HearaboutsError, some
from hearabouts.text import uncell

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
_HEADER_WITHIN = 50  # rows of titles and notes that may come first

Columns = Mapping[str, Sequence[str]]  # what we need, and the headings that mean it, best first


@dataclass
class Sheet:
    path: Path
    headings: dict[str, str]  # for each column that was found, its heading as `heading_key` gives it
    rows: list[tuple[int, dict[str, str]]]  # row numbers as a spreadsheet shows them
    delimiter: str
    keys: list[str]  # all its headings

    def where(self, number: int) -> str:
        return f"{self.path}, row {number}"


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise HearaboutsError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a table.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise HearaboutsError(f"{path} is not UTF-8 text. Save the table as 'CSV UTF-8' or as xlsx.") from error


def read_sheet(path: Path, columns: Columns, required: Sequence[str]) -> Sheet:
    """Read the rows under the first header that has the required columns."""
    nearest: tuple[int, int, list[str], list[str]] = (-1, 0, [], list(required))
    try:
        for delimiter, source in _readings(path):
            rows = enumerate(source, 1)
            for _, header in itertools.islice(rows, _HEADER_WITHIN):
                keys = [heading_key(heading) for heading in header]
                found = {name: next((k for k in known if k in keys), "") for name, known in columns.items()}
                headings = {name: key for name, key in found.items() if key}
                missing = [name for name in required if name not in headings]
                if not missing:
                    sheet = Sheet(path, headings, [], delimiter, keys)
                    _fill(sheet, keys, rows)
                    return sheet
                nearest = max(nearest, (len(headings), len(header), header, missing), key=lambda n: n[:2])
    except csv.Error as error:
        raise HearaboutsError(f"{path} is not a readable table: {error}. Is a quotation mark left open?") from error
    _, _, header, missing = nearest
    raise HearaboutsError(
        f"{path} has no {' and no '.join(missing)} column. "
        f"Its columns are: {some(filter(None, header), 12) or 'none'}. "
        f"Name {'them' if missing[1:] else 'one'} {' and '.join(map(repr, missing))}."
    )


def _fill(sheet: Sheet, keys: list[str], rows: Iterable[tuple[int, list[str]]]) -> None:
    for name, key in sheet.headings.items():
        if keys.count(key) > 1:
            raise HearaboutsError(f"{sheet.path} has two columns named '{key}'. Keep one {name} column.")
    places = {name: keys.index(key) for name, key in sheet.headings.items()}
    for number, row in rows:
        if number > MAX_ROWS:
            raise HearaboutsError(f"{sheet.path} has more than the limit of {MAX_ROWS:,} rows.")
        if sheet.delimiter and any(row[place].count("\n") for place in places.values() if place < len(row)):
            raise HearaboutsError(f"{sheet.where(number)} has a line break in a cell. Is a quotation mark left open?")
        if sheet.delimiter and any(text.strip() for text in row[len(keys) :]):
            raise HearaboutsError(
                f"{sheet.where(number)} has more cells than the header. "
                f"Put quotation marks around a value that holds {sheet.delimiter!r}."
            )
        cells = {name: uncell(row[place]) if place < len(row) else "" for name, place in places.items()}
        is_header = all(heading_key(cells[name]) == key for name, key in sheet.headings.items())
        if any(text.strip() for text in cells.values()) and not is_header:
            sheet.rows.append((number, cells))


def _readings(path: Path) -> Iterator[tuple[str, Iterable[list[str]]]]:
    """The ways to read the file: each worksheet, or each delimiter."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        text = read_text(path)
        for delimiter in ",\t;|":
            yield delimiter, csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise HearaboutsError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GB for a table.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # some programs write wrong ones, which would hide rows
            yield "", [["" if v is None else str(v) for v in row] for row in page.iter_rows(values_only=True)]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise HearaboutsError(f"{path} is not a readable xlsx file: {error}") from error
