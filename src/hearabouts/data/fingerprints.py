"""Recognising audio under any name: the fingerprints of recordings, and of the parts that clips were cut from."""

import bisect
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hearabouts.audio import SILENCE
from hearabouts.audio.decode import Block
from hearabouts.audio.riff import read_riff
from hearabouts.storage import sha256_of

FINGERPRINT_DIGITS = 16
_TOUCHING_S = 0.002  # parts that share less than this are neighbours whose times were rounded
_SOURCE_COMMENT = "Cut by Hearabouts from"
_SOURCES = re.compile(_SOURCE_COMMENT.encode() + rb"((?: [0-9a-f]{16}:\d+\.\d+-\d+\.\d+)+)")


class Excerpt(NamedTuple):
    """A part of a recording, by default all of it. As text it is `FINGERPRINT` or `FINGERPRINT:START-END`."""

    recording: str  # its fingerprint
    start_s: float = 0.0
    end_s: float = math.inf

    def __str__(self) -> str:
        if self == Excerpt(self.recording):
            return self.recording
        return f"{self.recording}:{self.start_s:.3f}-{self.end_s:.3f}"

    @classmethod
    def parse(cls, text: str) -> "Excerpt":
        recording, _, times = text.partition(":")
        return cls(recording, *map(float, times.split("-"))) if times else cls(recording)

    def part(self, start_s: float, end_s: float) -> "Excerpt":
        """The excerpt between two times that count from this one's start."""
        return Excerpt(self.recording, self.start_s + start_s, min(self.end_s, self.start_s + end_s))


class Coverage:
    """Which parts of which recordings some excerpts cover."""

    def __init__(self, excerpts: Iterable[Excerpt]) -> None:
        self._parts: dict[str, list[Excerpt]] = defaultdict(list)  # in order, with overlapping ones joined
        for excerpt in sorted(excerpts):
            parts = self._parts[excerpt.recording]
            if parts and excerpt.start_s <= parts[-1].end_s:
                parts[-1] = parts[-1]._replace(end_s=max(parts[-1].end_s, excerpt.end_s))
            else:
                parts.append(excerpt)

    @classmethod
    def parse(cls, *texts: str) -> "Coverage":
        return cls(Excerpt.parse(word) for text in texts for word in text.split())

    def __str__(self) -> str:
        return " ".join(str(part) for parts in self._parts.values() for part in parts)

    def overlaps(self, excerpts: Iterable[Excerpt]) -> bool:
        for excerpt in excerpts:
            parts = self._parts.get(excerpt.recording, [])
            following = bisect.bisect_right(parts, excerpt.start_s + _TOUCHING_S, key=lambda part: part.end_s)
            if following < len(parts) and parts[following].start_s < excerpt.end_s - _TOUCHING_S:
                return True
        return False

    def spans_in(self, excerpt: Excerpt) -> list[tuple[float, float]]:
        """The covered seconds of an excerpt, counted from its own start."""
        return [
            (max(part.start_s, excerpt.start_s) - excerpt.start_s, min(part.end_s, excerpt.end_s) - excerpt.start_s)
            for part in self._parts.get(excerpt.recording, [])
            if part.start_s < excerpt.end_s and excerpt.start_s < part.end_s
        ]

    def shares_recording(self, excerpts: Iterable[Excerpt]) -> bool:
        return any(excerpt.recording in self._parts for excerpt in excerpts)


class AudioHash:
    """The fingerprint of a stream's samples, at their own rate: no model's rate or resampler has a part in it.

    It is the same in any lossless container, with any padding of digital silence, and for mono saved as stereo.
    """

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, block: Block) -> Block:
        samples = reduce(np.maximum, block[0].T)  # unlike a mean over the channels, this involves no rounding
        self._hash.update(samples[np.abs(samples) >= SILENCE].data)
        return block

    @property
    def fingerprint(self) -> str:
        return self._hash.hexdigest()[:FINGERPRINT_DIGITS]


def identities_of(path: Path, audio_fingerprint: str) -> list[Excerpt]:
    """All that a file is known by: its samples, its bytes, and the recordings that `predict --clips` cut it from.

    The bytes count too because lossy formats decode to slightly different samples on other machines.
    """
    identities = [Excerpt(audio_fingerprint), Excerpt(sha256_of(path)[:FINGERPRINT_DIGITS])]
    if match := _SOURCES.search(read_riff(path).notes.get(b"LIST", b"")):
        identities += map(Excerpt.parse, match[1].decode().split())
    return identities


def source_comment(sources: Sequence[Excerpt]) -> str:
    """The WAV comment by which `identities_of` finds what a clip was cut from."""
    return " ".join([_SOURCE_COMMENT, *map(str, sources)])
