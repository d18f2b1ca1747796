"""Cutting a stream of blocks into mono pieces of bounded size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hearabouts.audio import SAMPLE_RATE, Samples

PIECE = 60 * SAMPLE_RATE


@dataclass(frozen=True)
class Piece:
    samples: Samples
    start: int  # in samples from the start of the recording
    last: bool  # it ends a stretch


def downmix(block: Samples) -> Samples:
    """Average (frames, channels) to mono, without dead channels and with inverted ones turned back."""
    if block.shape[1] == 1 or not len(block):
        return block[:, 0]
    centred = np.ascontiguousarray(block.T)
    centred = centred - centred.mean(axis=1, keepdims=True)
    energy = np.einsum("cf,cf->c", centred, centred)
    alive = energy >= 1e-4 * energy.max()
    shared = np.einsum("cf,f->c", centred, centred[np.argmax(energy >= 0.5 * energy.max())])
    inverted = shared < -0.5 * np.sqrt(energy) * np.sqrt(energy.max())
    return np.einsum("fc,c->f", block, (np.where(inverted, -1, 1) * alive / alive.sum()).astype(np.float32))


def join(blocks: Sequence[Samples]) -> Samples:
    if len({block.shape[1] for block in blocks}) > 1:
        blocks = [downmix(block)[:, None] for block in blocks]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def pieces(blocks: Iterable[Samples], every_s: float | None = None) -> Iterator[Piece]:
    """Cut a recording into stretches of `every_s` (or one stretch), each made of pieces of about a minute at most.

    A tail under one second, and under half a stretch, joins the stretch before it.
    """
    source = iter(blocks)
    held: list[Samples] = []
    size = position = 0
    stretch = 1
    while True:
        left = round(stretch * every_s * SAMPLE_RATE) - position if every_s else math.inf
        if every_s and left < PIECE * 3 // 2:
            wanted, slack = int(left), min(SAMPLE_RATE, round(every_s * SAMPLE_RATE / 2))
        else:
            wanted, slack = PIECE, PIECE // 2
        while size < wanted + slack and (block := next(source, None)) is not None:
            held.append(block)
            size += len(block)
        buffer = join(held)
        if size < wanted + slack:
            yield Piece(downmix(buffer), position, True)
            return
        yield Piece(downmix(buffer[:wanted]), position, wanted == left)
        held, size, position = [buffer[wanted:]], size - wanted, position + wanted
        stretch += wanted == left


def spans(blocks: Iterable[Samples], bounds: Sequence[tuple[float, float]]) -> Iterator[tuple[int, list[Samples]]]:
    """Cut (start_s, end_s) spans out of a recording in one pass. Yields each span's index and blocks, if any."""
    waiting = sorted(range(len(bounds)), key=lambda index: bounds[index][0], reverse=True)
    active: dict[int, list[Samples]] = {}
    position = 0
    for block in blocks:
        end = position + len(block)
        while waiting and bounds[waiting[-1]][0] * SAMPLE_RATE < end:
            active[waiting.pop()] = []
        for index in list(active):
            first, last = (round(min(seconds * SAMPLE_RATE, end + 1)) for seconds in bounds[index])
            active[index].append(block[max(0, first - position) : last - position])
            if last <= end:
                yield index, active.pop(index)
        if not waiting and not active:
            return
        position = end
    yield from active.items()
    yield from ((index, []) for index in waiting)
