"""Recordings in sections of about two minutes, in an order that soon reaches all of them."""

import itertools
import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from hearabouts.audio import Samples, sndfile
from hearabouts.audio.chunks import Sliding, read_chunks, to_mono
from hearabouts.audio.decode import checked, stated_seconds
from hearabouts.audio.riff import read_riff
from hearabouts.errors import AudioError, first_line

_SECTION_S = 120
_SEEKABLE_SUFFIXES = (".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".caf")
_SEEKABLE_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_MOST_STREAMS = 6  # each holds an open file and a few minutes of samples


@dataclass(frozen=True)
class Section:
    """The part of a recording from `start_s` to `end_s`. Its samples reach a margin beyond both."""

    path: Path
    samples: Samples
    offset_s: float  # where the samples begin
    start_s: float
    end_s: float
    fraction: float  # of its recording; 0 if that states no length


class SectionReader:
    """Sections begin at multiples of the hop, so that their windows are the ones that `detect` scores."""

    def __init__(self, rate: int, sliding: Sliding, margin_s: float, on_error: Callable[[AudioError], None]) -> None:
        hop = max(1, round(sliding.hop_s * rate))
        self._rate, self._on_error = rate, on_error
        self._size = hop * math.ceil(_SECTION_S * rate / hop)
        self._margin = hop * math.ceil(margin_s * rate / hop)
        self._random = random.Random(0)

    def read(self, paths: Sequence[Path]) -> Iterator[Section]:
        """The recordings take turns. Lossy formats cannot seek exactly, so a few at a time are read from the start."""
        shuffled = self._random.sample(paths, len(paths))
        seekable = [self._sections_of(path) for path in shuffled if path.suffix.lower() in _SEEKABLE_SUFFIXES]
        others = (self._sections_of(path) for path in shuffled if path.suffix.lower() not in _SEEKABLE_SUFFIXES)
        streams = [itertools.chain.from_iterable(others) for _ in range(_MOST_STREAMS)]
        return _in_turn([*streams, *seekable])

    def _sections_of(self, path: Path) -> Iterator[Section]:
        try:
            seconds = _seekable_seconds(path)
            if seconds * self._rate > self._size:
                yield from self._at_random(path, seconds)
            else:
                yield from self._streamed(path)
        except AudioError as error:
            self._on_error(error)

    def _at_random(self, path: Path, seconds: float) -> Iterator[Section]:
        """Damage costs only the sections that it is in. The earliest is reported, after the others were read."""
        starts = range(0, math.floor(seconds * self._rate), self._size)
        failures: dict[int, str] = {}
        for start in self._random.sample(starts, len(starts)):
            try:
                yield self._section(path, self._read_around(path, start), start, seconds)
            except (OSError, soundfile.LibsndfileError, AudioError) as error:
                failures[start] = first_line(error)
        if failures:
            first = min(failures)
            raise AudioError(f"{path}: parts from {first / self._rate:.0f} s on cannot be read ({failures[first]})")

    def _read_around(self, path: Path, start: int) -> Samples:
        first_s, last_s = max(0, start - self._margin) / self._rate, (start + self._size + self._margin) / self._rate
        with path.open("rb") as source, soundfile.SoundFile(source.fileno(), closefd=False) as file:
            file.seek(round(first_s * file.samplerate))
            frames = round((last_s - first_s) * file.samplerate)
            blocks = file.blocks(file.samplerate, frames=frames, dtype="float32", always_2d=True)
            return to_mono(checked((block, file.samplerate) for block in blocks), self._rate)

    def _streamed(self, path: Path) -> Iterator[Section]:
        seconds = stated_seconds(path)
        held = np.zeros(0, np.float32)  # from the margin before `start`
        start = 0
        for chunk in read_chunks(path, self._rate):
            held = np.concatenate([held, chunk.samples])
            end = chunk.start + len(chunk.samples)
            while start < end and (chunk.ends_segment or start + self._size + self._margin <= end):
                section_end = min(start, self._margin) + self._size
                yield self._section(path, held[: section_end + self._margin], start, seconds)
                held = held[section_end - self._margin :]
                start += self._size

    def _section(self, path: Path, samples: Samples, start: int, seconds: float) -> Section:
        offset = max(0, start - self._margin)
        start_s, end_s = start / self._rate, min(start + self._size, offset + len(samples)) / self._rate
        fraction = min(1.0, (end_s - start_s) / seconds) if seconds else 0.0
        return Section(path, samples, offset / self._rate, start_s, end_s, fraction)


def _seekable_seconds(path: Path) -> float:
    """The length of a recording in which a sample can be found directly, or else 0."""
    try:
        if path.suffix.lower() not in _SEEKABLE_SUFFIXES or read_riff(path).unfinished:
            return 0.0
        file = sndfile.open_file(path)
    except OSError:  # decoding it gives the message
        return 0.0
    if file is None:
        return 0.0
    with file:
        return file.frames / file.samplerate if file.subtype.startswith(_SEEKABLE_SUBTYPES) else 0.0


def _in_turn(sources: Iterable[Iterator[Section]]) -> Iterator[Section]:
    waiting = deque(sources)
    while waiting:
        source = waiting.popleft()
        if section := next(source, None):
            yield section
            waiting.append(source)
