"""Describing recordings that have no labels: how much there is, when and by what it was recorded, and what is wrong.

Weeks of sound take too long to decode, so a file is read only as far as its first sound, and nothing is cached.
"""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np

from hearabouts.audio import SILENCE
from hearabouts.audio.clock import Stamp, read_stamp
from hearabouts.audio.damage import CUT_SHORT
from hearabouts.audio.decode import native_blocks, stated_seconds
from hearabouts.audio.riff import read_riff
from hearabouts.errors import AudioError, some
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.progress import Progress, duration
from hearabouts.text import counted, kilohertz

_SHORTEST_GAP_S = 60
_OVERLAP_S = 2  # names give whole seconds
_DATE = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_STORAGE_NAMES = ("data", "audio", "recordings", "sounds", "wav", "wavs", "flac", "raw")


@dataclass(frozen=True)
class Recording:
    path: Path
    seconds: float
    sample_rate: int
    is_silent: bool
    stamp: Stamp | None
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class Gap:
    start: str  # as ISO 8601
    hours: float


@dataclass(frozen=True)
class Recorder:
    recordings: int
    hours: float
    first: str  # as ISO 8601
    last: str
    days: int  # on which a recording starts
    gaps: list[Gap]  # pauses that are far longer than its usual one


@dataclass(frozen=True)
class Survey:
    recordings: list[Recording]
    recorders: dict[str, Recorder]
    unreadable: list[str]
    problems: list[str]


def is_storage_folder(name: str) -> bool:
    """Whether a folder is named as recorders and archives name theirs, rather than as a class."""
    return name.casefold() in _STORAGE_NAMES or _DATE.fullmatch(name) is not None


def survey(paths: Sequence[Path]) -> Survey:
    results = []
    with ThreadPoolExecutor(cpu_count()) as pool, Progress("Reading", len(paths)) as progress:
        for result in map_ahead(pool, _look_at, paths, 4 * cpu_count()):
            results.append(result)
            progress.advance()
    recordings = [result for result in results if isinstance(result, Recording)]
    timed: dict[str, list[_Timed]] = defaultdict(list)
    for recording in recordings:
        if recording.stamp and recording.stamp.clock_was_set:
            timed[_recorder_name(recording.path, recording.stamp)].append(_Timed.of(recording, recording.stamp))
    for own in timed.values():
        own.sort(key=lambda each: each.start_s)
    return Survey(
        recordings,
        recorders={name: _describe(timed[name]) for name in sorted(timed)},
        unreadable=[result for result in results if isinstance(result, str)],
        problems=[*_file_problems(recordings), *(text for name, own in timed.items() for text in _overlaps(name, own))],
    )


def _look_at(path: Path) -> Recording | str:
    """A recording, or why it cannot be read."""
    remarks: list[str] = []
    decoded_s, rate, is_silent = 0.0, 0, True
    try:
        stamp = read_stamp(path, note=remarks.append)
        riff = read_riff(path)
        stated_s = 0.0 if riff.unfinished else stated_seconds(path)
        for samples, rate in native_blocks(path, note=remarks.append):
            decoded_s += len(samples) / rate
            is_silent = is_silent and bool(np.abs(samples).max() < SILENCE)
            if stated_s and not is_silent:
                break
    except AudioError as error:
        return str(error)
    if riff.cut_short and CUT_SHORT not in remarks:
        remarks.append(CUT_SHORT)
    return Recording(path, stated_s or decoded_s, rate, is_silent, stamp, tuple(remarks))


@dataclass(frozen=True)
class _Timed:
    recording: Recording
    start: datetime
    end: datetime

    @classmethod
    def of(cls, recording: Recording, stamp: Stamp) -> "_Timed":
        return cls(recording, stamp.start, stamp.start + timedelta(seconds=recording.seconds / stamp.time_expansion))

    @property
    def start_s(self) -> float:
        """By the recorder's own clock, since only some of its files may give a zone."""
        return (self.start.replace(tzinfo=None) - datetime.min).total_seconds()

    def pause_before(self, following: "_Timed") -> float:
        return following.start_s - self.start_s - (self.end - self.start).total_seconds()


def _recorder_name(path: Path, stamp: Stamp) -> str:
    """Without a name of its own, a recorder goes by the folder that its card was copied to."""
    folders = (folder.name for folder in path.absolute().parents if not is_storage_folder(folder.name))
    return stamp.recorder or f"{next(folders, '')}/"


def _describe(timed: Sequence[_Timed]) -> Recorder:
    pauses = [(before, before.pause_before(after)) for before, after in pairwise(timed)]
    usual_s = max(0.0, statistics.median_low(pause_s for _, pause_s in pauses)) if pauses else 0.0
    return Recorder(
        recordings=len(timed),
        hours=sum(each.recording.seconds for each in timed) / 3600,
        first=timed[0].start.isoformat(timespec="seconds"),
        last=timed[-1].end.isoformat(timespec="seconds"),
        days=len({each.start.date() for each in timed}),
        gaps=[
            Gap(before.end.isoformat(timespec="seconds"), pause_s / 3600)
            for before, pause_s in pauses
            if pause_s > 2 * usual_s + _SHORTEST_GAP_S or pause_s > usual_s + 86_400
        ],
    )


def describe_gaps(name: str, gaps: Sequence[Gap]) -> str:
    longest = sorted(gaps, key=lambda gap: -gap.hours)
    named = (f"{duration(3600 * gap.hours)} from {gap.start}" for gap in longest)
    return f"{name} has {counted(len(gaps), 'gap')} beyond its usual pause: {some(named, 3)}."


def _overlaps(name: str, timed: Sequence[_Timed]) -> list[str]:
    early = [after.recording.path for before, after in pairwise(timed) if before.pause_before(after) < -_OVERLAP_S]
    if not early:
        return []
    return [
        f"Starting before the previous recording of {name} ends: {counted(len(early), 'recording')} "
        f"({some(early, 3)}). They may be copies, or come from another recorder."
    ]


def _file_problems(recordings: Sequence[Recording]) -> list[str]:
    paths: dict[str, list[Path]] = defaultdict(list)
    for recording in recordings:
        for remark in recording.remarks:
            paths[remark].append(recording.path)
        if recording.is_silent:
            paths["it is digital silence"].append(recording.path)
        if recording.stamp is None:
            paths["it has no clock time"].append(recording.path)
    problems = [f"{some(own, 3)}: {remark}." for remark, own in paths.items()]
    rates = Counter(recording.sample_rate for recording in recordings)
    if len(rates) > 1:
        counts = (f"{kilohertz(rate)} ({count:,})" for rate, count in rates.most_common())
        problems.append(f"The sample rates differ: {some(counts)}.")
    return problems
