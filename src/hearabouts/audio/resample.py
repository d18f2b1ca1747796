"""Changing the sample rate of a stream."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.decode import Block, native_blocks

_UNKNOWN = 1 << 62


def decode(path: Path, name: str | None = None) -> Iterator[Samples]:
    """Stream a file as (frames, channels) blocks at 16 kHz. Errors call it `name`."""
    return resample(native_blocks(path, name))


def resample(blocks: Iterable[Block], every_s: float | None = None) -> Iterator[Samples]:
    """Bring blocks to 16 kHz. Rate and channels may change on the way, as they do in joined MP3 files.

    Each stretch of `every_s` is resampled by itself, so that it gives the very samples that it would as a file.
    """
    for (rate, channels), run in itertools.groupby(blocks, lambda block: (block[1], block[0].shape[1])):
        arrays = (block for block, _ in run)
        if rate == SAMPLE_RATE:
            yield from arrays
            continue
        # Only if a stretch is whole samples at both rates. Otherwise the roundings would add up, and times drift.
        whole = every_s and all(abs(every_s * each - round(every_s * each)) < 1e-6 for each in (rate, SAMPLE_RATE))
        stream = soxr.ResampleStream(rate, SAMPLE_RATE, channels)
        size = left = round(every_s * rate) if every_s and whole else _UNKNOWN
        for block in arrays:
            while len(block) > left:
                yield stream.resample_chunk(np.ascontiguousarray(block[:left]), last=True)
                stream.clear()
                block, left = block[left:], size
            yield stream.resample_chunk(np.ascontiguousarray(block))
            left -= len(block)
        yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)
