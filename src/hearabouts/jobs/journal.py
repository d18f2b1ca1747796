"""The record of a prediction job in progress, from which a killed job goes on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from hearabouts.errors import HearaboutsError
from hearabouts.inference.prediction import Prediction
from hearabouts.storage import stamp

_KEPT = [field.name for field in fields(Prediction) if field.name not in ("embedding", "members", "time")]


class Journal:
    """JSON Lines: the job, then for each file its stamp and its rows. A torn last line is dropped."""

    def __init__(self, path: Path, job: dict[str, Any], resume: bool) -> None:
        self.path = path
        self.rows: dict[str, int] = {}  # how many stretches of each file are done
        self.finished: set[str] = set()
        self._length = 0
        self._open_file: str | None = None
        if resume and path.exists():
            self._scan(job)
        self._out = path.open("ab", buffering=0)
        self._out.truncate(self._length)
        if not self._length:
            self._write({"job": job})

    def replay(self) -> Iterator[Prediction]:
        """The rows from before the kill."""
        for _, entry in self._entries(self._length):
            if row := entry.get("row"):
                yield Prediction(**row | {"time": row["time"] and datetime.fromisoformat(row["time"])})

    def add(self, row: Prediction) -> None:
        if row.file != self._open_file:
            self.end_file()
            self._open_file = row.file
            self._write({"file": row.file, "stamp": stamp(Path(row.file or ""))[:3]})
        self._write({"row": {key: getattr(row, key) for key in _KEPT} | {"time": row.time and row.time.isoformat()}})

    def end_file(self, failed: str | None = None) -> None:
        """The open file is complete, unless it is the one that failed: a resumed job tries that again."""
        if self._open_file not in (None, failed):
            self._write({"finished": self._open_file})
        self._open_file = None

    def close(self) -> None:
        self._out.close()

    def _write(self, entry: dict[str, Any]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        while line:  # a full disk first shows as a short write
            line = line[self._out.write(line) :]

    def _entries(self, length: int) -> Iterator[tuple[int, dict[str, Any]]]:
        end = 0
        with self.path.open("rb") as file, suppress(ValueError):
            for line in file:
                if (end := end + len(line)) > length or not line.endswith(b"\n"):
                    return
                yield end, json.loads(line)

    def _scan(self, job: dict[str, Any]) -> None:
        for self._length, entry in self._entries(self.path.stat().st_size):  # noqa: B020
            if "job" in entry:
                check_same_job(entry["job"], job, self.path.parent)
            elif "row" in entry:
                self.rows[entry["row"]["file"]] = self.rows.get(entry["row"]["file"], 0) + 1
            elif "finished" in entry:
                self.finished.add(entry["finished"])
            elif not Path(entry["file"]).exists() or list(stamp(Path(entry["file"]))[:3]) != entry["stamp"]:
                raise HearaboutsError(
                    f"{entry['file']} has changed since its rows were made. Run without --resume to start again."
                )


def check_same_job(before: dict[str, Any], now: dict[str, Any], place: Path) -> None:
    if changed := [key for key in now if before.get(key) != now[key]]:
        raise HearaboutsError(
            f"The results in {place} were made with another {' and '.join(changed)}, and are not mixed with new ones. "
            "Repeat the earlier command, or run without --resume to start again."
        )
