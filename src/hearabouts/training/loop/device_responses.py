"""Impulse responses of recording devices: generated ones, and the user's own."""

from functools import cache
from pathlib import Path

import numpy as np

from hearabouts.audio import SAMPLE_RATE
from hearabouts.audio.files import find_audio
from hearabouts.audio.pieces import pieces
from hearabouts.audio.resample import decode
from hearabouts.errors import HearaboutsError

TAPS = 1024
_GENERATED = 1024


@cache
def response_bank(folder: str = "") -> np.ndarray:
    """(responses, TAPS) of unit energy. A folder's responses make up half of the bank."""
    rng = np.random.default_rng(0)
    bank = np.stack([generate_response(rng) for _ in range(_GENERATED)])
    if folder:
        own = np.stack([_read_response(name) for name in find_audio([Path(folder).expanduser()])])
        bank = np.concatenate([bank, np.tile(own, (max(1, _GENERATED // len(own)), 1))])
    return (bank / np.linalg.norm(bank, axis=1, keepdims=True)).astype(np.float32)


def generate_response(rng: np.random.Generator) -> np.ndarray:
    """A made-up microphone: a tilt, resonances and two roll-offs at minimum phase, and a short ring of its case."""
    hertz = np.maximum(np.fft.rfftfreq(TAPS, 1 / SAMPLE_RATE), 8)
    octave = np.log2(hertz)
    level = rng.normal(0, 1.5) * (octave - 10)
    for _ in range(6):
        level += rng.normal(0, 5) * np.exp(-0.5 * ((octave - rng.uniform(6.5, 13)) / rng.uniform(0.1, 1)) ** 2)
    level -= 10 * np.log10(1 + (2 ** rng.uniform(5, 9.3) / hertz) ** (2 * rng.integers(1, 4)))
    level -= 10 * np.log10(1 + (hertz / 2 ** rng.uniform(11.3, 14)) ** (2 * rng.integers(1, 5)))
    cepstrum = np.fft.irfft(np.maximum(level - level.max(), -60) * np.log(10) / 20)
    cepstrum[1 : TAPS // 2] *= 2
    cepstrum[TAPS // 2 + 1 :] = 0
    direct = np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))
    decay = rng.normal(size=TAPS) * np.exp(-np.arange(TAPS) / rng.uniform(20, 200))
    ring = np.fft.irfft(np.fft.rfft(decay, 2 * TAPS) * np.fft.rfft(direct, 2 * TAPS))[:TAPS]
    return direct / np.linalg.norm(direct) + rng.uniform(0, 0.4) * ring / np.linalg.norm(ring)


def _read_response(name: str) -> np.ndarray:
    samples = next(pieces(decode(Path(name)))).samples
    if not samples.any():
        raise HearaboutsError(f"The device response {name} is silent.")
    kept = samples[max(0, int(np.abs(samples).argmax()) - 32) :][:TAPS]
    return np.pad(kept, (0, TAPS - len(kept)))
