"""Runs members over a stream of sounds: windows batched across sounds, batches spread over the processors."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

import numpy as np

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.windows import split_windows, trim
from hearabouts.inference.runtimes import Runner
from hearabouts.machine import cpu_count

T = TypeVar("T")
Heard = tuple[np.ndarray, ...]  # the windows' votes, then the member's outputs, a row for each window

CPU_BATCH = 32 * SAMPLE_RATE
GPU_BATCH = 160 * SAMPLE_RATE
_LONG_WINDOW = 4 * SAMPLE_RATE  # it fills a processor's caches alone, and gains nothing from a batch
_MOST_SOUNDS = 64


@dataclass(frozen=True)
class Listener:
    """A member, ready to run. Listeners with the same `front` and window share its result."""

    window: tuple[int, int]
    body: Runner
    front: Runner | None = None
    batch_samples: int = CPU_BATCH

    def batch_size(self, length: int) -> int:
        return 1 if length >= _LONG_WINDOW and self.batch_samples <= CPU_BATCH else max(1, self.batch_samples // length)

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return self.body(self.front(batch)[0] if self.front else batch)


def workers() -> ThreadPoolExecutor:
    """One pool for the process, so that callers in many threads do not overload the processors."""
    return _pool(os.getpid(), cpu_count())


@cache
def _pool(pid: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "hearabouts")


def listen(listeners: Sequence[Listener], sounds: Iterable[tuple[T, Samples]]) -> Iterator[tuple[T, list[Heard]]]:
    """For each (tag, samples), in order: the tag, and what each listener heard. Silence gives an empty list."""
    pool, ahead = workers(), max(2, cpu_count() // 2)
    full = 3 * max(CPU_BATCH, *(listener.batch_samples for listener in listeners))
    running: deque[_Chunk[T]] = deque()
    waiting: list[tuple[T, Samples]] = []
    try:
        for sound in sounds:
            waiting.append(sound)
            if len(waiting) >= _MOST_SOUNDS or sum(len(samples) for _, samples in waiting) >= full:
                running.append(_Chunk(listeners, waiting, pool))
                waiting = []
            while running and (len(running) > ahead or running[0].done()):
                yield from running.popleft().results()
        running.append(_Chunk(listeners, waiting, pool))
        while running:
            yield from running.popleft().results()
    finally:
        for chunk in running:
            chunk.cancel()


class _Chunk(Generic[T]):
    """Some sounds whose batches are on their way through the pool."""

    def __init__(self, listeners: Sequence[Listener], sounds: list[tuple[T, Samples]], pool: ThreadPoolExecutor):
        self._tags, self._count = [tag for tag, _ in sounds], len(listeners)
        self._jobs: list[tuple[list[int], list[tuple[int, int]], Future[list[list[np.ndarray]]]]] = []
        trimmed = [trim(samples) for _, samples in sounds]
        sharing: dict[object, list[int]] = defaultdict(list)
        for index, listener in enumerate(listeners):
            sharing[listener.window, listener.front or listener.body].append(index)
        windows = {window: windows_by_length(trimmed, window) for window in {each.window for each in listeners}}
        for indices in sharing.values():
            group = [listeners[index] for index in indices]
            for length, found in windows[group[0].window].items():
                size = min(listener.batch_size(length) for listener in group)
                for at in range(0, len(found), size):
                    batch = found[at : at + size]
                    future = pool.submit(_run, group, [window for _, _, window in batch])
                    self._jobs.append((indices, [(owner, vote) for owner, vote, _ in batch], future))

    def done(self) -> bool:
        return not self._jobs or self._jobs[-1][2].done()

    def cancel(self) -> None:
        for *_, future in self._jobs:
            future.cancel()

    def results(self) -> Iterator[tuple[T, list[Heard]]]:
        rows: dict[tuple[int, int], list[tuple]] = defaultdict(list)
        for indices, owners, future in self._jobs:
            for index, outputs in zip(indices, future.result(), strict=True):
                for (owner, vote), *row in zip(owners, *outputs, strict=True):
                    rows[owner, index].append((float(vote), *row))
        for owner, tag in enumerate(self._tags):
            heard = [tuple(map(np.array, zip(*rows[owner, index], strict=True))) for index in range(self._count)]
            yield tag, heard if all(heard) else []


def windows_by_length(sounds: Sequence[Samples], window: tuple[int, int]) -> dict[int, list[tuple[int, int, Samples]]]:
    """The windows of trimmed sounds as (index of the sound, vote, samples), by their length."""
    found = defaultdict(list)
    for owner, sound in enumerate(sounds):
        for samples, vote in split_windows(sound, *window):
            found[len(samples)].append((owner, vote, samples))
    return found


def _run(group: list[Listener], windows: list[Samples]) -> list[list[np.ndarray]]:
    batch = np.stack(windows)
    features = group[0].front(batch)[0] if group[0].front else batch
    return [listener.body(features) for listener in group]
