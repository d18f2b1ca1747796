"""The candidates that wait for a decision, and their order.

Which band of which class comes next follows from how useful it is. Within a band the order is random, so the decisions
in it are a fair sample of it.
"""

import math
import random
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Mapping

from hearabouts.audio import Samples
from hearabouts.review.bands import Band
from hearabouts.review.candidates import LONGEST_EXCERPT_S, Candidate
from hearabouts.review.decisions import Decision, DecisionIndex
from hearabouts.review.excerpts import ExcerptStore

MOST_HELD = 1000
_UPCOMING = 4  # their order is fixed, so that a page can fetch them ahead


class Queue:
    """Holds a random sample of each band, and counts the rest."""

    def __init__(self, rate: int, index: DecisionIndex) -> None:
        self.excerpts = ExcerptStore(math.ceil(LONGEST_EXCERPT_S * rate))
        self._index = index
        self._random = random.Random(0)
        self._ranks: dict[str, float] = {}  # each held candidate's place in the random order
        self._waiting: dict[Band, list[Candidate]] = defaultdict(list)
        self._upcoming: list[Candidate] = []
        self._decided: dict[Candidate, Decision] = {}
        self._only_counted: Counter[Band] = Counter()

    def add(self, candidate: Candidate, samples: Samples) -> None:
        rank = self._random.random()
        if candidate.id in self._ranks:  # the peak of a long event can be found from two sections
            return
        if decision := self._index.deciding(candidate):
            if decision.model == self._index.model:
                self._decided[candidate] = decision
            return
        self._ranks[candidate.id] = rank
        self._wait(candidate)
        if len(self._ranks) > MOST_HELD and sum(map(len, self._waiting.values())) > MOST_HELD:
            dropped = max(self._waiting.values(), key=len).pop()
            self._only_counted[dropped.band] += 1
            del self._ranks[dropped.id]
            self.excerpts.discard(dropped.id)
        if candidate.id in self._ranks:
            self.excerpts.put(candidate.id, samples)

    def follow(self, index: DecisionIndex) -> None:
        """Take out what the table has decided, and put back what it has lost."""
        self._index = index
        earlier, self._decided = self._decided, {}
        for candidate in earlier:
            if decision := index.deciding(candidate):
                self._decided[candidate] = decision
            elif candidate.id in self.excerpts:
                self._wait(candidate)
            else:
                self._only_counted[candidate.band] += 1
        for candidates in (self._upcoming, *self._waiting.values()):
            for candidate in list(candidates):
                if decision := index.deciding(candidate):
                    self._decided[candidate] = decision
                    candidates.remove(candidate)

    def upcoming(self, drawn: Mapping[Band, int]) -> list[Candidate]:
        """The next few. `drawn` gives the number of decisions in each band."""
        while len(self._upcoming) < _UPCOMING and any(self._waiting.values()):
            self._upcoming.append(self._waiting[self._next_band(drawn)].pop(0))
        return list(self._upcoming)

    def offered(self, candidate_id: str) -> Candidate | None:
        return next((candidate for candidate in self._upcoming if candidate.id == candidate_id), None)

    def put_first(self, candidate: Candidate) -> None:
        for candidates in (self._upcoming, self._waiting[candidate.band]):
            if candidate in candidates:
                candidates.remove(candidate)
                self._upcoming.insert(0, candidate)
                return

    def open_counts(self) -> Counter[Band]:
        held = Counter({band: len(candidates) for band, candidates in self._waiting.items()})
        return held + self._only_counted + Counter(candidate.band for candidate in self._upcoming)

    @property
    def decided(self) -> Mapping[Candidate, Decision]:
        return self._decided

    def _wait(self, candidate: Candidate) -> None:
        insort(self._waiting[candidate.band], candidate, key=lambda each: self._ranks[each.id])

    def _next_band(self, drawn: Mapping[Band, int]) -> Band:
        """The one that is furthest behind its weight. Among equals, classes and recordings take turns."""
        by_band = Counter(drawn) + Counter(candidate.band for candidate in self._upcoming)
        by_label: Counter[str] = Counter()
        for band, count in by_band.items():
            by_label[band.label] += count
        recent_paths = [candidate.path for candidate in self._upcoming]

        def lateness(band: Band) -> tuple[float, int, int, float]:
            first = self._waiting[band][0]
            repeats = recent_paths.count(first.path)
            return (by_band[band] + 0.5) / band.weight, by_label[band.label], repeats, -band.low

        return min((band for band, candidates in self._waiting.items() if candidates), key=lateness)
