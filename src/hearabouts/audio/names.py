"""The start time that a recorder puts into a file's name. A name that could mean another time gives none."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

_DATE = r"(?P<year>(?:19|20)\d\d)(?P<dash>[-_.]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)(?P<colon>[-_.:h]?)(?P<minute>\d\d)(?:(?P=colon)|m)(?P<second>\d\d)(?:s(?![a-z]))?"
_FRACTION = r"(?:\.\d{1,6}|_\d{3})(?=$|Z|UTC|[-+_ ]|\.\D)"  # AudioMoth puts milliseconds after an underscore
_OFFSET = r"(?:\+(?:0\d|1[0-4])|-(?:0\d|1[0-2])):?(?:00|30|45)|\+(?:0\d|1[0-4])"  # a lone -01 may be a counter
_STAMP = re.compile(
    rf"(?<!\d){_DATE}(?:[-_$ T]|__|_T| at )?{_TIME}(?!\d)(?P<fraction>{_FRACTION})?"
    r"(?:[_ ]?(?:\(UTC|\(|UTC)(?P<sign>[+-])(?P<hours>1[0-4]|0?\d):?(?P<minutes>00|30|45)?(?!\d)"
    rf"|(?P<offset>{_OFFSET})(?!\d)|(?P<utc>Z|[_ ]?UTC(?![+-]\d))(?![A-Za-z])|(?P<triggered>T)(?![A-Za-z\d]))?"
)
_SOUNDTRAP = re.compile(r"(\d+)\.(\d{12})(?!\d)")  # SERIAL.YYMMDDhhmmss
_CHANNEL_MARK = re.compile(r"_+(?:0|1|0\+1)$")  # a Song Meter's
_END_TIME = re.compile(r"_E(?:19|20)\d{6}T\d{6}")  # Frontier Labs names a file S<start>_E<end>
# What follows the stamp may show that the file starts later than it says, or that the stamp is not the whole time.
_DOUBT = re.compile(
    r"""
    ^[-_. ]+\d+(?![a-z\d]|[\d.]*[ ]+[-+]?\d+\.\d)  # a counter or an offset, unless it starts a latitude and a longitude
    | (?<![a-z\d])\d+(?:m?s|sec|m|min|h)(?![a-z])  # a time into the recording
    | (?<![a-z])(?:part|chunk|seg|segment|clip|split|slice|cut|trim|trimmed|excerpt|sel)(?![a-z])
    | ^[_ \u202f]*[ap]\.?m(?![a-z\d])
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class DatedName:
    start: datetime | None  # None if the file may start at another time than its name shows
    prefix: str  # the recorder's name, or empty
    triggered: bool  # AudioMoth's T


def parse_name(stem: str) -> DatedName | None:
    """None if the name, which is without its extension, holds no date and time."""
    if soundtrap := _SOUNDTRAP.match(stem):
        stem = f"{soundtrap[1]}_20{soundtrap[2]}{stem[soundtrap.end() :]}"
    match = _STAMP.search(stem)
    if match is None:
        return None
    try:
        start = _start(match)
    except ValueError:
        return None
    prefix, suffix = stem[: match.start()], stem[match.end() :]
    if _END_TIME.match(suffix):
        prefix, suffix = prefix.removesuffix("S"), ""
    is_doubtful = _DOUBT.search(suffix) or _STAMP.search(suffix)
    recorder = _CHANNEL_MARK.sub("", prefix.rstrip("-_. "))
    return DatedName(None if is_doubtful else start, recorder, triggered=bool(match["triggered"]))


def _start(match: re.Match[str]) -> datetime:
    year, month, day, hour, minute, second = map(int, match.group("year", "month", "day", "hour", "minute", "second"))
    microsecond = int(match["fraction"][1:].ljust(6, "0")) if match["fraction"] else 0
    zone = UTC if match["utc"] else None
    if match["sign"]:
        zone = zone_of(*match.group("sign", "hours", "minutes"))
    elif offset := match["offset"]:
        digits = offset[1:].replace(":", "")
        zone = zone_of(offset[0], digits[:2], digits[2:])
    return datetime(year, month, day, hour, minute, second, microsecond, zone)


def zone_of(sign: str | None, hours: str | None, minutes: str | None) -> timezone:
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)
