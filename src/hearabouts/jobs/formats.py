"""Writing predictions: a table for people, CSV, JSON Lines, Audacity labels and Raven selection tables."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from hearabouts.audio import SAMPLE_RATE
from hearabouts.errors import UsageError, suggest
from hearabouts.inference.prediction import Prediction
from hearabouts.text import cell, one_line

Writer = Callable[[Iterable[Prediction], Sequence[str], TextIO], None]


def write(rows: Iterable[Prediction], labels: Sequence[str], form: str, out: TextIO) -> None:
    """Write each row as it comes. `labels` are the model's."""
    check_format(form)
    FORMATS[form](rows, labels, out)


def check_format(form: str) -> None:
    if form not in FORMATS:
        raise UsageError(f"There is no format '{form}'. {suggest(form, FORMATS)}")


def format_for(path: Path | None) -> str:
    """The format that a file's name asks for."""
    if path and path.name.lower().endswith(".selections.txt"):
        return "raven"
    return {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}.get(path.suffix.lower() if path else "", "table")


def verdict(row: Prediction) -> str:
    """A row's answer in words. What is no label stands in brackets, so that nobody trains on it."""
    if row.status == "ok":
        return "; ".join(row.labels or [row.label or ""])
    return "(silent)" if row.status == "silent" else f"(unsure: {row.label})"


def _seconds(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _table(rows: Iterable[Prediction], labels: Sequence[str], out: TextIO) -> None:
    width = min(40, max(map(len, labels)) + len("(unsure: )"))

    def line(label: str, score: str, start: str, end: str, level: str, rest: str) -> None:
        out.write(one_line(f"{label:{width}}  {score:>5}  {start:>9}  {end:>9}  {level:>6}  {rest}") + "\n")

    line("label", "score", "start s", "end s", "dBFS", "file")
    for row in rows:
        rest = f"{row.file or ''}{f'  {row.time.isoformat()}' if row.time else ''}"
        line(
            cell(verdict(row)),
            _number(row.score, 2),
            f"{row.start_s:.2f}",
            f"{row.end_s:.2f}",
            _number(row.level_dbfs, 1),
            rest,
        )


def _csv(rows: Iterable[Prediction], labels: Sequence[str], out: TextIO) -> None:
    writer = csv.writer(out)
    head = ["file", "start_s", "end_s", "time", "status", "label", "score", "heard", "level_dbfs"]
    writer.writerow([*head, *(f"score_{label}" for label in labels)])
    for row in rows:
        place = [_seconds(row.start_s), _seconds(row.end_s), row.time.isoformat() if row.time else ""]
        answer = [row.status, cell(row.label or ""), _number(row.score, 6), cell(";".join(row.labels or ()))]
        scores = (_number(row.scores.get(label), 6) for label in labels)
        writer.writerow([cell(row.file or ""), *place, *answer, _number(row.level_dbfs, 2), *scores])


def _jsonl(rows: Iterable[Prediction], labels: Sequence[str], out: TextIO) -> None:
    for row in rows:
        out.write(json.dumps(row.to_dict(), ensure_ascii=False) + "\n")


def _audacity(rows: Iterable[Prediction], labels: Sequence[str], out: TextIO) -> None:
    for row in rows:
        out.write(f"{row.start_s:.6f}\t{row.end_s:.6f}\t{_field(verdict(row))}\n")


def _raven(rows: Iterable[Prediction], labels: Sequence[str], out: TextIO) -> None:
    """Begin Time counts through the whole sequence of files. Begin Path and File Offset name the place in one."""
    head = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
    head += ["Begin Path", "File Offset (s)", "Annotation", "Confidence", "Status", "Level (dBFS)", "Clock Time"]
    out.write("\t".join(head) + "\n")
    file, before, end = None, 0.0, 0.0
    for number, row in enumerate(rows, 1):
        if row.file != file:
            file, before = row.file, end
        end = before + row.end_s
        place = [number, "Spectrogram 1", 1, _seconds(before + row.start_s), _seconds(end), 0, SAMPLE_RATE // 2]
        source = [_field(row.file or ""), _seconds(row.start_s)]
        answer = [_field(verdict(row)), _number(row.score, 4), row.status, _number(row.level_dbfs, 2)]
        out.write("\t".join(map(str, [*place, *source, *answer, row.time.isoformat() if row.time else ""])) + "\n")


def _field(text: str) -> str:
    """These formats have no quoting, and a spreadsheet would take a leading quotation mark for one."""
    return "'" + one_line(text) if text.startswith('"') else cell(one_line(text))


FORMATS: dict[str, Writer] = {"table": _table, "csv": _csv, "jsonl": _jsonl, "audacity": _audacity, "raven": _raven}
