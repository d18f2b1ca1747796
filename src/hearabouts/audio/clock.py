"""When, and by which recorder, a recording was started. Nothing is guessed: no stamp, no time."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from hearabouts.audio.riff import read_riff

# AudioMoth: [ID_]20240131_235959.WAV. Song Meter: NAME[_0_|_0+1]_20240131_235959.wav, with $ when set by GPS.
_NAME = re.compile(r"(?:(.*?)(?:_+(?:0|1|0\+1))?_+)?((?:19|20)\d{6})[_$](\d{6})(T?)")
_COMMENT = re.compile(rb"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \(UTC(?:([+-])(\d{1,2})(?::(\d\d))?)?\)")
_MOTH_ID = re.compile(rb"by AudioMoth ([0-9A-F]{16})")


@dataclass(frozen=True)
class Stamp:
    start: datetime  # with a zone only if the recorder gave one
    recorder: str
    continuous: bool = True  # a triggered recording leaves out quiet stretches, so only its start has a time

    def at(self, seconds: float) -> datetime | None:
        return self.start + timedelta(seconds=seconds) if self.continuous or not seconds else None


def read_stamp(path: Path, called: str | None = None) -> Stamp | None:
    """The start time from GUANO, else from an AudioMoth comment, else from the name that the file is `called`."""
    notes = read_riff(path).notes
    lines = notes.get(b"guan", b"").decode(errors="replace").strip("\0").splitlines()
    guano = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    comment = notes.get(b"LIST", b"")
    name = _NAME.fullmatch(Path(called or path).stem) or _NAME.fullmatch(Path(guano.get("Original Filename", "")).stem)
    starts = [_from_guano(guano.get("Timestamp", "")), _from_comment(comment), _from_name(name)]
    known = [start for start in starts if start]
    if not known:
        return None
    start = next((other for other in known if other.tzinfo and other.replace(tzinfo=None) == known[0]), known[0])
    moth = _MOTH_ID.search(comment)
    recorder = guano.get("Serial") or (moth and moth[1].decode()) or (name and name[1]) or ""
    return Stamp(start, recorder, continuous=not (name and name[4]))


def _from_guano(text: str) -> datetime | None:
    with suppress(ValueError):
        if re.match(r"(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d", text):  # a date alone is not midnight
            return datetime.fromisoformat(text)
    return None


def _from_comment(comment: bytes) -> datetime | None:
    with suppress(ValueError):
        if match := _COMMENT.search(comment):
            offset = timedelta(hours=int(match[3] or 0), minutes=int(match[4] or 0))
            zone = timezone(-offset if match[2] == b"-" else offset)
            return datetime.strptime(match[1].decode(), "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)
    return None


def _from_name(name: re.Match[str] | None) -> datetime | None:
    with suppress(ValueError):
        if name:
            return datetime.fromisoformat(f"{name[2]}T{name[3]}")
    return None
