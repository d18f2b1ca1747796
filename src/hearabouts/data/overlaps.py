"""Audio that is labelled more than once carries all of its labels."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hearabouts.audio.decode import stated_seconds
from hearabouts.data.clips import Clip, Dataset
from hearabouts.text import counted

_COVERED_FRACTION = 0.5
_ROUNDING_S = 1e-6
_WHOLE = (0.0, math.inf)


def share_labels(dataset: Dataset) -> Dataset:
    """Give each clip the labels that cover half of it or more, and settle whether the data is multi-label."""
    clips = list(dataset.clips)
    recordings = _by_recording(clips)
    for indices in recordings:
        for position, label in _covering_labels([dataset.clips[index] for index in indices]):
            clip = clips[indices[position]]
            clips[indices[position]] = replace(
                clip, labels=(*clip.labels, label), overlapping=(*clip.overlapping, label)
            )
    odd = next((clip for clip in clips if len(clip.labels) != 1), None)
    if odd is None:
        return dataset
    notes = []
    if covered := [clip for clip in clips if clip.overlapping]:
        notes.append(
            f"Another label covers half or more of {counted(len(covered), 'clip')}, such as {covered[0]}, where "
            f"{' and '.join(covered[0].labels)} overlap. Such a clip carries both labels, so the data is multi-label."
        )
    elif not dataset.multi_label:
        notes.append(f"{odd} has {len(odd.labels)} labels, so the data is multi-label.")
    return replace(dataset, clips=_without_repeats(clips, recordings), multi_label=True).with_notes(*notes)


def _by_recording(clips: Sequence[Clip]) -> list[list[int]]:
    """The indices of the clips of each recording that has several."""
    by_path: dict[str, list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        by_path[os.fspath(clip.path)].append(index)
    by_file: dict[str, list[int]] = defaultdict(list)
    for path, indices in by_path.items():
        by_file[os.path.abspath(path)] += indices  # noqa: PTH100 (Path.resolve would ask the disk for each file)
    return [sorted(indices) for indices in by_file.values() if len(indices) > 1]


def _covering_labels(clips: Sequence[Clip]) -> Iterator[tuple[int, str]]:
    """Among the clips of one recording: each clip's position, with each label that covers it and that it lacks."""
    ordered = sorted(clip.span or _WHOLE for clip in clips)
    is_apart = all(before[1] <= after[0] for before, after in itertools.pairwise(ordered))
    if is_apart or len({clip.labels for clip in clips}) == 1:
        return
    spans = _finite_spans(clips)
    for channel in {clip.channel for clip in clips}:
        own = np.flatnonzero([clip.channel == channel for clip in clips])
        starts, ends = spans[own].T
        by_label: dict[str, list[int]] = defaultdict(list)
        for position, clip in enumerate(clips):
            if channel is None or clip.channel in (None, channel):
                for label in clip.labels:
                    by_label[label].append(position)
        for label, positions in by_label.items():
            covered_s = _seconds_covered(spans[positions], starts, ends)
            enough = (covered_s > 0) & (covered_s + _ROUNDING_S >= _COVERED_FRACTION * (ends - starts))
            yield from ((position, label) for position in own[enough].tolist() if label not in clips[position].labels)


def _finite_spans(clips: Sequence[Clip]) -> np.ndarray:
    """(clips, 2) starts and ends, in which an open end is the end of the recording."""
    spans = np.array([clip.span or _WHOLE for clip in clips])
    is_open = np.isinf(spans)
    if is_open.any():
        length_s = stated_seconds(clips[0].path) if any(clip.span for clip in clips) else 0.0
        spans[is_open] = length_s or spans[~is_open].max() + 1
    return np.maximum(spans, spans[:, :1])


def _seconds_covered(spans: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How much of each segment from `starts` to `ends` lies within any of the (n, 2) `spans`."""
    edges = spans.T.ravel()
    order = np.argsort(edges, kind="stable")
    times = edges[order]
    open_spans = np.cumsum(np.repeat([1, -1], len(spans))[order])
    covered_so_far = np.concatenate([[0], np.cumsum(np.where(open_spans[:-1] > 0, np.diff(times), 0))])
    return np.interp(ends, times, covered_so_far) - np.interp(starts, times, covered_so_far)


def _without_repeats(clips: Sequence[Clip], recordings: Sequence[Sequence[int]]) -> list[Clip]:
    """One clip for the rows that give the same audio a label each."""
    kept = dict(enumerate(clips))
    for indices in recordings:
        first_of: dict[object, int] = {}
        for index in indices:
            clip = clips[index]
            first = first_of.setdefault((clip.span, clip.channel, clip.part, clip.fold), index)
            if first != index:
                overlapping = tuple(label for label in kept[first].overlapping if label in clip.overlapping)
                kept[first] = replace(kept[first], overlapping=overlapping)
                del kept[index]
    return list(kept.values())
