"""A clip together with its decoded audio."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.chunks import CHUNK_S, Chunk, Segmenter, cut
from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import Coverage, Excerpt


@dataclass(frozen=True, slots=True)
class Sound:
    """The audio is mono float32 in a file of the cache, without the digital silence at its ends."""

    clip: Clip
    file: Path
    sample_rate: int
    size: int  # in samples
    fingerprint: str  # the same for the same samples, whatever the file's name or container
    sources: tuple[Excerpt, ...] = ()  # where it lies in its recording, under each of that recording's fingerprints
    seconds: float = 0.0  # before the silence was trimmed
    recording_s: float = 0.0  # the length of the whole file
    has_gaps: bool = False  # whether there is digital silence inside
    energy_lost: float = 0.0  # the fraction of its energy that lay above half of `sample_rate`
    rolloff_hz: float = 0.0  # nine tenths of its energy lay under this frequency, if any was lost

    @property
    def excerpts(self) -> tuple[Excerpt, ...]:
        """Every name of this audio. Two sounds share audio if any of their excerpts overlap."""
        return Excerpt(self.fingerprint), *self.sources

    def read(self, start: int = 0, size: int | None = None) -> Samples:
        count = self.size - start if size is None else min(size, self.size - start)
        with self.file.open("rb") as file:
            return np.fromfile(file, np.float32, count, offset=4 * start)

    def read_looped(self, start: int, size: int) -> Samples:
        """Exactly `size` samples from `start` on. A sound that ends before that starts over."""
        samples = self.read(start, size)
        lacking = size - len(samples)
        return np.concatenate([samples, np.resize(self.read(0, lacking), lacking)]) if lacking else samples

    def chunks(self) -> Iterator[Chunk]:
        """The whole sound, cut as `predict` would cut it."""
        step = CHUNK_S * self.sample_rate
        blocks = ((self.read(start, step)[:, None], self.sample_rate) for start in range(0, self.size, step))
        return cut(blocks, Segmenter(self.sample_rate))


def coverage_of(sounds: Iterable[Sound]) -> Coverage:
    return Coverage(excerpt for sound in sounds for excerpt in sound.excerpts)


def labels_in(sounds: Iterable[Sound]) -> list[str]:
    return sorted({label for sound in sounds for label in sound.clip.labels})


def shuffled(sounds: Sequence[Sound]) -> list[Sound]:
    """An order that has nothing to do with class or name, so that the first few are a fair sample."""
    return sorted(sounds, key=lambda sound: sound.fingerprint)
