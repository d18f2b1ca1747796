"""The record of a job in progress, from which a killed job goes on."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, Protocol

import msgspec

from hearabouts.destinations.receipts import write_all
from hearabouts.errors import HearaboutsError
from hearabouts.inference.events import Event
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.search import SearchedSpan
from hearabouts.jobs.identity import JobIdentity, check_same_job
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.request import Row
from hearabouts.model.card import Card
from hearabouts.storage import errors_naming

JOURNAL = "journal.jsonl"


class _Job(msgspec.Struct, tag="job", array_like=True):
    identity: JobIdentity


class _File(msgspec.Struct, tag="file", array_like=True):
    """The rows that follow are this recording's."""

    name: bytes  # a file's name need not be valid Unicode
    version: tuple[int, int] | None


class _Row(msgspec.Struct, tag="row", array_like=True):
    start_s: float
    end_s: float
    scores: list[float]  # in the order of the model's labels; none for silence
    familiarity: float | None
    level_dbfs: float | None
    time: datetime | None


class _Event(msgspec.Struct, array_like=True):
    start_s: float
    end_s: float
    label: str
    score: float
    level_dbfs: float
    time: datetime | None


class _Span(msgspec.Struct, tag="span", array_like=True):
    start_s: float
    end_s: float
    events: list[_Event]
    time: datetime | None


class _Finished(msgspec.Struct, tag="finished", array_like=True):
    """The recording has no more rows."""


_Entry = _Job | _File | _Row | _Span | _Finished
_DECODER = msgspec.json.Decoder(_Entry)


class RowCodec(Protocol[Row]):
    """Between a job's rows and the journal's entries."""

    def encode(self, row: Row) -> _Row | _Span: ...

    def decode(self, name: str, entry: Any) -> Row: ...


@dataclass(frozen=True)
class PredictionCodec:
    card: Card
    min_score: float | None

    def encode(self, row: Prediction) -> _Row:
        return _Row(row.start_s, row.end_s, list(row.scores.values()), row.familiarity, row.level_dbfs, row.time)

    def decode(self, name: str, entry: _Row) -> Prediction:
        row = Prediction(
            name,
            entry.start_s,
            entry.end_s,
            labels=self.card.labelling.detected({}, 0),
            level_dbfs=entry.level_dbfs,
            time=entry.time,
            thresholds=self.card.detector_thresholds,
        )
        if not entry.scores:
            return row
        return row.decided(dict(zip(self.card.labels, entry.scores, strict=True)), entry.familiarity, self.min_score)


class SpanCodec:
    def encode(self, row: SearchedSpan) -> _Span:
        events = [_Event(e.start_s, e.end_s, e.label, e.score, e.level_dbfs, e.time) for e in row.events]
        return _Span(row.start_s, row.end_s, events, row.time)

    def decode(self, name: str, entry: _Span) -> SearchedSpan:
        events = [Event(name, e.start_s, e.end_s, e.label, e.score, e.level_dbfs, e.time) for e in entry.events]
        return SearchedSpan(name, entry.start_s, entry.end_s, events, entry.time)


class History:
    """What a killed job had done. Its journal is read up to the first line that is torn or damaged."""

    def __init__(self, path: Path | None, identity: JobIdentity) -> None:
        """Refuses the journal of another job, or of recordings that have changed. Without a path it is empty."""
        self._path = path
        self.size = 0  # of the intact lines, in bytes
        self.rows_done: Counter[str] = Counter()
        self._is_finished: dict[str, bool] = {}
        name = ""
        for size, entry in _entries(path):
            self.size += size
            match entry:
                case _Job() if path:
                    check_same_job(entry.identity, identity, path.parent)
                case _File():
                    name = os.fsdecode(entry.name)
                    _check_unchanged(name, entry.version)
                    self._is_finished[name] = False
                case _Row() | _Span():
                    self.rows_done[name] += 1
                case _Finished():
                    self._is_finished[name] = True

    @property
    def names(self) -> list[str]:
        return list(self._is_finished)

    def left_to_do(self, names: Iterable[str]) -> list[str]:
        """The recording that was interrupted comes first, so that its rows stay together."""
        in_order = dict.fromkeys([*reversed(self.names), *names])
        return [name for name in in_order if not self._is_finished.get(name)]

    def rows(self, codec: RowCodec[Row]) -> Iterator[Row]:
        """They must be read before the resumed job adds its own to the journal."""
        name = ""
        for _, entry in _entries(self._path):
            if isinstance(entry, _File):
                name = os.fsdecode(entry.name)
            elif isinstance(entry, _Row | _Span):
                yield codec.decode(name, entry)


class Journal(Generic[Row]):
    """Writes JSON Lines after those of `history`: the job, then each recording with its rows."""

    def __init__(
        self, path: Path, identity: JobIdentity, history: History, failures: Failures, codec: RowCodec[Row]
    ) -> None:
        self._codec: RowCodec[Row] = codec
        self._path, self._failures = path, failures
        self._current: str | None = None
        self._file = path.open("ab", buffering=0)
        self._file.truncate(history.size)
        if not history.size:
            self._write(_Job(identity))

    def add(self, row: Row) -> None:
        if row.file in self._failures.by_file:
            return  # the failure cut this row short, and a resumed job may get further
        entries: list[_Entry] = []
        if row.file != self._current:
            if self._current is not None and self._current not in self._failures.by_file:
                entries.append(_Finished())  # a resumed job tries a recording that failed again
            self._current = row.file or ""
            entries.append(_File(os.fsencode(self._current), _version(self._current)))
        self._write(*entries, self._codec.encode(row))

    def close(self) -> None:
        self._file.close()

    def _write(self, *entries: _Entry) -> None:
        with errors_naming(self._path):
            write_all(self._file, b"\n".join(map(msgspec.json.encode, entries)) + b"\n")


def _entries(path: Path | None) -> Iterator[tuple[int, _Entry]]:
    """Each intact line's size in bytes, and its entry."""
    if path is None or not path.exists():
        return
    with path.open("rb") as file, suppress(msgspec.DecodeError, UnicodeDecodeError):
        for line in file:
            if line.endswith(b"\n"):
                yield len(line), _DECODER.decode(line)


def _version(name: str) -> tuple[int, int] | None:
    """A recording's size and time of change, or None if it has vanished."""
    with suppress(OSError):
        status = Path(name).stat()
        return status.st_size, status.st_mtime_ns
    return None


def _check_unchanged(name: str, recorded: tuple[int, int] | None) -> None:
    """The rows of a recording that has vanished are still true of it."""
    found = _version(name)
    if recorded and found and found != recorded:
        raise HearaboutsError(f"{name} has changed since its rows were made. Run without --resume to start again.")
