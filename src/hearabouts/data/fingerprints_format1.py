"""The fingerprints by which models of format 1 know the clips that they have seen.

They are hashes of samples that soxr brought to 16 kHz, and nothing here may change how those come out. They are
computed only for such a model and for its descendants.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import soxr

from hearabouts.audio.chunks import Segmenter, cut, cut_spans
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.windows import trim_silence
from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import FINGERPRINT_DIGITS, Excerpt

_RATE = 16_000
_SAMPLED_BYTES = 1 << 16


class Format1Prints(NamedTuple):
    excerpts: list[Excerpt]
    file: str  # such a model lists this among its groups if it has seen a part of the file


def format1_prints(clips: Sequence[Clip]) -> dict[Clip, Format1Prints]:
    """The fingerprints of clips that all lie in one file."""
    path = clips[0].path
    with path.open("rb") as file:
        start = file.read(_SAMPLED_BYTES)
        file.seek(path.stat().st_size // 2)
        file_print = hashlib.sha256(start + file.read(_SAMPLED_BYTES)).hexdigest()[:FINGERPRINT_DIGITS]

    def blocks() -> Iterator[Block]:
        return _at_16_khz(native_blocks(path, note=lambda _: None))

    whole = Excerpt(_hash(blocks()))
    prints = {clip: Format1Prints([whole.part(*clip.span) if clip.span else whole], file_print) for clip in clips}
    if segments := [clip for clip in clips if clip.span]:
        for index, own in cut_spans(blocks(), [clip.span for clip in segments if clip.span]):
            prints[segments[index]].excerpts.append(Excerpt(_hash(own)))
    return prints


def _at_16_khz(blocks: Iterable[Block]) -> Iterator[Block]:
    for (rate, channels), run in groupby(blocks, lambda block: (block[1], block[0].shape[1])):
        if rate == _RATE:
            yield from run
            continue
        stream = soxr.ResampleStream(rate, _RATE, channels, quality="HQ")
        for samples, _ in run:
            yield stream.resample_chunk(np.ascontiguousarray(samples)), _RATE
        yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True), _RATE


def _hash(blocks: Iterable[Block]) -> str:
    fingerprint = hashlib.sha256()
    for chunk in cut(blocks, Segmenter(_RATE)):
        fingerprint.update((trim_silence(chunk.samples) + np.float32(0)).data)  # adding zero turns -0.0 into 0.0
    return fingerprint.hexdigest()[:FINGERPRINT_DIGITS]
