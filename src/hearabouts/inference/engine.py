"""Runs members over a stream of sounds: windows are batched across sounds, and batches spread over the processors."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.windows import Window, WindowRange, split_windows, trim_silence
from hearabouts.inference.runtimes import Runner
from hearabouts.machine import cpu_count

T = TypeVar("T")

# These sizes are in samples at any rate, since it is memory that they bound.
CPU_BATCH = 512_000
GPU_BATCH = 2_560_000
_LONG_WINDOW = 48_000  # it fills a processor's caches alone, and gains nothing from a batch
_MOST_SOUNDS = 64

Outputs = tuple[np.ndarray, ...]  # the windows' weights, then the graph's outputs; each has a row for each window


@dataclass(frozen=True)
class MemberSession:
    """A member, ready to run. Sessions with the same `front` and window compute it once."""

    window: WindowRange
    body: Runner
    front: Runner | None = None
    batch_samples: int = CPU_BATCH

    def features(self, batch: np.ndarray) -> np.ndarray:
        """What `body` takes."""
        return self.front(batch)[0] if self.front else batch

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return self.body(self.features(batch))


def batch_size(window_length: int, batch_samples: int) -> int:
    if window_length >= _LONG_WINDOW and batch_samples <= CPU_BATCH:
        return 1
    return max(1, batch_samples // window_length)


def workers() -> ThreadPoolExecutor:
    """One pool for the process, so that callers in many threads do not overload the processors."""
    return _pool(os.getpid(), cpu_count())


@cache
def _pool(pid: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "hearabouts")


def infer(sessions: Sequence[MemberSession], sounds: Iterable[tuple[T, Samples]]) -> Iterator[tuple[T, list[Outputs]]]:
    """For each (tag, samples), in order: the tag, and each session's outputs. Silence gives an empty list."""
    for results in infer_in_rounds(sessions, sounds):
        yield from results


def infer_in_rounds(
    sessions: Sequence[MemberSession], sounds: Iterable[tuple[T, Samples]]
) -> Iterator[list[tuple[T, list[Outputs]]]]:
    """`infer`, with the results that become ready together in one list."""
    pool, most_running = workers(), max(2, cpu_count() // 2)
    samples_a_round = 3 * max(CPU_BATCH, *(session.batch_samples for session in sessions))
    running: deque[_Round[T]] = deque()
    waiting: list[tuple[T, Samples]] = []
    waiting_samples = 0
    try:
        for tag, samples in sounds:
            waiting.append((tag, samples))
            waiting_samples += len(samples)
            if len(waiting) >= _MOST_SOUNDS or waiting_samples >= samples_a_round:
                running.append(_Round(sessions, waiting, pool))
                waiting, waiting_samples = [], 0
            while running and (len(running) > most_running or running[0].is_done()):
                yield running.popleft().results()
        running.append(_Round(sessions, waiting, pool))
        while running:
            yield running.popleft().results()
    finally:
        for unfinished in running:
            unfinished.cancel()


class WindowOf(NamedTuple):
    sound: int  # the index of the sound that it was cut from
    window: Window


def windows_by_length(sounds: Sequence[Samples], lengths: WindowRange) -> dict[int, list[WindowOf]]:
    """The windows of trimmed sounds. Those of one length can share a batch."""
    found = defaultdict(list)
    for index, sound in enumerate(sounds):
        for window in split_windows(sound, lengths):
            found[len(window.samples)].append(WindowOf(index, window))
    return found


class _Batch(NamedTuple):
    sessions: list[int]  # the indices of the sessions that run it
    windows: list[WindowOf]
    outputs: Future[list[list[np.ndarray]]]  # for each of those sessions


class _Round(Generic[T]):
    """Some sounds whose batches are on their way through the pool."""

    def __init__(self, sessions: Sequence[MemberSession], sounds: list[tuple[T, Samples]], pool: ThreadPoolExecutor):
        self._tags = [tag for tag, _ in sounds]
        self._session_count = len(sessions)
        self._batches: list[_Batch] = []
        trimmed = [trim_silence(samples) for _, samples in sounds]
        windows = {lengths: windows_by_length(trimmed, lengths) for lengths in {each.window for each in sessions}}
        sharing_a_front: dict[object, list[int]] = defaultdict(list)
        for index, session in enumerate(sessions):
            sharing_a_front[session.window, session.front or session.body].append(index)
        for indices in sharing_a_front.values():
            group = [sessions[index] for index in indices]
            for length, found in windows[group[0].window].items():
                size = min(batch_size(length, session.batch_samples) for session in group)
                for start in range(0, len(found), size):
                    batch = found[start : start + size]
                    self._batches.append(_Batch(indices, batch, pool.submit(_run, group, batch)))

    def is_done(self) -> bool:
        return not self._batches or self._batches[-1].outputs.done()

    def cancel(self) -> None:
        for batch in self._batches:
            batch.outputs.cancel()

    def results(self) -> list[tuple[T, list[Outputs]]]:
        rows: dict[tuple[int, int], list[tuple]] = defaultdict(list)
        for batch in self._batches:
            for session, outputs in zip(batch.sessions, batch.outputs.result(), strict=True):
                for (sound, window), *row in zip(batch.windows, *outputs, strict=True):
                    rows[sound, session].append((float(window.weight), *row))
        results = []
        for sound, tag in enumerate(self._tags):
            own = [rows[sound, session] for session in range(self._session_count)]
            stacked = [tuple(map(np.array, zip(*windows, strict=True))) for windows in own]
            results.append((tag, stacked if all(own) else []))
        return results


def _run(group: list[MemberSession], windows: list[WindowOf]) -> list[list[np.ndarray]]:
    features = group[0].features(np.stack([each.window.samples for each in windows]))
    return [session.body(features) for session in group]
