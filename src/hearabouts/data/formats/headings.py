"""What a column's heading says about it. Letter case, spaces and punctuation in a heading do not count."""

import re
from collections.abc import Iterable
from functools import lru_cache

NUMBER = re.compile(r"[+-]?(\d[\d.,:]*|[.,]\d+)([eE][+-]?\d+)?")

# For each role, its usual headings with the likeliest first.
_HEADINGS = {
    "file": "file filename filepath path slicefilename fname audiofile audio recording beginpath beginfile infile "
    "audiofilename audiofilepath audiopath relativepath fullpath wav wavfile wavfilename wavpath soundfile soundfiles "
    "clip clipname recordingname recordingid recordingfile filenames",
    "label": "label labels scenelabel class category classname scene annotation species tags eventlabel eventlabels "
    "manualid primarylabel commonname classlabel classes categories tag event events eventtype soundevent sound "
    "soundclass soundtype speciesname speciesid speciescode scientificname ebirdcode calltype target annotations",
    "extra_labels": "secondarylabels",
    "group": "group groupid srcfile fsid location site place identifier",
    "device": "device sourcelabel",
    "fold": "fold kfold cvfold",
    "split": "split subset partition set splits datasplit datasetsplit",
    "channel": "channel",
    "folder": "folder directory dir",
    "base_folder": "indir",
    "file_offset": "fileoffsets fileoffset",
    "low_hz": "lowfreqhz lowfreq lowfrequency lowfrequencyhz freqlow minfreq fmin",
    "high_hz": "highfreqhz highfreq highfrequency highfrequencyhz freqhigh maxfreq fmax",
    "status": "status",
}
_KNOWN = {key: (role, rank) for role, keys in _HEADINGS.items() for rank, key in enumerate(keys.split())}

_UNITS_S = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "mmss", "hhmmss", "hms"], 1.0),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
}
_TIME_WORDS = {
    "start": "start onset begin from tmin tstart tbegin xmin",
    "end": "end stop offset finish to tmax tend tstop xmax",
    "duration": "duration dur delta length",
}
_TIME_ROLES = {word: (role, rank) for role, words in _TIME_WORDS.items() for rank, word in enumerate(words.split())}
_TIME = re.compile(
    r"(?:event|segment|seg|call|label|annotation|selection|detection|window|interval|region|time)?"
    rf"(?P<word>{'|'.join(_TIME_ROLES)})(?:time)?(?:(?:in)?(?P<unit>{'|'.join(_UNITS_S)}))?"
)
_POINT = re.compile(rf"t[012]|(time|timestamp|position)(in)?({'|'.join(_UNITS_S)})")
_EDGE_WORDS = {"start", "begin", "onset", "end", "stop", "offset"}
_TIME_LIKE = {*_EDGE_WORDS, "time", "times", "timestamp", "duration", "length", "position", *_UNITS_S} - {"min", "s"}
_NOT_IN_THE_FILE = {"date", "day", "hour", "clock", "utc", "source", "src", "original", "orig", "video"}
_NO_TIME = {"freq", "frequency", "hz", "khz", "path", "file", "lat", "lon", "latitude", "longitude"}
_UNCLEAR_UNITS = {"sample", "samples", "frame", "frames", "index", "idx"}
_SPLIT_LIKE = {"split", "subset", "partition", "fold", "train", "training", "test", "val", "validation", "holdout"}
_VERDICTS = {"present", "presence", "detected", "correct", "confirmed", "verified", "valid", "keep"}

ROLES = ("file", "label", "extra_labels", "group", "device", "fold", "split", "start", "end", "duration", "channel")


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def role_of(heading: str) -> str | None:
    return _meaning(heading)[0]


def rank_of(heading: str) -> int:
    """Among the headings of one role, a lower rank is likelier to be meant."""
    return _meaning(heading)[1]


@lru_cache(4096)
def _meaning(heading: str) -> tuple[str | None, int]:
    key = heading_key(heading)
    if key in _KNOWN:
        return _KNOWN[key]
    return _TIME_ROLES[time["word"]] if (time := _TIME.fullmatch(key)) else (None, 0)


def is_raven(headings: Iterable[str]) -> bool:
    return any(heading.strip(' "\n').casefold() == "begin time (s)" for heading in headings)


def is_offset(heading: str) -> bool:
    """An offset is the end of an event that has an onset, but the start of one that has a duration."""
    time = _TIME.fullmatch(heading_key(heading))
    return time is not None and time["word"] == "offset"


def unit_s(heading: str) -> float | None:
    """The seconds that a time of 1 means in this column. None for a unit that differs from file to file."""
    if time := _TIME.fullmatch(heading_key(heading)):
        return _UNITS_S[time["unit"] or "s"]
    words = _words(heading)
    if _UNCLEAR_UNITS.intersection(words):
        return None
    return next((_UNITS_S[word] for word in reversed(words) if word in _UNITS_S and word != "min"), 1.0)


def looks_like_time(heading: str) -> bool:
    words = _words(heading)
    is_numbered_time = re.fullmatch(r"t\d?", heading_key(heading)) is not None
    is_time = is_numbered_time or role_of(heading) in _TIME_WORDS or bool(_TIME_LIKE.intersection(words))
    return is_time and not _NO_TIME.intersection(words)


def looks_like_edge(heading: str) -> bool:
    """Whether a heading suggests where a segment starts or ends within its file."""
    words = _words(heading)
    is_edge = bool(_EDGE_WORDS.intersection(words)) or _POINT.fullmatch(heading_key(heading)) is not None
    return is_edge and not (_NOT_IN_THE_FILE | _NO_TIME).intersection(words)


def looks_like_number_or_mark(heading: str) -> bool:
    """Whether a column of ones and zeros is likelier a row's number, an identifier or a split than a class."""
    words = _words(heading)
    return (
        not heading
        or words[-1:] in (["id"], ["index"], ["unnamed"])
        or (words[:1] == ["is"] and looks_like_split(heading))
    )


def looks_like_split(heading: str) -> bool:
    words = _words(heading)
    return role_of(heading) == "split" or bool(_SPLIT_LIKE.intersection(words)) or words == ["is", "valid"]


def looks_like_further_label(heading: str) -> bool:
    """Such as label2, or the species.1 that pandas makes of a repeated heading."""
    return role_of(heading) is None and role_of(heading.rstrip("0123456789")) == "label"


def looks_like_verdict(heading: str) -> bool:
    """Whether a column may say that its row's label does not hold."""
    return not _VERDICTS.isdisjoint(_words(heading)) and not looks_like_split(heading)


def _words(heading: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
