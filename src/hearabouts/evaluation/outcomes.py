"""Which events of a recording were found or missed, and which detections were false alarms."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from hearabouts.data import spans
from hearabouts.data.spans import Span
from hearabouts.evaluation.matching import MatchRule, match
from hearabouts.inference.events import Event

_TOUCHING_S = 0.002  # a card rounds the times of what a model has seen


class Verdict(IntEnum):
    """The values are the columns of an array of counts."""

    FOUND = 0
    MISSED = 1
    FALSE = 2


class Annotation(NamedTuple):
    label: str
    span: Span


class Outcome(NamedTuple):
    verdict: Verdict
    label: str
    span: Span  # of the event, or of the false alarm
    score: float | None  # of the detection


class Reference:
    """A recording's annotated events, and the audio that does not count.

    An event that touches `excluded` audio is left out as a whole. So is a detection that finds no other event, if it
    overlaps such an event of its class or lies at least half in audio that does not count.
    """

    def __init__(self, events: Iterable[Annotation], seconds: float, excluded: Iterable[Span] = ()) -> None:
        excluded = spans.joined(excluded)
        self._events: dict[str, list[Span]] = defaultdict(list)
        left_out: dict[str, list[Span]] = defaultdict(list)
        for label, (start_s, end_s) in sorted(set(events)):
            if start_s < seconds:
                span = start_s, min(end_s, seconds)
                is_excluded = _seconds_within(excluded, span) > _TOUCHING_S
                (left_out if is_excluded else self._events)[label].append(span)
        self._left_out = {label: spans.joined(own) for label, own in left_out.items()}
        self._uncounted = spans.joined([*excluded, *(span for own in left_out.values() for span in own)])
        self.counted = spans.without([(0.0, seconds)], self._uncounted)

    def judge(self, detections: Iterable[Event], rule: MatchRule) -> list[Outcome]:
        by_label: dict[str, list[Event]] = {label: [] for label in self._events}
        for detection in sorted(detections, key=lambda detection: -detection.score):
            by_label.setdefault(detection.label, []).append(detection)
        outcomes = []
        for label, own in by_label.items():
            events, detected = self._events.get(label, []), [(each.start_s, each.end_s) for each in own]
            pairs = match(detected, events, rule)
            for index, span in enumerate(events):
                if index in pairs:
                    outcomes.append(Outcome(Verdict.FOUND, label, span, own[pairs[index]].score))
                else:
                    outcomes.append(Outcome(Verdict.MISSED, label, span, None))
            matched = set(pairs.values())
            for index, span in enumerate(detected):
                if index not in matched and self._counts(label, span):
                    outcomes.append(Outcome(Verdict.FALSE, label, span, own[index].score))
        return outcomes

    def _counts(self, label: str, span: Span) -> bool:
        if _seconds_within(self._left_out.get(label, []), span):
            return False
        return 2 * _seconds_within(self._uncounted, span) < span[1] - span[0]


def _seconds_within(joined: Sequence[Span], span: Span) -> float:
    first = bisect.bisect_right(joined, span[0], key=lambda each: each[1])
    end = bisect.bisect_left(joined, span[1], key=lambda each: each[0])
    return sum(spans.overlap_s(span, other) for other in joined[first:end])
