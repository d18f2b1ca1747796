"""Windows to train on that are mixed when they are read: examples over background, and sounds of no class."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hearabouts.audio import Samples
from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import FINGERPRINT_DIGITS
from hearabouts.data.sounds import Sound
from hearabouts.storage import digest
from hearabouts.training.detection import synthesis

_VERSION = 3  # part of a mix's fingerprint, by which its embedding is cached
_SNR_DB = (-4.0, 15.0)
_CLEAN_DB = 40.0
_LEVEL_DBFS = (-45.0, -20.0)
_SPEED = 0.1
_FRAME_S = 0.02
_LONGEST_PART_S = 30  # of a longer example, one part is read
_KEPT_MIXES = 4096  # a network reads each mix in every epoch
_GENERATED_COUNT, _GENERATED_S = 160, 5  # mixes share these backgrounds, which take longer to make than to embed
_NO_EXAMPLE = Clip(Path("generated"), "generated", ())


class Ingredients(NamedTuple):
    """All that decides a mix's samples."""

    size: int
    sample_rate: int
    seed: tuple[int, int]  # the run's, and the mix's number
    example: Sound | None = None
    background: Sound | None = None  # None for a generated one
    distractor: bool = False  # whether a generated sound takes the example's place
    is_clean: bool = False  # whether the background is barely there


@dataclass(frozen=True, slots=True, kw_only=True)
class Mix(Sound):
    ingredients: Ingredients

    @classmethod
    def of(cls, ingredients: Ingredients, group: str = "") -> "Mix":
        """It has its example's labels. Mixes of one `group` stay together when some are held out."""
        example, background = ingredients.example, ingredients.background
        parts = [(sound.fingerprint, sound.size) if sound else None for sound in (example, background)]
        fingerprint = digest(_VERSION, ingredients._replace(example=None, background=None), parts)[:FINGERPRINT_DIGITS]
        clip = replace(example.clip if example else _NO_EXAMPLE, group=group)
        rate, size = ingredients.sample_rate, ingredients.size
        return cls(clip, clip.path, rate, size, fingerprint, seconds=size / rate, ingredients=ingredients)

    def read(self, start: int = 0, size: int | None = None) -> Samples:
        return _mixed(self.ingredients)[start : self.size][:size].astype(np.float32)


@lru_cache(_KEPT_MIXES)
def _mixed(ingredients: Ingredients) -> np.ndarray:
    size, rate = ingredients.size, ingredients.sample_rate
    rng = np.random.default_rng(ingredients.seed)
    if ingredients.background:
        mix = synthesis.unit_level(ingredients.background.read_looped(0, size))
    else:
        seed, number = ingredients.seed
        generated = _generated(max(size, _GENERATED_S * rate), rate, seed, number % _GENERATED_COUNT)
        mix = generated[rng.integers(len(generated) - size + 1) :][:size]
    gain = 10 ** ((_CLEAN_DB if ingredients.is_clean else rng.uniform(*_SNR_DB)) / 20)
    if ingredients.example:
        mix = mix + gain * _placed(_played(ingredients.example, rng), size, rate, rng)
    elif ingredients.distractor:
        mix = mix + gain * _placed(synthesis.foreground(size, rate, rng), size, rate, rng)
    return (synthesis.unit_level(mix) * 10 ** (rng.uniform(*_LEVEL_DBFS) / 20)).astype(np.float16)


@lru_cache(_GENERATED_COUNT)
def _generated(size: int, rate: int, seed: int, number: int) -> Samples:
    return synthesis.background(size, rate, np.random.default_rng([seed, number, size]))


def _played(example: Sound, rng: np.random.Generator) -> np.ndarray:
    """The example at a slightly different speed."""
    longest = _LONGEST_PART_S * example.sample_rate
    samples = example.read(int(rng.integers(max(1, example.size - longest))), longest)
    positions = np.arange(0, len(samples), (1 + _SPEED) ** rng.uniform(-1, 1))
    return np.interp(positions, np.arange(len(samples)), samples - samples.mean())


def _placed(sound: np.ndarray, size: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """`size` samples with one of the sound's loud moments somewhere inside. Its level is 1 while it sounds."""
    frame = round(_FRAME_S * rate)
    levels = np.sqrt(np.square(np.pad(sound, (0, -len(sound) % frame))).reshape(-1, frame).mean(1)) + 1e-12
    sounding_level = np.sqrt(np.square(levels[levels > 0.1 * levels.max()]).mean())
    chances = np.where(levels > 0.3 * levels.max(), levels, 0).astype(np.float64)
    moment = rng.choice(len(levels), p=chances / chances.sum()) * frame
    start = size + moment - int(rng.uniform(0.1, 0.9) * size)
    return np.pad(sound, size)[start : start + size] / sounding_level
