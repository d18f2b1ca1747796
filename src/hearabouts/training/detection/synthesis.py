"""Generated sounds that belong to no class: noise, hum and ambience, and beeps and knocks to lay over background."""

from functools import cache

import numpy as np

from hearabouts.audio import Samples

_LOWEST_HZ = 20.0
_NOT_QUITE_ZERO = 1e-6  # decays end here, since processors are slow on the tiniest numbers
_AMBIENCE_FRACTION = 0.6


def background(size: int, rate: int, rng: np.random.Generator) -> Samples:
    return _ambience(size, rate, rng) if rng.random() < _AMBIENCE_FRACTION else steady_noise(size, rate, rng)


def _ambience(size: int, rate: int, rng: np.random.Generator) -> Samples:
    """A place: low rumble, with distant voices, steps and other sounds in its reverberation."""
    sources = [_voice if rng.random() < 0.5 else foreground for _ in range(rng.integers(1, 6))]
    distant = np.sum([source(size, rate, rng) * rng.uniform(0.2, 1) for source in sources], axis=0)
    response = _coloured(size, rate, rng, tilt_db=rng.uniform(-4, 0))
    response *= np.exp(-np.arange(size) / (rate * _log_uniform(0.01, 0.3, rng)), dtype=np.float32) + _NOT_QUITE_ZERO
    reverberant = unit_level(np.fft.irfft(np.fft.rfft(distant) * np.fft.rfft(response), size))
    rumble = _coloured(size, rate, rng, tilt_db=rng.uniform(-9, -3))
    return unit_level(rumble + reverberant * 10 ** (rng.uniform(-25, 0) / 20))


def _voice(size: int, rate: int, rng: np.random.Generator) -> Samples:
    """Syllables of a buzz through two formants that change from one to the next."""
    syllable = int(rate * rng.uniform(0.12, 0.25))
    count = -(-size // syllable)
    pitch_hz = _log_uniform(100, 260, rng) * 2 ** (0.15 * _wander(count * syllable, count + 1, rng))
    buzz = (_cycle_positions(pitch_hz, rate) - 0.5).reshape(count, syllable)
    hz = np.fft.rfftfreq(syllable, 1 / rate)
    centres = rng.uniform([300, 900], [850, 2500], (count, 2))
    formants = (1 / (1 + ((hz - centres[:, :, None]) / 100) ** 2)).sum(1)
    loudness = rng.random((count, 1)) * (rng.random((count, 1)) < 0.75)
    syllables = np.fft.irfft(np.fft.rfft(buzz) * formants, syllable) * np.hanning(syllable) ** 0.5 * loudness
    return unit_level(syllables.ravel()[:size])


def steady_noise(size: int, rate: int, rng: np.random.Generator) -> Samples:
    """What a recorder gives when nothing happens: coloured noise, mains hum, or the last bits of a dead input."""
    kind = rng.random()
    if kind < 0.08:
        return unit_level(rng.standard_normal(size))
    if kind < 0.16:
        return unit_level(np.round(rng.standard_normal(size) * rng.uniform(0.2, 1.0) + rng.uniform(-0.5, 0.5)))
    noise = _coloured(size, rate, rng, tilt_db=rng.uniform(-9, 1))
    if kind < 0.36:
        return unit_level(_hum(size, rate, rng) + noise * 10 ** (rng.uniform(-80, 0) / 20))
    swell_db = _wander(size, max(2, round(size / rate * rng.uniform(0.5, 6))), rng) * rng.uniform(0, 3)
    return unit_level(noise * 10 ** (swell_db / 20))


def foreground(size: int, rate: int, rng: np.random.Generator) -> Samples:
    """Bursts of a tone or of noise. They teach that standing out from the background does not make a class."""
    if rng.random() < 0.5:
        carrier = _coloured(size, rate, rng, tilt_db=rng.uniform(-6, 6), ripple_db=12)
    else:
        octaves = _wander(size, int(rng.integers(2, 30)), rng) * rng.choice([0, 0.05, 0.3])
        carrier = _harmonics(_log_uniform(80, 4000, rng) * 2**octaves, rate, rng)
    since_onset = np.arange(_log_uniform(0.08, 3, rng) * rate, dtype=np.float32) / rate
    length_s = _log_uniform(0.01, 1.5, rng)
    envelope = np.exp(-since_onset / length_s) + _NOT_QUITE_ZERO if rng.random() < 0.5 else since_onset < length_s
    return unit_level(carrier * np.resize(np.roll(envelope, rng.integers(len(envelope))), size))


def _coloured(size: int, rate: int, rng: np.random.Generator, tilt_db: float, ripple_db: float = 4) -> np.ndarray:
    """Noise whose spectrum changes by `tilt_db` an octave, with random peaks and dips."""
    octaves = _octaves_of_bins(size, rate)
    knots = np.linspace(0, octaves[-1], 12)
    levels_db = tilt_db * np.maximum(knots, rng.uniform(0, 5)) + rng.normal(0, rng.uniform(0, ripple_db), len(knots))
    white = rng.standard_normal(2 * len(octaves), np.float32).view(np.complex64)
    return unit_level(np.fft.irfft(white * 10 ** (np.interp(octaves, knots, levels_db / 20).astype(np.float32)), size))


@cache
def _octaves_of_bins(size: int, rate: int) -> np.ndarray:
    return np.log2(np.maximum(np.fft.rfftfreq(size, 1 / rate), _LOWEST_HZ) / _LOWEST_HZ)


def _hum(size: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    return _harmonics(np.full(size, rng.choice([50.0, 60.0, 100.0, 120.0])), rate, rng)


def _harmonics(pitch_hz: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    phase = 2 * np.pi * _cycle_positions(pitch_hz, rate)
    count = int(np.clip(rate / 2 / pitch_hz.max(), 1, _log_uniform(1, 20, rng)))
    slope = rng.uniform(0.3, 2)
    return unit_level(np.sum([np.sin(k * phase) * rng.uniform(0.2, 1) / k**slope for k in range(1, count + 1)], axis=0))


def _cycle_positions(pitch_hz: np.ndarray, rate: int) -> np.ndarray:
    cycles = np.cumsum(pitch_hz / rate)
    return (cycles - np.floor(cycles)).astype(np.float32)


def _wander(size: int, knots: int, rng: np.random.Generator) -> np.ndarray:
    """A random curve with a deviation of about 1."""
    return np.interp(np.linspace(0, knots - 1, size), np.arange(knots), rng.standard_normal(knots)).astype(np.float32)


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def unit_level(samples: np.ndarray) -> Samples:
    centred = (samples - samples.mean()).astype(np.float32, copy=False)
    return centred / (np.sqrt(np.square(centred).mean()) + 1e-12)
