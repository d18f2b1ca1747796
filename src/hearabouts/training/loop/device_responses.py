"""Impulse responses of recording devices: generated ones, and the user's own."""

from functools import cache
from pathlib import Path

import numpy as np

from hearabouts.audio.chunks import read_chunks
from hearabouts.audio.files import find_audio
from hearabouts.errors import HearaboutsError
from hearabouts.storage import as_path

_RESPONSE_S = 0.064
_LEAD_IN_S = 0.002  # what is kept of a recorded response before its peak
_GENERATED = 1024
_RESONANCES = 6


@cache
def response_bank(folder: str, sample_rate: int) -> np.ndarray:
    """(responses, taps), each of unit energy. Those in `folder`, if one is given, make up half of the bank."""
    taps = 2 * round(_RESPONSE_S * sample_rate / 2)
    bank = _generate_responses(taps, sample_rate)
    if folder:
        own = np.stack([_read_response(name, taps, sample_rate) for name in find_audio([as_path(folder)])])
        bank = np.concatenate([bank, np.tile(own, (max(1, _GENERATED // len(own)), 1))])
    return _unit_energy(bank).astype(np.float32)


def _generate_responses(taps: int, sample_rate: int) -> np.ndarray:
    """Made-up microphones: a frequency response at minimum phase, and a short ring of the case."""
    rng = np.random.default_rng(0)
    direct = _minimum_phase(_random_levels_db(np.fft.rfftfreq(taps, 1 / sample_rate), rng))
    decay_s = rng.uniform(0.00125, 0.0125, (_GENERATED, 1))
    reflections = rng.normal(size=direct.shape) * np.exp(-np.arange(taps) / sample_rate / decay_s)
    ring = np.fft.irfft(np.fft.rfft(reflections, 2 * taps) * np.fft.rfft(direct, 2 * taps))[:, :taps]
    return _unit_energy(direct) + rng.uniform(0, 0.4, (_GENERATED, 1)) * _unit_energy(ring)


def _random_levels_db(hertz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(responses, frequencies): a tilt, some resonances, and a roll-off at each end.

    The upper roll-off follows the sample rate, so that it does not remove what a higher rate was chosen for.
    """
    column = (_GENERATED, 1)
    octave = np.log2(np.maximum(hertz, 8))
    top = octave[-1]
    level = rng.normal(0, 1.5, column) * (octave - 10)
    for _ in range(_RESONANCES):
        centre, width = rng.uniform(6.5, top, column), rng.uniform(0.1, 1, column)
        level += rng.normal(0, 5, column) * np.exp(-0.5 * ((octave - centre) / width) ** 2)
    level -= _butterworth_db(rng.uniform(5, 9.3, column) - octave, order=rng.integers(1, 4, column))
    level -= _butterworth_db(octave - rng.uniform(top - 1.7, top + 1, column), order=rng.integers(1, 5, column))
    return np.maximum(level - level.max(1, keepdims=True), -60)


def _butterworth_db(octaves_past_cutoff: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The attenuation of a Butterworth filter."""
    return 10 * np.log10(1 + np.exp2(2 * order * octaves_past_cutoff))


def _minimum_phase(levels_db: np.ndarray) -> np.ndarray:
    """The impulse responses that have these levels and the least delay, found by folding the cepstrum."""
    cepstrum = np.fft.irfft(levels_db * np.log(10) / 20)
    half = cepstrum.shape[1] // 2
    cepstrum[:, 1:half] *= 2
    cepstrum[:, half + 1 :] = 0
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))


def _unit_energy(responses: np.ndarray) -> np.ndarray:
    return responses / np.linalg.norm(responses, axis=1, keepdims=True)


def _read_response(name: str, taps: int, sample_rate: int) -> np.ndarray:
    samples = next(read_chunks(Path(name), sample_rate)).samples
    if not samples.any():
        raise HearaboutsError(f"The device response {name} is silent.")
    start = max(0, int(np.abs(samples).argmax()) - round(_LEAD_IN_S * sample_rate))
    kept = samples[start : start + taps]
    return np.pad(kept, (0, taps - len(kept)))
