"""Results for sound that a program hands over block by block."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from hearabouts.audio.arrays import array_blocks
from hearabouts.audio.chunks import Chunk, Cutter
from hearabouts.errors import UsageError
from hearabouts.inference.events import Event, EventTracker, ScoredWindow
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.inference.scorer import Scorer, Segment
from hearabouts.inference.segments import SegmentRunner

R = TypeVar("R")


class Decider(Protocol[R]):
    """Turns a stream's segments into its results."""

    def push(self, segments: list[Segment]) -> list[R]: ...

    def finish(self) -> list[R]: ...


class Stream(Generic[R]):
    """One sound of any length, in constant memory. `Model.stream` makes it. Use it from one thread at a time."""

    def __init__(
        self, sample_rate: int, channel_axis: int | None, cutter: Cutter, runner: SegmentRunner, decider: Decider[R]
    ) -> None:
        self._sample_rate, self._channel_axis = sample_rate, channel_axis
        self._cutter, self._runner, self._decider = cutter, runner, decider
        self._has_samples = self._is_finished = False

    def push(self, samples: Any) -> list[R]:
        """Take the next samples, as an array or a tensor of any length. Gives the results that they complete."""
        self._check_open()
        if 0 in getattr(samples, "shape", ()):
            return []
        results = []
        for block, rate in array_blocks(samples, self._sample_rate, self._channel_axis):
            self._has_samples = True
            results += self._decide(self._cutter.push((block.copy(), rate)))  # sound cards reuse their buffers
        return results

    def finish(self) -> list[R]:
        """End the sound. Gives the remaining results, such as an event that was still going on."""
        self._check_open()
        self._is_finished = True
        return self._decide(self._cutter.finish()) + self._decider.finish() if self._has_samples else []

    def results(self, blocks: Iterable[Any]) -> Iterator[R]:
        """Push each block, finish after the last, and yield the results as they are ready."""
        for block in blocks:
            yield from self.push(block)
        yield from self.finish()

    def _decide(self, chunks: list[Chunk]) -> list[R]:
        rounds = self._runner.run([Recording(None, chunks, is_live=True)])
        return [result for segments in rounds for result in self._decider.push(segments)]

    def _check_open(self) -> None:
        if self._is_finished:
            raise UsageError("This stream is finished. Start another with model.stream.")


class PredictionDecider:
    def __init__(self, scorer: Scorer, min_score: float | None) -> None:
        self._scorer, self._min_score = scorer, min_score

    def push(self, segments: list[Segment]) -> list[Prediction]:
        return self._scorer.predictions(segments, self._min_score, embed=False)

    def finish(self) -> list[Prediction]:
        return []


class EventDecider:
    def __init__(self, scorer: Scorer, tracker: EventTracker) -> None:
        self._scorer, self._tracker = scorer, tracker
        self._latest: ScoredWindow | None = None

    def push(self, segments: list[Segment]) -> list[Event]:
        events = []
        for window in self._scorer.windows(segments):
            events += self._tracker.push(window)
            self._latest = window
        return events

    def finish(self) -> list[Event]:
        return self._tracker.finish(self._latest) if self._latest else []
