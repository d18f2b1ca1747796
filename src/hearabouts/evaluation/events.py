"""Measuring a model's detections against recordings that are annotated with events."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from hearabouts.data import spans
from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.spans import Span
from hearabouts.data.splits import NOTABLE_FRACTION, Caveat
from hearabouts.errors import AudioError, HearaboutsError, some
from hearabouts.evaluation.event_metrics import JudgedRecording, event_metrics, tally
from hearabouts.evaluation.event_task import EventTask
from hearabouts.evaluation.outcomes import Annotation, Reference, Verdict
from hearabouts.evaluation.scanning import Scan, scan
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.inference.model import Model
from hearabouts.model.results import EventResults, LeftOut
from hearabouts.text import counted, label_key

SWEPT_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_SHORTEST_S = 0.01  # less is left of a recording only because the times of its seen parts were rounded


class NothingToCountError(HearaboutsError):
    """The annotated recordings have no class of the model's, or no audio that is new to it."""


@dataclass(frozen=True, eq=False, repr=False)
class EventEvaluation:
    """Event results, together with the outcomes that they come from."""

    results: EventResults
    judged: Sequence[JudgedRecording]
    sweep: np.ndarray  # (SWEPT_THRESHOLDS, the classes of `results.by_class`, verdicts) counts
    unreadable: Mapping[Path, str]


def evaluate_events(
    model: Model,
    recordings: Sequence[AnnotatedRecording],
    task: EventTask | None = None,
    *,
    keep_seen_groups: bool = False,
    ignored: Collection[Clip] = (),
) -> EventEvaluation:
    """Count found events, misses and false alarms in the audio that the model has not learnt from.

    Recordings from a group that it has seen, or of which it has seen a part, count only with `keep_seen_groups`. The
    `ignored` events are treated as seen ones. Only the events pass through the audio cache.
    """
    task = task or EventTask.of(model.card, recordings)
    if not task.thresholds:
        raise NothingToCountError(f"No event is annotated with one of the model's labels: {some(model.labels, 12)}.")
    index = SeenIndex(model.card.seen)
    sounds = decode_clips([event for own in recordings for event in own.events], model.sample_rate).sounds
    events = {sound.clip for sound in sounds}
    # An event may be known by its own samples alone, if it was cut out of the recording as an example.
    excluded_events = events.difference(sound.clip for sound in index.unseen(sounds)).union(ignored)
    related_events = events.difference(sound.clip for sound in index.unrelated(sounds))
    related = {own.path for own in recordings if not related_events.isdisjoint(own.events)}

    counter = _Counter(task)
    wanted = [own for own in recordings if keep_seen_groups or own.path not in related]
    for scanned in scan(model, wanted, counter.threshold_sets, counter.add_error):
        recording, whole = scanned.recording, scanned.recording.clip()
        if index.is_related(whole, scanned.identities):
            related.add(recording.path)
        if keep_seen_groups or recording.path not in related:
            excluded = [event.span for event in recording.events if event.span and event in excluded_events]
            counter.add(scanned, [*excluded, *index.seen_spans(whole, scanned.identities)])
    left_out = [] if keep_seen_groups else [own for own in recordings if own.path in related]
    if not counter.judged:
        raise NothingToCountError(f"No audio is left to count events in: {_why_nothing(counter, left_out)}")

    caveats = [*map(Caveat, task.caveats), *_on_uncounted(counter.uncounted), *_on_related(counter.judged, related)]
    left_out_s: dict[LeftOut, float] = {
        "seen": counter.excluded_s,
        "seen_group": sum(own.seconds for own in left_out),
        "unreadable": sum(own.seconds for own in recordings if own.path in counter.unreadable),
    }
    results = _results(counter.judged, task, caveats, left_out_s)
    return EventEvaluation(results, counter.judged, counter.sweep, counter.unreadable)


class _Counter:
    """Gathers what is left of each scan once it has been judged."""

    def __init__(self, task: EventTask) -> None:
        self._task = task
        self._spelling = {label_key(label): label for label in task.thresholds}
        self._columns = {label: column for column, label in enumerate(task.thresholds)}
        swept = (dict.fromkeys(task.thresholds, value) for value in SWEPT_THRESHOLDS)
        self.threshold_sets = [{**task.thresholds, **task.uncounted}, *swept]
        self.judged: list[JudgedRecording] = []
        self.sweep = np.zeros((len(SWEPT_THRESHOLDS), len(task.thresholds), len(Verdict)), int)
        self.uncounted: Counter[str] = Counter()  # detections, by class
        self.excluded_s = 0.0
        self.unreadable: dict[Path, str] = {}

    def add_error(self, name: str, error: AudioError) -> None:
        self.unreadable[Path(name)] = str(error)

    def add(self, scanned: Scan, excluded: Iterable[Span]) -> None:
        reference = Reference(self._annotations(scanned.recording), scanned.seconds, excluded)
        self.excluded_s += spans.seconds(spans.without([(0.0, scanned.seconds)], reference.counted))
        if spans.seconds(reference.counted) < _SHORTEST_S:
            return
        chosen, *swept = scanned.detections
        outcomes = reference.judge(chosen, self._task.rule)
        measured = [outcome for outcome in outcomes if outcome.label in self._columns]
        self.uncounted.update(outcome.label for outcome in outcomes if outcome.label not in self._columns)
        self.judged.append(
            JudgedRecording(scanned.recording, scanned.identities[0].recording, reference.counted, measured)
        )
        for counts, detections in zip(self.sweep, swept, strict=True):
            for outcome in reference.judge(detections, self._task.rule):
                counts[self._columns[outcome.label], outcome.verdict] += 1

    def _annotations(self, recording: AnnotatedRecording) -> list[Annotation]:
        return [
            Annotation(self._spelling[label_key(label)], event.span)
            for event in recording.events
            for label in event.own_labels
            if event.span and label_key(label) in self._spelling
        ]


def _results(
    judged: Sequence[JudgedRecording], task: EventTask, caveats: Sequence[Caveat], left_out_s: Mapping[LeftOut, float]
) -> EventResults:
    unit, hours, counts = tally(judged, list(task.thresholds))
    return EventResults(
        **asdict(event_metrics(counts.sum(1), hours)),
        by_class={label: event_metrics(counts[:, column], hours) for column, label in enumerate(task.thresholds)},
        thresholds=dict(task.thresholds),
        iou=task.rule.iou,
        hours=float(hours.sum()),
        recordings=len(judged),
        unit=unit,
        units=len(hours),
        left_out_hours={why: seconds / 3600 for why, seconds in left_out_s.items()},
        optimistic=any(caveat.optimistic for caveat in caveats),
        caveats=[caveat.text for caveat in caveats],
    )


def _on_uncounted(detections: Counter[str]) -> list[Caveat]:
    if not detections:
        return []
    classes = some((f"{label} ({count:,})" for label, count in detections.most_common()), 5)
    text = (
        f"Not counted, as no event is annotated with their class: {counted(detections.total(), 'detection')} of "
        f"{classes}. To count them as false alarms, name all the classes to measure with --only."
    )
    return [Caveat(text)]


def _on_related(judged: Sequence[JudgedRecording], related: Collection[Path]) -> list[Caveat]:
    own = [each for each in judged if each.recording.path in related]
    if sum(each.seconds for each in own) <= NOTABLE_FRACTION * sum(each.seconds for each in judged):
        return []
    text = (
        f"The model learnt from the group, or from other parts, of {counted(len(own), 'recording')}, "
        "so the event metrics may be optimistic."
    )
    return [Caveat(text, optimistic=True)]


def _why_nothing(counter: _Counter, of_seen_groups: Sequence[AnnotatedRecording]) -> str:
    if of_seen_groups:
        return (
            f"the model learnt from {counted(len(of_seen_groups), 'recording')}, or from their groups. "
            "To count what it has not seen of them, pass --keep-seen-groups."
        )
    if counter.excluded_s:
        return "the model learnt from all of it. Give recordings that it has not seen."
    return " ".join(["there is no recording that can be read.", *list(counter.unreadable.values())[:1]])
