"""Segments that end after their recording does."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import isinf
from pathlib import Path

from hearabouts.data.clips import Clip
from hearabouts.data.sounds import Sound
from hearabouts.errors import HearaboutsError, some
from hearabouts.text import counted

_ROUNDING_S = 0.1  # an overrun of less is not worth a word
_FAR_S = 1.0


def check_overruns(sounds: Sequence[Sound], beyond_the_end: Iterable[Clip]) -> list[str]:
    """Refuse a source most of whose segments end far too late, as with times in a wrong unit. Note stray ones."""
    far: dict[Path | None, list[str]] = defaultdict(list)
    segments: Counter[Path | None] = Counter()
    for clip in beyond_the_end:
        segments[clip.source] += 1
        far[clip.source].append(str(clip))
    shortened = []
    for sound in sounds:
        span = sound.clip.span
        if span is None or isinf(span[1]):
            continue
        segments[sound.clip.source] += 1
        overrun_s = span[1] - sound.recording_s
        if overrun_s > _ROUNDING_S:
            shortened.append(f"{sound.clip} of {sound.recording_s:g} s")
            if overrun_s > _FAR_S:
                far[sound.clip.source].append(shortened[-1])
    for source, names in far.items():
        if source and len(names) > max(1, segments[source] / 2):
            raise HearaboutsError(
                f"{len(names)} of {segments[source]} segments in {source} end long after their recordings do: "
                f"{some(names, 3)}. Times count in seconds from the start of each file. If they are milliseconds, "
                "name the columns start_ms and end_ms. To use a file to its end, leave the end empty."
            )
    if not shortened:
        return []
    return [f"Cut short at the end of the recording: {counted(len(shortened), 'segment')} ({some(shortened, 3)})."]
