"""How much of a sound lies above the frequencies that a model's sample rate keeps."""

import numpy as np

from hearabouts.audio.decode import Block

_FRAME = 512
_FRAMES_A_BLOCK = 64
_ROLLOFF = 0.9


class BandwidthMeter:
    """Estimates a power spectrum from frames spread over the blocks that pass."""

    def __init__(self, model_rate: int) -> None:
        self._model_rate = self._rate = model_rate
        self._power = np.zeros(_FRAME // 2 + 1)

    def add(self, block: Block) -> None:
        samples, rate = block
        count = len(samples) // _FRAME
        if rate <= self._model_rate or not count:
            return
        frames = samples[: count * _FRAME].reshape(count, _FRAME, -1)[:: 1 + count // _FRAMES_A_BLOCK]
        frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(_FRAME)[:, None]
        self._power += (np.abs(np.fft.rfft(frames, axis=1)) ** 2).sum(axis=(0, 2))
        self._rate = rate

    @property
    def energy_lost(self) -> float:
        """The fraction of the energy that resampling to the model's rate removes."""
        total = self._power.sum()
        return round(float(self._power[self._frequencies > self._model_rate / 2].sum() / total), 4) if total else 0.0

    @property
    def rolloff_hz(self) -> float:
        """The frequency under which nine tenths of the energy lie."""
        return float(self._frequencies[np.searchsorted(self._power.cumsum(), _ROLLOFF * self._power.sum())])

    @property
    def _frequencies(self) -> np.ndarray:
        return np.fft.rfftfreq(_FRAME, 1 / self._rate)
