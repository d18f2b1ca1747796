"""From recordings' chunks, through the members, to complete segments."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.chunks import PAUSE, Chunk
from hearabouts.errors import AudioError
from hearabouts.inference.engine import MemberSession, infer_in_rounds
from hearabouts.inference.recording import Recording
from hearabouts.inference.scorer import Segment
from hearabouts.model.card import Card

OnError = Callable[[str, AudioError], None]
_Tagged = tuple[tuple[Recording, Chunk | AudioError], Samples]


class SegmentRunner:
    """Runs the members. A segment that one call leaves open is continued by the next."""

    def __init__(self, card: Card, sessions: Sequence[MemberSession]) -> None:
        self._card, self._sessions = card, sessions
        self._segment: Segment | None = None

    def run(self, recordings: Iterable[Recording], on_error: OnError | None = None) -> Iterator[list[Segment]]:
        """Segments that become complete together are in one list. At a pause, none waits for a batch to fill."""
        chunks = _chunks_of(recordings)
        with reporting(on_error) as report:
            for first in chunks:
                yield from self._run(itertools.takewhile(_is_no_pause, itertools.chain([first], chunks)), report)

    def _run(self, chunks: Iterable[_Tagged], on_error: OnError) -> Iterator[list[Segment]]:
        for results in infer_in_rounds(self._sessions, chunks):
            complete: list[Segment] = []
            for (recording, chunk), outputs in results:
                if isinstance(chunk, AudioError):
                    yield complete  # what came before goes first
                    complete, self._segment = [], None
                    on_error(recording.name or "", chunk)
                    continue
                self._segment = self._segment or Segment(self._card, recording, chunk.start)
                self._segment.add(chunk, outputs)
                if chunk.ends_segment:
                    complete.append(self._segment)
                    self._segment = None
            yield complete


@contextmanager
def reporting(on_error: OnError | None) -> Iterator[OnError]:
    """Gives `on_error`. Without one, the errors are gathered, and raised at the end."""
    errors: list[AudioError] = []
    yield on_error or (lambda _, error: errors.append(error))
    if errors:
        raise errors[0] if len(errors) == 1 else AudioError("\n".join(map(str, errors)))


def _chunks_of(recordings: Iterable[Recording]) -> Iterator[_Tagged]:
    """All chunks in turn. A recording that fails ends in its error, which so keeps its place among the results."""
    for recording in recordings:
        try:
            for chunk in recording.chunks:
                yield (recording, chunk), chunk.samples
        except AudioError as error:
            yield (recording, error), np.zeros(0, np.float32)


def _is_no_pause(tagged: _Tagged) -> bool:
    (_, chunk), _ = tagged
    return chunk is not PAUSE
