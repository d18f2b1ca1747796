"""Audacity's label tracks: a start, an end and a text in each line."""

import re
from pathlib import Path
from typing import NamedTuple

from hearabouts.data.clips import Omission
from hearabouts.data.formats.cells import is_no_answer
from hearabouts.data.formats.rows import Row, Rows, band_hz, checked_span, no_answer, point_label
from hearabouts.data.formats.seconds import Seconds
from hearabouts.data.formats.sheets import read_text, unquoted
from hearabouts.text import uncell

_TIME = r"[-+]?\d[\d.,:]*(?:[eE][-+]?\d+)?"
_POINT_TIME = r"[-+]?\d[\d.:]*"
_WORD = r"(?<![\d.])[^\W\d_].*"
_SCORE = re.compile(r"0[.,]\d+|1[.,]0+")
# Audacity writes tabs. Tracks that were typed or converted have other marks, and need a word to be told from numbers.
_FIRST_LINES = {
    "\t": re.compile(rf"{_TIME} *\t *{_TIME} *(\t.*)?"),
    ";": re.compile(rf"{_TIME} *; *{_TIME} *;[^;]*{_WORD}"),
    ",": re.compile(rf"{_POINT_TIME} *, *{_POINT_TIME} *,[^,]*{_WORD}"),
    " ": re.compile(rf"{_TIME}\s+{_TIME}\s.*{_WORD}"),
}
_TAB_WITH_WORD = re.compile(rf"{_TIME}\t{_TIME}\t[^\t]*{_WORD}")
_MOST_TITLES = 20


class Start(NamedTuple):
    titles: int  # lines above the first label
    delimiter: str


def start_of(text: str) -> Start | None:
    """Where a label track's rows start, and what separates their fields. None for any other text."""
    has_title = False
    for number, line in enumerate(text.replace('"', "").split("\n", _MOST_TITLES)[:_MOST_TITLES]):
        line = line.rstrip().lstrip(" ")
        if has_title and _TAB_WITH_WORD.fullmatch(line):
            return Start(number, "\t")
        if not has_title and (mark := next((m for m, row in _FIRST_LINES.items() if row.fullmatch(line)), None)):
            return Start(number, mark)
        if line.count("\t") >= 2:  # a header, which may give the columns other meanings
            break
        has_title = has_title or bool(line)
    return None


def read_track(path: Path) -> Rows:
    text = read_text(path)
    titles, delimiter = start_of(text) or Start(0, "\t")
    numbered = enumerate(text.split("\n")[titles:], titles + 1)
    rows = {number: _fields(line, delimiter) for number, line in numbered if line.strip()}
    # A line that starts with a backslash holds the frequency range of the label above it.
    lines = [(number, fields) for number, fields in rows.items() if fields[0] != "\\"]
    seconds = Seconds((time for _, fields in lines for time in fields[:2]), "\t")
    bands = {number - 1: band_hz(row[1], row[2], seconds) for number, row in rows.items() if row[0] == "\\"}
    results: list[Row | Omission] = []
    for number, (start, end, label, *_) in lines:
        where, label = f"{path}, row {number}", uncell(label)
        if is_no_answer(label):
            results.append(no_answer(where))
        elif span := checked_span(seconds(start, where), seconds(end, where), where):
            results.append(Row(where, "", (label,) if label.strip() else (), span, band_hz=bands.get(number)))
        else:
            results.append(point_label(where))
    further = [fields[3].strip() for _, fields in lines if "".join(fields[3:]).strip()]
    if further:
        are_scores = all(map(_SCORE.fullmatch, further))
        results.append(scores_in(str(path)) if are_scores else Omission("column", "it follows the label", str(path)))
    return Rows.of(results, [])


def scores_in(name: str) -> Omission:
    """BirdNET writes its confidence after each label."""
    return Omission("column", "it follows the label, and looks like a model's scores", name)


def _fields(line: str, delimiter: str) -> list[str]:
    """At least three. Only a tab ends the label, which may hold any other mark."""
    if line.count("\t") >= 2:
        return list(map(unquoted, line.strip(" ").split("\t")))
    first, *rest = re.split(r"\s+" if delimiter in " \t" else delimiter, line.strip(), maxsplit=2)
    return [unquoted(first), *(unquoted(field) for text in rest for field in text.split("\t")), "", ""]
