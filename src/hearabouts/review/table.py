"""The table of decisions. Users edit it too, so it is read again before each change, and all their cells are kept."""

import codecs
import csv
import io
import math
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hearabouts.audio.files import Locator
from hearabouts.data.formats.headings import heading_key
from hearabouts.data.formats.reviews import is_contradictory, reviewed_label
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import WORKBOOKS, read_sheet
from hearabouts.data.recorder_days import recorder_days
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.review.decisions import Decision
from hearabouts.storage import real_path, replacing
from hearabouts.text import cell, uncell

COLUMNS = (
    *("file", "start_s", "end_s", "label", "group"),
    *("decision", "proposed", "proposed_score", "sampled", "proposed_by"),
)
_NEEDED = ("file", "start_s", "end_s", "label", "decision")
_RANDOM = "random"


def recording_path(path: Path) -> Path:
    """One spelling for each recording. A link keeps its own name, which may hold the recorder and the time."""
    return real_path(path.parent) / path.name


@dataclass(frozen=True)
class _Content:
    """Each row's cells as they were read, with its decision if it is one, and how the file is written."""

    head: Sequence[Sequence[str]] = (COLUMNS,)  # any titles, and the header
    rows: Sequence[tuple[Sequence[str], Decision | None]] = ()
    delimiter: str = ","
    decimal_mark: str = "."
    line_end: str = "\n"
    encoding: str = "utf-8"

    def to_bytes(self) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator=self.line_end)
        writer.writerows([*self.head, *(cells for cells, _ in self.rows)])
        return text.getvalue().encode(self.encoding)


class Table:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in WORKBOOKS or (path.exists() and not path.is_file()):
            raise UsageError(f"--labels must name a CSV file, and {path} is not one.")
        self.path = path
        self._folder = real_path(path.parent)
        self._bytes, self._content = b"", _Content()
        self.decisions: Sequence[Decision] = ()  # a new object after each change
        self.refresh()

    def refresh(self) -> None:
        """Take in what others have changed."""
        current = self._read_bytes()
        if current != self._bytes:
            self._hold(self._parse(current) if current.strip() else _Content(), current)

    def add(self, decisions: Sequence[Decision]) -> None:
        self._change(lambda rows: [*rows, *((self._cells(decision), decision) for decision in decisions)])

    def remove(self, decision: Decision) -> None:
        self._change(lambda rows: [row for row in rows if row[1] != decision])

    def _hold(self, content: _Content, written: bytes) -> None:
        self._content, self._bytes = content, written
        self.decisions = [decision for _, decision in content.rows if decision]

    def _read_bytes(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise self._unavailable("read", error) from error

    def _unavailable(self, verb: str, error: OSError) -> HearaboutsError:
        return HearaboutsError(
            f"{self.path} cannot be {verb}: {error.strerror}. If a spreadsheet has it open, close it and try again."
        )

    def _change(self, change: Callable[[Sequence], Sequence]) -> None:
        while True:
            self.refresh()
            content = replace(self._content, rows=change(self._content.rows))
            written = content.to_bytes()
            try:
                with suppress(_ChangedMeanwhile):
                    self._write(written)
                    return self._hold(content, written)
            except OSError as error:
                raise self._unavailable("written", error) from error

    def _write(self, written: bytes) -> None:
        target = real_path(self.path)
        with replacing(target) as temporary:
            with temporary.open("wb") as file:
                file.write(written)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                target.open("ab").close()  # renaming alone would replace a file that is read-only
                shutil.copymode(target, temporary)
            if self._read_bytes() != self._bytes:
                raise _ChangedMeanwhile
        _sync_folder(target.parent)

    def _parse(self, written: bytes) -> _Content:
        sheet = read_sheet(self.path)
        if lacking := [name for name in _NEEDED if not sheet.has(name)]:
            raise HearaboutsError(
                f"{self.path} is not a table of decisions: it has no column '{lacking[0]}'. It is left as it is. "
                "Put the column back, or give --labels another name."
            )
        header = [*sheet.headings, *(name for name in COLUMNS if not sheet.has(name))]
        places = {name: list(map(heading_key, header)).index(heading_key(name)) for name in COLUMNS}
        times = [text for pair in sheet.cells("start_s", "end_s") for text in pair]  # this refuses a malformed table
        parser = _RowParser(self._folder, Seconds(times, sheet.delimiter))
        lines = list(sheet.parse())
        rows = []
        for cells in lines[sheet.header_row :]:
            padded = [*cells, *[""] * (len(header) - len(cells))]
            rows.append((padded, parser.parse({name: uncell(padded[place]).strip() for name, place in places.items()})))
        has_commas = any("," in text for text in times) and not any("." in text for text in times)
        return _Content(
            [*lines[: sheet.header_row - 1], header],
            rows,
            sheet.delimiter,
            decimal_mark="," if has_commas else ".",
            line_end="\r\n" if b"\r" in written else "\n",
            encoding="utf-8" if _is_plain_utf8(written) else "utf-8-sig",  # the mark tells a spreadsheet of the change
        )

    def _cells(self, decision: Decision) -> list[str]:
        def number(value: float | None, decimals: int) -> str:
            return "" if value is None else f"{value:.{decimals}f}".replace(".", self._content.decimal_mark)

        file = self._written_path(decision.path)
        values = {
            "file": file,
            "start_s": number(decision.span[0], 2),
            "end_s": number(decision.span[1], 2),
            "label": decision.label,
            "group": recorder_days([decision.path]).get(decision.path, file),
            "decision": decision.verdict,
            "proposed": decision.proposed,
            "proposed_score": number(decision.score, 4),
            "sampled": _RANDOM if decision.is_random else "",
            "proposed_by": decision.model,
        }
        by_key = {heading_key(name): cell(value) for name, value in values.items()}
        return [by_key.pop(heading_key(heading), "") for heading in self._content.head[-1]]

    def _written_path(self, path: Path) -> str:
        """Relative if it lies below the table's folder, so that the two can move together."""
        if self.path.is_symlink() or not path.is_relative_to(self._folder):
            return str(path)
        relative = path.relative_to(self._folder).as_posix()
        return f"./{relative}" if relative.startswith(" ") else relative  # readers strip a cell's spaces


class _ChangedMeanwhile(Exception):
    """Another program saved the table while its new version was being written."""


class _RowParser:
    def __init__(self, folder: Path, seconds: Seconds) -> None:
        self._folder, self._seconds, self._locator = folder, seconds, Locator()
        self._path = cache(self._find)

    def parse(self, cells: dict[str, str]) -> Decision | None:
        """None for a row that names no part of a recording. It is `train` that tells of such rows."""
        try:
            start_s = self._seconds(cells["start_s"], "") if cells["start_s"] else 0.0
            end_s = self._seconds(cells["end_s"], "") if cells["end_s"] else math.inf
        except HearaboutsError:
            return None
        if not cells["file"] or "\0" in cells["file"] or end_s <= start_s:
            return None
        score = None
        with suppress(ValueError):
            score = float(cells["proposed_score"].replace(",", "."))
        label, verdict, proposed = cells["label"], cells["decision"], cells["proposed"]
        label = "" if is_contradictory(verdict, label, proposed) else reviewed_label(verdict, label)
        path, is_random = self._path(cells["file"]), cells["sampled"] == _RANDOM
        return Decision(path, (start_s, end_s), label, proposed, score, cells["proposed_by"], is_random)

    def _find(self, written: str) -> Path:
        return recording_path(self._locator.find(self._folder, written) or self._folder / written)


def _is_plain_utf8(written: bytes) -> bool:
    return not written.startswith(codecs.BOM_UTF8) and written.decode(errors="ignore").encode() == written


def _sync_folder(folder: Path) -> None:
    """Make the new name survive a power cut. Windows and some network drives cannot, and the file is there anyway."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
