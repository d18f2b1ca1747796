"""What a format is, and the fields that several formats share."""

import csv
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, TextIO

from hearabouts.text import cell, one_line

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan


class Format(NamedTuple):
    name: str
    write: Callable[[Iterable["Prediction"], "Model", TextIO], None]
    write_events: Callable[[Iterable["SearchedSpan"], "Model", TextIO], None]
    suffixes: tuple[str, ...] = ()  # the endings of an output's name that choose this format
    one_recording: bool = False  # its rows name no recording, so each recording needs a file of its own


def events_in(spans: Iterable["SearchedSpan"]) -> Iterator["Prediction"]:
    """For formats that write an event as they write a segment."""
    for span in spans:
        yield from span.as_predictions()


def verdict(row: "Prediction") -> str:
    """A row's answer in words. What is no label stands in brackets, so that nobody trains on it."""
    if row.status == "ok":
        return "; ".join(row.labels or [row.label or ""])
    return f"(unsure: {row.label})" if row.status == "unsure" else f"({row.status})"


def clock_time(row: "Prediction") -> str:
    return row.time.isoformat() if row.time else ""


def seconds(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")


def number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def tab_field(text: str) -> str:
    """A field of a format that has no quoting. A spreadsheet would take a leading quotation mark for quoting."""
    return "'" + one_line(text) if text.startswith('"') else cell(one_line(text))


class CsvLines:
    """Makes CSV lines that end in many numbers. One `%` formats those several times as fast as a `csv.writer`."""

    def __init__(self, count: int, number_format: str) -> None:
        self._numbers, self._blanks = f",{number_format}" * count, "," * count
        self._quoted = csv.writer(SimpleNamespace(write=str)).writerow  # it returns what `write` returns

    def line(self, cells: Iterable[object], numbers: tuple[float, ...]) -> str:
        """With no numbers, their cells are blank."""
        start = self._quoted(cells).removesuffix("\r\n")
        return f"{start}{self._numbers % numbers if numbers else self._blanks}\r\n"
