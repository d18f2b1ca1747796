"""When, and by which recorder, a recording was started. Nothing is guessed: no stamp, no time."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from hearabouts.audio.damage import Note, remark
from hearabouts.audio.names import DatedName, parse_name, zone_of
from hearabouts.audio.riff import read_riff
from hearabouts.errors import AudioError

_GUANO_TIME = re.compile(r"(?:19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d")  # a date alone is not midnight
_ONE_DIGIT_OFFSET = re.compile(r"(?<=[+-])(?=\d:\d\d$)")  # Wildlife Acoustics writes -4:00
_MOTH_TIME = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4})( \(UTC(?:([+-])(\d{1,2})(?::(\d\d))?)?\))?")
_MOTH_SERIAL = re.compile(r"AudioMoth ([0-9A-F]{16})")
_MOTH_TRIGGER = re.compile(r"Amplitude threshold was|Frequency trigger")
_MOTH_PART = re.compile(r"(?:Split|Expanded) from .* as file \d+")
_UNIX_EPOCH_YEAR = 1970
_OTHER_RESET_MONTHS = ((1980, 1), (2000, 1))  # where other clocks start after a loss of power


@dataclass(frozen=True)
class Stamp:
    start: datetime  # with a zone only if the recorder gave one
    recorder: str
    continuous: bool = True  # a triggered recording leaves out quiet parts, so only its start has a time
    time_expansion: float = 1.0  # the seconds that a bat detector's file takes for each real second

    @property
    def clock_was_set(self) -> bool:
        """If not, `start` still tells which files were recorded together."""
        return self.start.year > _UNIX_EPOCH_YEAR

    def at(self, seconds: float) -> datetime | None:
        """The clock time of a place in the file, if it is known."""
        if not self.clock_was_set or (seconds and not self.continuous):
            return None
        return self.start + timedelta(seconds=seconds / self.time_expansion)


def read_stamp(path: Path, called: str | None = None, note: Note | None = None) -> Stamp | None:
    """The start time from GUANO, else from an AudioMoth comment, else from the name that the file is `called`.

    `note` receives a remark, without the file's name, if the recorder's clock was not set. By default it is logged.
    """
    try:
        riff = read_riff(path)
    except OSError as error:
        raise AudioError(f"{called or path}: {error.strerror or error}") from error
    guano = _guano_fields(riff.notes.get(b"guan", b""))
    comment = riff.notes.get(b"LIST", b"").decode("latin-1")
    own_name = parse_name(Path(called or path).stem)
    name = own_name or parse_name(Path(guano.get("Original Filename", "")).stem)
    guano_start = _guano_start(guano.get("Timestamp", ""))
    if _MOTH_PART.search(comment):
        start, continuous = _start_of_part(own_name, guano_start), True
    else:
        start = _first_with_zone([guano_start, _comment_start(comment), name.start if name else None])
        # A triggered file that was expanded keeps its comment, and loses only the T in its name.
        continuous = not (name.triggered if name else _MOTH_TRIGGER.search(comment) or _ends_in_t(called or path))
    if start is None:
        return None
    serial = _MOTH_SERIAL.search(comment)
    recorder = guano.get("Serial") or (serial[1] if serial else "") or (name.prefix if name else "")
    expansion = _time_expansion(guano, riff.sample_rate)
    stamp = Stamp(start, recorder, continuous and expansion is not None, expansion or 1.0)
    if not stamp.clock_was_set:
        remark(f"its recorder's clock was not set (it shows {start.year}), so it gets no times", called or path, note)
    elif (start.year, start.month) in _OTHER_RESET_MONTHS:
        remark(f"its recorder's clock may not have been set (it shows January {start.year})", called or path, note)
    return stamp


def _ends_in_t(name: str | Path) -> bool:
    """In its daily folders, an AudioMoth may name a triggered file by the time alone."""
    return re.search(r"\d{6}T$", Path(name).stem) is not None


def _first_with_zone(starts: list[datetime | None]) -> datetime | None:
    """The first known time, with the zone of another that shows the same time. An unset clock's comes last."""
    known = sorted(filter(None, starts), key=lambda start: start.year <= _UNIX_EPOCH_YEAR)
    if not known:
        return None
    return next((other for other in known if other.tzinfo and other.replace(tzinfo=None) == known[0]), known[0])


def _start_of_part(name: DatedName | None, guano_start: datetime | None) -> datetime | None:
    """AudioMoth's app names each part of a split file by its own start. Its GUANO may be that of the whole."""
    if name is None or name.start is None:
        return None
    return name.start.replace(tzinfo=name.start.tzinfo or (guano_start.tzinfo if guano_start else None))


def _guano_fields(chunk: bytes) -> dict[str, str]:
    lines = chunk.decode(errors="replace").strip("\0").splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _guano_start(text: str) -> datetime | None:
    with suppress(ValueError):
        if _GUANO_TIME.match(text):
            return datetime.fromisoformat(_ONE_DIGIT_OFFSET.sub("0", text))
    return None


def _time_expansion(guano: dict[str, str], file_rate: int) -> float | None:
    """None if it is unclear. GUANO's Samplerate is the real one, and so must be the file's times the factor."""
    try:
        factor = float(guano.get("TE") or 1)
        real_rate = float(guano.get("Samplerate") or factor * file_rate)
    except ValueError:
        return None
    if factor == 1 or (1 < factor < math.inf and math.isclose(real_rate, factor * file_rate, rel_tol=0.01)):
        return factor
    return None


def _comment_start(comment: str) -> datetime | None:
    with suppress(ValueError):
        if match := _MOTH_TIME.search(comment):
            zone = zone_of(match[3], match[4], match[5]) if match[2] else None
            return datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)
    return None
