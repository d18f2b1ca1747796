"""Pairing detections with annotated events, one to one."""

import bisect
import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from hearabouts.data.spans import Span, overlap_s
from hearabouts.errors import UsageError

MOST_EXCESS_S = 10.0  # without a limit, one detection of a whole recording would find an event
_ROUNDING = 1e-9


@dataclass(frozen=True)
class MatchRule:
    """When a detection may stand for an event of its class."""

    iou: float | None = None  # the least intersection over union, in place of the limit on length

    def __post_init__(self) -> None:
        if self.iou is not None and not 0 < self.iou <= 1:
            raise UsageError(f"The intersection over union must be over 0 and at most 1, not {self.iou}.")

    def allows(self, detection: Span, event: Span) -> bool:
        shared_s = overlap_s(detection, event)
        detection_s, event_s = detection[1] - detection[0], event[1] - event[0]
        if shared_s <= _ROUNDING:
            return False
        if self.iou is None:
            return detection_s <= event_s + MOST_EXCESS_S + _ROUNDING
        return shared_s / (detection_s + event_s - shared_s) >= self.iou - _ROUNDING


def match(detections: Sequence[Span], events: Sequence[Span], rule: MatchRule) -> dict[int, int]:
    """The index of each found event, with that of its detection: a maximum bipartite matching.

    Where detections compete for an event, the one that is listed first gets it.
    """
    candidates = _candidates(detections, events, rule)
    detection_of: dict[int, int] = {}
    event_of: dict[int, int] = {}
    for detection in range(len(detections)):
        for event, partner in _augmenting_path(detection, candidates, detection_of, event_of):
            detection_of[event], event_of[partner] = partner, event
    return detection_of


def _candidates(detections: Sequence[Span], events: Sequence[Span], rule: MatchRule) -> list[list[int]]:
    """The events that each detection may stand for, found without comparing all pairs."""
    order = sorted(range(len(events)), key=events.__getitem__)
    starts = [events[index][0] for index in order]
    latest_ends = list(itertools.accumulate((events[index][1] for index in order), max))
    candidates = []
    for detection in detections:
        near = order[bisect.bisect_right(latest_ends, detection[0]) : bisect.bisect_left(starts, detection[1])]
        candidates.append([index for index in near if rule.allows(detection, events[index])])
    return candidates


def _augmenting_path(
    first: int, candidates: Sequence[Sequence[int]], detection_of: dict[int, int], event_of: dict[int, int]
) -> list[tuple[int, int]]:
    """The (event, detection) pairs that make room for one more detection, by a breadth-first search. Else none."""
    reached_from: dict[int, int] = {}
    waiting = deque([first])
    while waiting:
        detection = waiting.popleft()
        for event in candidates[detection]:
            if event in reached_from:
                continue
            reached_from[event] = detection
            if event in detection_of:
                waiting.append(detection_of[event])
                continue
            path = [(event, detection)]
            while path[-1][1] != first:
                freed = event_of[path[-1][1]]
                path.append((freed, reached_from[freed]))
            return path
    return []
