"""Which audio a detector learns as background, and which windows show its examples as they were recorded."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hearabouts.audio.decode import stated_seconds
from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.data.clips import Clip

_MOST_WINDOWS = 1200
_MOST_READ_S = 12 * 3600  # a recording is decoded whole, for its fingerprint, however little of it is used
_MOST_IN_CONTEXT = 1500
_PLACES = (0.5, 0.2, 0.8)  # where in its windows a labelled segment's middle lies


@dataclass(frozen=True)
class BackgroundSources:
    recordings: Sequence[Clip] = ()  # whole files without labels
    annotated: Sequence[AnnotatedRecording] = ()  # their gaps serve
    checked: Sequence[Clip] = ()  # what the user has labelled as background


@dataclass(frozen=True)
class DetectorClips:
    """Spans of about one window, to be decoded."""

    unchecked: Sequence[Clip]  # background that may hold events
    checked: Sequence[Clip]
    in_context: Mapping[Clip, Clip]  # each window around an annotated example, and that example

    @property
    def all(self) -> list[Clip]:
        return [*self.unchecked, *self.checked, *self.in_context]


def detector_clips(sources: BackgroundSources, examples: Sequence[Clip], window_s: float, seed: int) -> DetectorClips:
    rng = np.random.default_rng(seed)
    gaps = [gap for recording in sources.annotated for gap in recording.gaps() if _length_of(gap) >= window_s]
    long_checked = [clip for clip in sources.checked if _length_of(clip) > window_s]
    short_checked = [clip for clip in sources.checked if _length_of(clip) <= window_s]
    checked = _spread_windows(long_checked, window_s, rng)
    checked += [window for clip in short_checked for window in _windows_around(clip, window_s, _PLACES)]
    unchecked = _spread_windows([*_some_recordings(sources.recordings, rng), *gaps], window_s, rng)
    return DetectorClips(unchecked, list(dict.fromkeys(checked)), _in_context(examples, window_s))


def _length_of(clip: Clip) -> float:
    start_s, end_s = clip.span or (0.0, math.inf)
    return (stated_seconds(clip.path) if math.isinf(end_s) else end_s) - start_s


def _some_recordings(recordings: Sequence[Clip], rng: np.random.Generator) -> Iterator[Clip]:
    total_s = 0.0
    for index in rng.permutation(len(recordings))[:_MOST_WINDOWS]:
        yield recordings[index]
        total_s += _length_of(recordings[index])
        if total_s >= _MOST_READ_S:
            return


def _spread_windows(clips: Sequence[Clip], window_s: float, rng: np.random.Generator) -> list[Clip]:
    """Windows that overlap by half, or a random sample of them. A clip that is shorter stays whole."""
    hop_s = window_s / 2
    counts = np.array([max(1, int((_length_of(clip) - window_s) / hop_s) + 1) for clip in clips], int)
    firsts = counts.cumsum() - counts
    windows = []
    for number in np.sort(rng.choice(counts.sum(), min(counts.sum(), _MOST_WINDOWS), replace=False)).tolist():
        index = int(np.searchsorted(firsts, number, side="right")) - 1
        clip = clips[index]
        start_s = (clip.span[0] if clip.span else 0.0) + (number - int(firsts[index])) * hop_s
        windows.append(_window(clip, start_s, window_s))
    return windows


def _windows_around(clip: Clip, window_s: float, places: Sequence[float]) -> list[Clip]:
    """Windows that hold a short segment with what surrounds it, or else a part of a long one."""
    if clip.span is None:
        return [clip]
    start_s, spare_s = clip.span[0], window_s - _length_of(clip)
    return [_window(clip, max(0.0, start_s - place * spare_s), window_s) for place in places]


def _window(clip: Clip, start_s: float, window_s: float) -> Clip:
    # Without a source, a window that reaches past its recording is not taken for a mistake in the user's table.
    return replace(clip, span=(round(start_s, 3), round(start_s + window_s, 3)), source=None, overlapping=())


def _in_context(examples: Sequence[Clip], window_s: float) -> dict[Clip, Clip]:
    segments = [clip for clip in examples if clip.span]
    by_recording: dict[Path, list[Clip]] = defaultdict(list)
    for clip in segments:
        by_recording[clip.path].append(clip)
    places = _PLACES[: max(1, _MOST_IN_CONTEXT // max(1, len(segments)))]
    windows = {}
    for clips in by_recording.values():
        starts, ends = np.array([clip.span for clip in clips]).T
        for clip in clips:
            for window in _windows_around(clip, window_s, places):
                assert window.span
                shared_s = np.minimum(ends, window.span[1]) - np.maximum(starts, window.span[0])
                inside = np.flatnonzero(shared_s >= np.minimum(ends - starts, window_s / 2) / 2)
                labels = {*clip.own_labels, *(label for index in inside for label in clips[index].own_labels)}
                windows[replace(window, labels=tuple(sorted(labels)))] = clip
    return windows
