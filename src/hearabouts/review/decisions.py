"""The table's rows as values, and which candidates they have decided."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from hearabouts.data import BACKGROUND
from hearabouts.data.spans import Span, overlap_s
from hearabouts.review.candidates import Candidate
from hearabouts.text import label_key

Verdict = Literal["confirmed", "rejected", "relabelled", "skipped"]

_SHIFT_S = 0.5  # another model's event may lie this far from a row, and still be the same one
_BUCKET_S = 30
_MOST_BUCKETS = 10


class Decision(NamedTuple):
    path: Path
    span: Span
    label: str  # empty if skipped. Users may write several, as a;b
    proposed: str
    score: float | None
    model: str  # the tag of the model that proposed it
    is_random: bool  # whether it was drawn at random from its band

    @property
    def is_background(self) -> bool:
        return label_key(self.label) == BACKGROUND

    @property
    def verdict(self) -> Verdict:
        if not self.label:
            return "skipped"
        if self.is_background:
            return "rejected"
        return "confirmed" if self.has(self.proposed) else "relabelled"

    @property
    def labels(self) -> list[str]:
        return [label.strip() for label in re.split("[;|]", self.label) if label.strip()]

    def has(self, label: str) -> bool:
        return label_key(label) in map(label_key, self.labels)


class DecisionIndex:
    """Looks decisions up by recording and time. `model` is the tag of the model under review."""

    def __init__(self, decisions: Sequence[Decision], model: str) -> None:
        self.decisions, self.model = decisions, model
        self._buckets: dict[tuple[Path, int | None], list[Decision]] = defaultdict(list)
        for decision in decisions:
            start_s, end_s = decision.span
            is_long = end_s - start_s > _BUCKET_S * _MOST_BUCKETS
            buckets: Sequence[int | None] = [None] if is_long else _buckets_of(decision.span)
            for bucket in buckets:
                self._buckets[decision.path, bucket].append(decision)

    def near(self, candidate: Candidate) -> list[Decision]:
        buckets = (None, *_buckets_of(candidate.event))
        return [decision for bucket in buckets for decision in self._buckets.get((candidate.path, bucket), ())]

    def deciding(self, candidate: Candidate) -> Decision | None:
        """The row that answers a candidate. The one that was made for its class comes first."""
        answers = [decision for decision in self.near(candidate) if self._answers(decision, candidate)]
        return max(answers, key=lambda each: label_key(each.proposed) == label_key(candidate.label), default=None)

    def labels_over(self, candidate: Candidate) -> list[str]:
        """The labels that the table already gives to a candidate's sound."""
        rows = (decision for decision in self.near(candidate) if _covers(decision, candidate))
        return sorted({label for decision in rows if not decision.is_background for label in decision.labels})

    def _answers(self, decision: Decision, candidate: Candidate) -> bool:
        if label_key(decision.proposed) == label_key(candidate.label) or decision.has(candidate.label):
            return overlap_s(decision.span, candidate.event) > -_SHIFT_S
        if not (decision.label and _covers(decision, candidate)):
            return False
        if decision.model != self.model:
            return True
        # Two classes can sound at once. To drop this model's second guesses unheard would flatter its precision.
        # Over a sound that has a label, a rejection speaks only of its own class.
        return decision.is_background and not self.labels_over(candidate)


def _covers(decision: Decision, candidate: Candidate) -> bool:
    start_s, end_s = candidate.span
    return overlap_s(decision.span, candidate.span) >= (end_s - start_s) / 2


def _buckets_of(span: Span) -> range:
    return range(math.floor((span[0] - _SHIFT_S) / _BUCKET_S), math.floor((span[1] + _SHIFT_S) / _BUCKET_S) + 1)
