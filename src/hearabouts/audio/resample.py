"""Changing the sample rate of a stream of blocks."""

import sys

import numpy as np
import soxr

from hearabouts.audio import Samples
from hearabouts.audio.decode import Block


class Resampler:
    """Takes blocks at any rate, and gives (frames, channels) arrays at `rate`.

    The rate and the channels of the input may change on the way, as they do in joined MP3 files. With `segment_s`,
    each segment of that length is resampled by itself, so that it gives the very samples that it would as a file.
    """

    def __init__(self, rate: int, segment_s: float | None = None) -> None:
        self._rate, self._segment_s = rate, segment_s
        self._input_rate, self._channels = rate, 0
        self._stream: soxr.ResampleStream | None = None
        self._segment_frames = self._frames_left = 0

    def push(self, block: Block) -> list[Samples]:
        samples, rate = block
        ready = []
        if (rate, samples.shape[1]) != (self._input_rate, self._channels):
            ready += self.finish()
            self._start(rate, samples.shape[1])
        if self._stream is None:
            return [*ready, samples]
        while len(samples) >= self._frames_left:
            ready.append(self._stream.resample_chunk(np.ascontiguousarray(samples[: self._frames_left]), last=True))
            self._stream.clear()
            samples, self._frames_left = samples[self._frames_left :], self._segment_frames
        ready.append(self._stream.resample_chunk(np.ascontiguousarray(samples)))
        self._frames_left -= len(samples)
        return ready

    def finish(self) -> list[Samples]:
        """The samples that the filter still holds."""
        if self._stream is None:
            return []
        return [self._stream.resample_chunk(np.zeros((0, self._channels), np.float32), last=True)]

    def _start(self, rate: int, channels: int) -> None:
        self._input_rate, self._channels = rate, channels
        self._stream = None if rate == self._rate else soxr.ResampleStream(rate, self._rate, channels)
        self._segment_frames = sys.maxsize
        # A segment must be a whole number of samples at both rates. Otherwise roundings add up, and times drift.
        if self._segment_s and _is_whole(self._segment_s * rate) and _is_whole(self._segment_s * self._rate):
            self._segment_frames = round(self._segment_s * rate)
        self._frames_left = self._segment_frames


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-6
