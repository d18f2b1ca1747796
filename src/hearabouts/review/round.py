"""One model's round of review: its search, which runs in a thread, its queue, and its counts."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from hearabouts.errors import HearaboutsError, first_line
from hearabouts.inference.model import Model
from hearabouts.progress import log
from hearabouts.review.bands import Band, Bands
from hearabouts.review.candidates import Candidate, excerpt_of, find_candidates
from hearabouts.review.decisions import Decision, DecisionIndex
from hearabouts.review.estimates import BandCounts
from hearabouts.review.queue import Queue
from hearabouts.text import label_key

_HEAD_START_S = 1.5  # the search gets this long before the first candidates are chosen, so that they vary


class Round:
    """Callers hold `lock`, which the search takes too."""

    def __init__(
        self,
        model: Model,
        thresholds: Mapping[str, float],
        paths: Sequence[Path],
        decisions: Sequence[Decision],
        lock: AbstractContextManager[object],
    ) -> None:
        self.model, self.bands = model, Bands(thresholds)
        self.tag = f"model-{model.identity[:10]}"  # with a word, or a spreadsheet might take it for a number
        self.index = DecisionIndex(decisions, self.tag)
        self.queue = Queue(model.sample_rate, self.index)
        self.searched_s = self.searched_fraction = 0.0
        self.problems: list[str] = []
        self.has_failed = False
        self.finished = threading.Event()
        self._paths, self._lock = frozenset(paths), lock
        self._is_stopped = False
        self._started = time.monotonic()
        self._thread = threading.Thread(target=self._search, args=(paths,), name="search", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self.queue.excerpts.close()

    def join(self) -> None:
        """Wait for the search to end. Call it without the lock."""
        self._thread.join()

    def follow(self, decisions: Sequence[Decision]) -> None:
        if decisions is not self.index.decisions:
            self.index = DecisionIndex(decisions, self.tag)
            self.queue.follow(self.index)

    def upcoming(self) -> list[Candidate]:
        if not self.finished.is_set() and time.monotonic() - self._started < _HEAD_START_S:
            return []
        return self.queue.upcoming(Counter(band for band, _ in self._sample()))

    def counts(self) -> dict[str, list[BandCounts]]:
        """For each class that has candidates. Only this model's rows count: it may have learnt from the others."""
        unknown = self.queue.open_counts()
        sampled: Counter[tuple[Band, bool]] = Counter()
        implied: Counter[tuple[Band, bool]] = Counter()
        for band, decision in self._sample():
            if decision.label:
                sampled[band, decision.has(band.label)] += 1
            else:
                unknown[band] += 1
        for candidate, decision in self.queue.decided.items():
            if decision.model == self.tag and label_key(decision.proposed) != label_key(candidate.label):
                implied[candidate.band, decision.has(candidate.label)] += 1

        def counts_of(band: Band) -> BandCounts:
            return BandCounts(
                band,
                sampled=sampled[band, True] + sampled[band, False],
                sampled_right=sampled[band, True],
                implied=implied[band, True] + implied[band, False],
                implied_right=implied[band, True],
                unknown=unknown[band],
            )

        found = {band.label for band in unknown} | {band.label for band, _ in (*sampled, *implied)}
        return {label: list(map(counts_of, bands)) for label, bands in self.bands.by_label.items() if label in found}

    def _sample(self) -> list[tuple[Band, Decision]]:
        """The decisions on this model's candidates from these recordings."""
        return [
            (self.bands.of(decision.proposed, decision.score), decision)
            for decision in self.index.decisions
            if decision.model == self.tag and decision.is_random and decision.path in self._paths
            if decision.score is not None and decision.proposed in self.bands.by_label
        ]

    def _search(self, paths: Sequence[Path]) -> None:
        try:
            for section, candidates in find_candidates(self.model, paths, self.bands, self._note):
                with self._lock:
                    if self._is_stopped:
                        return
                    for candidate in candidates:
                        self.queue.add(candidate, excerpt_of(candidate, section, self.model.sample_rate))
                    self.searched_s += section.end_s - section.start_s
                    self.searched_fraction += section.fraction / len(paths)
        except Exception as error:  # such as a full disk: nobody else would learn of it from this thread
            self.has_failed = True
            self._note(HearaboutsError(f"The search has stopped: {first_line(error)}"))
        finally:
            self.finished.set()

    def _note(self, error: HearaboutsError) -> None:
        log.warning("%s", error)
        self.problems.append(str(error))
