"""The two building blocks of the generated sounds: a band of a signal, and a harmonic tone."""

import numpy as np

from hearabouts.audio import DEFAULT_RATE


def band(sound: np.ndarray, centre_hz: float, octaves: float) -> np.ndarray:
    """The sound through a band-pass filter, at unit level."""
    distance = np.log2((np.fft.rfftfreq(len(sound), 1 / DEFAULT_RATE) + 20) / centre_hz) / octaves
    shaped = np.fft.irfft(np.fft.rfft(sound) / (1 + distance**4), len(sound))
    return shaped / shaped.std()


def tone(pitch_hz: np.ndarray, harmonics: int, slope: float = 1.0) -> np.ndarray:
    """A tone that follows `pitch_hz`, sample by sample. Harmonic k has the amplitude 1 / k ** slope."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / DEFAULT_RATE
    return np.sum([np.sin(k * phase) / k**slope for k in range(1, harmonics + 1)], axis=0)
