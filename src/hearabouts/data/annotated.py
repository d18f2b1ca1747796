"""Recordings that are annotated with events, so that what lies between the labels holds none of the classes."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hearabouts.audio.decode import stated_seconds
from hearabouts.data import spans
from hearabouts.data.clips import Clip, Dataset, Part
from hearabouts.data.spans import Span

_MOST_COVERED = 0.5  # of a source's audio; labels that cover more are scenes
_WHOLE = (0.0, math.inf)


@dataclass(frozen=True)
class AnnotatedRecording:
    """Its part, fold, device and channel are those that all of its labels agree on, and otherwise empty."""

    path: Path
    name: str  # as the user wrote it
    seconds: float  # by its header; without one, up to its last label
    events: list[Clip]  # in order of time; each has a span, and its classes are its `own_labels`
    group: str = ""
    part: Part = ""
    fold: str = ""
    day: str = ""
    device: str = ""
    channel: int | None = None

    def gaps(self) -> list[Clip]:
        """The spans before, between and after the events, however short, as clips without labels."""
        return [self.clip(span) for span in spans.without([(0.0, self.seconds)], _spans_of(self.events))]

    def clip(self, span: Span | None = None, labels: tuple[str, ...] = ()) -> Clip:
        return Clip(
            self.path,
            self.name,
            labels,
            group=self.group,
            day=self.day,
            device=self.device,
            fold=self.fold,
            part=self.part,
            span=span,
            channel=self.channel,
        )


def annotated_recordings(dataset: Dataset) -> list[AnnotatedRecording]:
    """The recordings of those tables and folders whose labels have times, and cover at most half of their audio.

    A recording that also has a scene label, or a label without times, is not among them, as no part of it is free of
    labels. Only headers are read.
    """
    partial = set(dataset.partial_sources)
    by_source: dict[Path, list[Clip]] = defaultdict(list)
    for clip in (*(clip for clip in dataset.clips if clip.span), *dataset.background, *dataset.eventless):
        if clip.source and clip.source not in partial:
            by_source[clip.source].append(clip)
    with_events = {source: clips for source, clips in by_source.items() if any(clip.labels for clip in clips)}
    marked = _by_recording(clip for clips in with_events.values() for clip in clips)
    seconds = {key: _seconds_of(clips) for key, clips in marked.items()}
    sources = {source for source, clips in with_events.items() if _are_events(clips, seconds)}
    if not sources:
        return []

    labelled = _by_recording(clip for clip in dataset.clips if clip.labels)
    recordings = []
    for key, clips in marked.items():
        own = [clip for clip in clips if clip.source in sources]
        others = [clip for clip in labelled.get(key, ()) if not (clip.span and clip.source in sources)]
        if own and all(clip.span and clip.source in partial for clip in others):
            recordings.append(_recording(own, others, seconds[key]))
    return recordings


def unlabelled_background(background: Iterable[Clip], clips: Iterable[Clip]) -> list[Clip]:
    """Those of the background clips that no labelled clip overlaps."""
    labelled = _by_recording(clip for clip in clips if clip.labels)
    return [
        clip
        for key, own in _by_recording(background).items()
        for clip in own
        if not spans.shared([clip.span or _WHOLE], (other.span or _WHOLE for other in labelled.get(key, ())))
    ]


def _by_recording(clips: Iterable[Clip]) -> dict[str, list[Clip]]:
    found = defaultdict(list)
    for clip in clips:
        found[os.path.abspath(clip.path)].append(clip)  # noqa: PTH100 (Path.resolve would ask the disk for each file)
    return found


def _spans_of(clips: Iterable[Clip]) -> list[Span]:
    return [clip.span for clip in clips if clip.span]


def _seconds_of(clips: Sequence[Clip]) -> float:
    """The length of the one recording that the clips are from."""
    times = (time for span in _spans_of(clips) for time in span if math.isfinite(time))
    return stated_seconds(clips[0].path) or max(times, default=0.0)


def _are_events(clips: Sequence[Clip], seconds: dict[str, float]) -> bool:
    total_s = free_s = 0.0
    for key, own in _by_recording(clips).items():
        total_s += seconds[key]
        free_s += spans.seconds(spans.without([(0.0, seconds[key])], _spans_of(clip for clip in own if clip.labels)))
    return total_s > 0 and total_s - free_s <= _MOST_COVERED * total_s


def _recording(clips: Sequence[Clip], further: Sequence[Clip], seconds: float) -> AnnotatedRecording:
    """`further` are labels from partial sources, such as a review. They add the events that the annotation lacks."""
    events = [clip for clip in clips if clip.labels]
    for clip in further:
        alike = [event for event in events if not set(event.own_labels).isdisjoint(clip.own_labels)]
        if not spans.shared(_spans_of([clip]), _spans_of(alike)):
            events.append(clip)
    leading = [clip for clip in clips if clip.labels] or clips
    first = leading[0]

    def is_agreed(field: str) -> bool:
        return len({getattr(clip, field) for clip in leading}) == 1

    return AnnotatedRecording(
        first.path,
        first.name,
        seconds,
        sorted(events, key=lambda event: event.span or ()),
        group=first.group,
        day=first.day,
        part=first.part if is_agreed("part") else "",
        fold=first.fold if is_agreed("fold") else "",
        device=first.device if is_agreed("device") else "",
        channel=first.channel if is_agreed("channel") else None,
    )
