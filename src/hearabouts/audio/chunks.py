"""From decoded blocks to mono chunks at a model's sample rate.

A segment is what gets one answer: a whole recording, or some seconds of it. A segment may be hours long, so it is
handled in chunks of about a minute.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.resample import Resampler

CHUNK_S = 60
_DEAD_CHANNEL = 1e-4  # of the loudest channel's energy


@dataclass(frozen=True)
class Chunk:
    samples: Samples
    start: int  # in samples from the start of the recording
    ends_segment: bool


PAUSE = Chunk(np.zeros(0, np.float32), 0, ends_segment=False)  # no sound: the source is about to wait for more


class Cutter(Protocol):
    """Takes blocks as they come, and gives each chunk as soon as it is complete."""

    def push(self, block: Block) -> list[Chunk]: ...

    def finish(self) -> list[Chunk]: ...


class Segmenter:
    """Cuts a recording into consecutive segments of `segment_s`, or leaves it as one.

    A tail under one second, and under half a segment, joins the segment before it. If the sound `is_live`, a segment
    does not wait to see what follows it, and such a tail is left out.
    """

    def __init__(
        self, rate: int, segment_s: float | None = None, resampler: Resampler | None = None, is_live: bool = False
    ) -> None:
        self._rate, self._segment_s, self._is_live = rate, segment_s, is_live
        self._resampler = resampler or Resampler(rate, segment_s)
        self._held: list[Samples] = []
        self._held_frames = self._position = self._segments_done = 0
        self._short_tail = min(rate, round((segment_s or 0) * rate / 2))
        self._is_between_segments = False

    def push(self, block: Block) -> list[Chunk]:
        return self._cut(self._resampler.push(block))

    def finish(self) -> list[Chunk]:
        chunks = self._cut(self._resampler.finish())
        if self._is_live and self._is_between_segments and self._held_frames < self._short_tail:
            return chunks
        rest = downmix(_join(self._held)) if self._held else np.zeros(0, np.float32)
        return [*chunks, Chunk(rest, self._position, ends_segment=True)]

    def _cut(self, arrays: list[Samples]) -> list[Chunk]:
        self._held += arrays
        self._held_frames += sum(map(len, arrays))
        chunks: list[Chunk] = []
        while True:
            size, shortest_tail, ends_segment = self._next_chunk()
            if self._held_frames < size + shortest_tail:
                return chunks
            frames = _join(self._held)
            chunks.append(Chunk(downmix(frames[:size]), self._position, ends_segment))
            self._held, self._held_frames = [frames[size:]], self._held_frames - size
            self._position += size
            self._is_between_segments = ends_segment
            if ends_segment:
                self._segments_done += 1

    def _next_chunk(self) -> tuple[int, int, bool]:
        """Its size, the least that must follow for it to be cut off, and whether it ends its segment."""
        usual = CHUNK_S * self._rate
        if self._segment_s:
            left = round((self._segments_done + 1) * self._segment_s * self._rate) - self._position
            if left < 1.5 * usual:
                return left, 0 if self._is_live else self._short_tail, True
        return usual, usual // 2, False


class Sliding(NamedTuple):
    """Segments that overlap."""

    window_s: float
    hop_s: float


class SlidingSegmenter:
    """Cuts a recording into a window at every hop. A last window reaches back from the end to cover the tail."""

    def __init__(self, rate: int, sliding: Sliding) -> None:
        self._resampler = Resampler(rate)
        self._size, self._hop = round(sliding.window_s * rate), max(1, round(sliding.hop_s * rate))
        self._held = np.zeros((0, 1), np.float32)
        self._held_start = self._next_start = 0

    def push(self, block: Block) -> list[Chunk]:
        return self._cut(self._resampler.push(block))

    def finish(self) -> list[Chunk]:
        chunks = self._cut(self._resampler.finish())
        if self._next_start and len(self._held) <= self._size:
            return chunks
        return [*chunks, self._window(self._held_start + max(0, len(self._held) - self._size))]

    def _cut(self, arrays: list[Samples]) -> list[Chunk]:
        if arrays:
            self._held = _join([self._held, *arrays] if len(self._held) else arrays)
        starts = range(self._next_start, self._held_start + len(self._held) - self._size + 1, self._hop)
        chunks = [self._window(start) for start in starts]
        if starts:  # the latest window stays, since a last one may have to reach back into it
            self._held = self._held[starts[-1] - self._held_start :]
            self._held_start, self._next_start = starts[-1], starts[-1] + self._hop
        return chunks

    def _window(self, start: int) -> Chunk:
        return Chunk(downmix(self._held[start - self._held_start :][: self._size]), start, ends_segment=True)


Segments = float | Sliding | None  # consecutive ones of so many seconds, overlapping ones, or a recording as one


def segmenter_for(rate: int, segments: Segments, is_live: bool = False) -> Cutter:
    if isinstance(segments, Sliding):
        return SlidingSegmenter(rate, segments)
    return Segmenter(rate, segments, is_live=is_live)


def cut(blocks: Iterable[Block], cutter: Cutter) -> Iterator[Chunk]:
    for block in blocks:
        yield from cutter.push(block)
    yield from cutter.finish()


def cut_live(blocks: Iterable[Block | None], cutter: Cutter) -> Iterator[Chunk]:
    """`cut` for a source that gives None before it waits, and that may be ended before its first block."""
    has_samples = False
    for block in blocks:
        if block is None:
            yield PAUSE
        else:
            has_samples = True
            yield from cutter.push(block)
    if has_samples:
        yield from cutter.finish()


def read_chunks(path: Path, rate: int) -> Iterator[Chunk]:
    """A whole file as one segment."""
    return cut(native_blocks(path), Segmenter(rate))


def to_mono(blocks: Iterable[Block], rate: int) -> Samples:
    """All of a short sound as one array."""
    return np.concatenate([chunk.samples for chunk in cut(blocks, Segmenter(rate))])


def downmix(frames: Samples) -> Samples:
    """Average (frames, channels) to mono, without dead channels and with inverted ones turned back."""
    if frames.shape[1] == 1 or not len(frames):
        return frames[:, 0]
    channels = np.ascontiguousarray(frames.T)
    channels = channels - channels.mean(axis=1, keepdims=True)
    energy = np.einsum("cf,cf->c", channels, channels)
    first_loud = channels[np.argmax(energy >= 0.5 * energy.max())]
    inverted = np.einsum("cf,f->c", channels, first_loud) < -0.5 * np.sqrt(energy) * np.sqrt(energy.max())
    alive = energy >= _DEAD_CHANNEL * energy.max()
    gains = np.where(alive, np.where(inverted, -1, 1) / alive.sum(), 0)
    return np.einsum("fc,c->f", frames, gains.astype(np.float32))


def _join(arrays: Sequence[Samples]) -> Samples:
    if len({array.shape[1] for array in arrays}) > 1:
        arrays = [downmix(array)[:, None] for array in arrays]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def route_spans(blocks: Iterable[Block], spans: Sequence[tuple[float, float]]) -> Iterator[tuple[int, Block | None]]:
    """Cut (start_s, end_s) spans, which may overlap, out of a recording in one pass.

    It yields a span's index with each of its blocks, and with None once that span is complete. A span that starts
    after the recording has ended never comes up.
    """
    waiting = sorted(range(len(spans)), key=lambda index: spans[index][0], reverse=True)
    active: list[int] = []
    block_start_s = 0.0
    for samples, rate in blocks:
        first_frame = round(block_start_s * rate)
        end_frame = first_frame + len(samples)
        while waiting and round(spans[waiting[-1]][0] * rate) < end_frame:
            active.append(waiting.pop())
        for index in list(active):
            start_s, end_s = spans[index]
            span_end = math.inf if math.isinf(end_s) else round(end_s * rate)
            start, end = max(round(start_s * rate), first_frame), int(min(span_end, end_frame))
            yield index, (samples[start - first_frame : max(start, end) - first_frame], rate)
            if span_end <= end_frame:
                active.remove(index)
                yield index, None
        block_start_s = end_frame / rate
    for index in active:
        yield index, None


def cut_spans(blocks: Iterable[Block], spans: Sequence[tuple[float, float]]) -> Iterator[tuple[int, list[Block]]]:
    """`route_spans` for spans that are short enough to hold: each span's index, with all of its blocks."""
    held: dict[int, list[Block]] = {}
    for index, block in route_spans(blocks, spans):
        if block is None:
            yield index, held.pop(index)
        else:
            held.setdefault(index, []).append(block)
