"""What the report shows of a model's detections: precision-recall curves, false alarms and misses."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.sounds import Sound
from hearabouts.evaluation.describe_events import events_remarks, on_intervals, on_rule
from hearabouts.evaluation.events import SWEPT_THRESHOLDS, EventEvaluation
from hearabouts.evaluation.outcomes import Outcome, Verdict
from hearabouts.model.results import EventMetrics, EventResults
from hearabouts.progress import duration
from hearabouts.report.findings import shown_name

_EXAMPLES = 9
_MOST_CURVES = 60
_CONTEXT_S = 1.0
_LONGEST_S = 8.0  # without the context


class Point(NamedTuple):
    recall: float
    precision: float
    threshold: float


@dataclass(frozen=True)
class Curve:
    label: str
    metrics: EventMetrics
    threshold: float
    points: list[Point]  # by threshold, without those at which nothing is detected


@dataclass(frozen=True)
class Example:
    outcome: Outcome
    name: str
    sound: Sound
    annotated: list[str]  # the labels of the other events that it overlaps


@dataclass(frozen=True)
class EventFindings:
    results: EventResults
    duration: str
    explanation: str
    remarks: list[str]
    curves: list[Curve]
    false_alarms: list[Example]
    misses: list[Example]


class _Pick(NamedTuple):
    recording: AnnotatedRecording
    outcome: Outcome

    @property
    def clip(self) -> Clip:
        start_s, end_s = self.outcome.span
        return self.recording.clip((max(0.0, start_s - _CONTEXT_S), min(end_s, start_s + _LONGEST_S) + _CONTEXT_S))


def event_findings(detections: EventEvaluation, sample_rate: int) -> EventFindings:
    results = detections.results
    false_alarms, misses = _picks(detections, Verdict.FALSE), _picks(detections, Verdict.MISSED)
    clips = list(dict.fromkeys(pick.clip for pick in (*false_alarms, *misses)))
    sounds = {sound.clip: sound for sound in decode_clips(clips, sample_rate).sounds}

    def examples(picks: Sequence[_Pick]) -> list[Example]:
        return [_example(pick, sounds[pick.clip]) for pick in picks if pick.clip in sounds]

    return EventFindings(
        results,
        duration=duration(3600 * results.hours),
        explanation=f"{on_rule(results)} Each event can be found once. {on_intervals(results)}",
        remarks=events_remarks(results),
        curves=_curves(detections),
        false_alarms=examples(false_alarms),
        misses=examples(misses),
    )


def _curves(detections: EventEvaluation) -> list[Curve]:
    """Of the classes that have events, with the weakest first."""
    curves = []
    for column, (label, metrics) in enumerate(detections.results.by_class.items()):
        if metrics.recall is None:
            continue
        threshold = detections.results.thresholds[label]
        counts = dict(zip(SWEPT_THRESHOLDS, detections.sweep[:, column].tolist(), strict=True))
        counts[threshold] = [metrics.found, metrics.missed, metrics.false]
        points = [
            Point(found / (found + missed), found / (found + false), swept)
            for swept, (found, missed, false) in sorted(counts.items())
            if found + false
        ]
        curves.append(Curve(label, metrics, threshold, points))
    return sorted(curves, key=lambda curve: curve.metrics.f1 or 0.0)[:_MOST_CURVES]


def _picks(detections: EventEvaluation, verdict: Verdict) -> list[_Pick]:
    """The classes take turns, each with its highest scores first."""
    picks = [
        _Pick(each.recording, own) for each in detections.judged for own in each.outcomes if own.verdict is verdict
    ]
    by_label = defaultdict(list)
    for pick in sorted(picks, key=lambda pick: -(pick.outcome.score or 0.0)):
        by_label[pick.outcome.label].append(pick)
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*by_label.values()))
    return list(itertools.islice(filter(None, in_turns), _EXAMPLES))


def _example(pick: _Pick, sound: Sound) -> Example:
    start_s, end_s = pick.outcome.span
    near = [
        event for event in pick.recording.events if event.span and event.span[0] < end_s and start_s < event.span[1]
    ]
    if pick.outcome.verdict is Verdict.MISSED:
        near = [event for event in near if event.span and event.span[0] != start_s]
    labels = sorted({label for event in near for label in event.own_labels})
    return Example(pick.outcome, shown_name(pick.recording.name), sound, labels)
