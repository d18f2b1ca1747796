"""The record of a prediction job in progress, from which a killed job goes on."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from hearabouts.destinations.receipts import write_all
from hearabouts.errors import HearaboutsError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.identity import JobIdentity, check_same_job
from hearabouts.jobs.inputs import Failures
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


class _Finished(msgspec.Struct, tag="finished", array_like=True):
    """The recording has no more rows."""


_Entry = _Job | _File | _Row | _Finished
_DECODER = msgspec.json.Decoder(_Entry)


class History:
    """What a killed job had done. Its journal is read up to the first line that is torn or damaged."""

    def __init__(self, path: Path | None, identity: JobIdentity) -> None:
        """Refuses the journal of another job, or of recordings that have changed. Without a path it is empty."""
        self._path = path
        self.size = 0  # of the intact lines, in bytes
        self.segments_done: Counter[str] = Counter()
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
                case _Row():
                    self.segments_done[name] += 1
                case _Finished():
                    self._is_finished[name] = True

    @property
    def names(self) -> list[str]:
        return list(self._is_finished)

    def left_to_do(self, names: Iterable[str]) -> list[str]:
        """The recording that was interrupted comes first, so that its rows stay together."""
        in_order = dict.fromkeys([*reversed(self.names), *names])
        return [name for name in in_order if not self._is_finished.get(name)]

    def rows(self, model: Model, min_score: float | None) -> Iterator[Prediction]:
        """They must be read before the resumed job adds its own to the journal."""
        labels, name = model.labels, ""
        for _, entry in _entries(self._path):
            if isinstance(entry, _File):
                name = os.fsdecode(entry.name)
            if not isinstance(entry, _Row):
                continue
            row = Prediction(
                name,
                entry.start_s,
                entry.end_s,
                labels=model.card.labelling.detected({}, 0),
                level_dbfs=entry.level_dbfs,
                time=entry.time,
                thresholds=model.card.thresholds if model.card.is_detector else None,
            )
            if entry.scores:
                row = row.decided(dict(zip(labels, entry.scores, strict=True)), entry.familiarity, min_score)
            yield row


class Journal:
    """Writes JSON Lines after those of `history`: the job, then each recording with its rows."""

    def __init__(self, path: Path, identity: JobIdentity, history: History, failures: Failures) -> None:
        self._path, self._failures = path, failures
        self._current: str | None = None
        self._file = path.open("ab", buffering=0)
        self._file.truncate(history.size)
        if not history.size:
            self._write(_Job(identity))

    def add(self, row: Prediction) -> None:
        entries: list[_Entry] = []
        if row.file != self._current:
            if self._current is not None and self._current not in self._failures.by_file:
                entries.append(_Finished())  # a resumed job tries a recording that failed again
            self._current = row.file or ""
            entries.append(_File(os.fsencode(self._current), _version(self._current)))
        scores = list(row.scores.values())
        self._write(*entries, _Row(row.start_s, row.end_s, scores, row.familiarity, row.level_dbfs, row.time))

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
