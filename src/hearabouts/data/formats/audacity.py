"""Audacity's label tracks: a start, an end and a text in each line."""

import re
from pathlib import Path

from hearabouts.data.clips import Omission
from hearabouts.data.formats.cells import is_no_answer
from hearabouts.data.formats.rows import Row, Rows, band_hz, checked_span, no_answer, point_label
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import read_text, unquoted
from hearabouts.text import uncell

_TIME = r"[-+]?\d[\d.,:]*(?:[eE][-+]?\d+)?"
_POINT_TIME = r"[-+]?\d[\d.:]*"
# Audacity writes tabs. Tracks that were typed or converted have other marks, and need a word to be told from numbers.
_FIRST_LINES = {
    "\t": re.compile(rf"{_TIME} *\t *{_TIME} *(\t.*)?"),
    ";": re.compile(rf"{_TIME} *; *{_TIME} *;[^;]*[^\W\d_]{{2}}.*"),
    ",": re.compile(rf"{_POINT_TIME} *, *{_POINT_TIME} *,[^,]*[^\W\d_]{{2}}.*"),
    " ": re.compile(rf"{_TIME}\s+{_TIME}\s+.*[^\W\d_]{{2}}.*"),
}


def delimiter_of(text: str) -> str | None:
    """What separates the fields of a label track. None for any other text."""
    first = text.lstrip().partition("\n")[0].rstrip()
    return next((mark for mark, line in _FIRST_LINES.items() if line.fullmatch(first)), None)


def read_track(path: Path) -> Rows:
    text = read_text(path)
    delimiter = delimiter_of(text) or "\t"
    lines = [(number, _fields(line, delimiter)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    # A line that starts with a backslash holds the frequency range of the label above it.
    bands = {number - 1: band_hz(fields[1], fields[2]) for number, fields in lines if fields[0] == "\\"}
    lines = [(number, fields) for number, fields in lines if fields[0] != "\\"]
    seconds = Seconds((time for _, fields in lines for time in fields[:2]), "\t")
    results: list[Row | Omission] = []
    for number, (start, end, label, *_) in lines:
        where, label = f"{path}, row {number}", uncell(unquoted(label))
        if is_no_answer(label):
            results.append(no_answer(where))
        elif span := checked_span(seconds(start, where), seconds(end, where), where):
            results.append(Row(where, "", (label,) if label.strip() else (), span, band_hz=bands.get(number)))
        else:
            results.append(point_label(where))
    has_more = any("".join(fields[3:]).strip() for _, fields in lines)
    return Rows.of(results, [f"In {path}, the columns after the label are not used."] if has_more else [])


def _fields(line: str, delimiter: str) -> list[str]:
    """At least three. Only a tab ends the label, which may hold any other mark."""
    if line.count("\t") >= 2:
        return line.strip(" ").split("\t")
    first, *rest = re.split(r"\s+" if delimiter in " \t" else delimiter, line.strip(), maxsplit=2)
    return [first, *(field for text in rest for field in text.split("\t")), "", ""]
