"""A spectrogram image of a recording of any length, built in constant memory as the sound streams past."""

import base64
import io

import numpy as np

from hearabouts.audio import Samples

_FFT = 512
_ROWS = 128
_RANGE_DB = 70
_RAMP = np.array([(13, 16, 38), (58, 28, 104), (150, 45, 118), (232, 98, 72), (252, 190, 96), (253, 250, 205)])


def height_of(hertz: float, rate: int) -> float:
    """Where a frequency lies, from 0 to 1. The axis is a square root, which gives low sounds room."""
    return (2 * hertz / rate) ** 0.5


class Spectrogram:
    """Holds from `columns` to twice as many columns, each the mean of ever more frames."""

    def __init__(self, columns: int = 1000) -> None:
        self._most, self._span = 2 * columns, _FFT // 4  # samples a column
        self._power = np.zeros((0, _FFT // 2 + 1), np.float32)
        self._left = np.zeros(0, np.float32)

    def add(self, samples: Samples) -> None:
        sound = np.concatenate([self._left, samples])
        while len(self._power) + len(sound) // self._span > self._most:
            even = len(self._power) // 2 * 2
            if even < len(self._power):  # half a new column is done: its sound stands in as the start of the rest
                sound = np.concatenate([np.resize(sound, self._span), sound])
            self._power, self._span = (self._power[0:even:2] + self._power[1:even:2]) / 2, 2 * self._span
        count = max(0, len(sound) - _FFT) // self._span
        self._left = sound[count * self._span :]
        if count:
            hop = min(self._span, _FFT)
            frames = np.lib.stride_tricks.sliding_window_view(sound, _FFT)[: count * self._span : hop]
            power = np.abs(np.fft.rfft(frames * np.hanning(_FFT).astype(np.float32))) ** 2
            self._power = np.concatenate([self._power, power.reshape(count, -1, power.shape[1]).mean(1)])

    def pixels(self) -> np.ndarray:
        """(rows, columns, 3) bytes, with high frequencies at the top."""
        power = self._power if len(self._power) else np.zeros((1, _FFT // 2 + 1))
        bins = np.round(np.linspace(0, 1, _ROWS + 1)[:-1] ** 2 * (_FFT // 2)).astype(int)
        level = 10 * np.log10(np.maximum.reduceat(power, bins, axis=1).T[::-1] + 1e-12)
        shade = np.clip(1 + (level - max(level.max(), -40)) / _RANGE_DB, 0, 1) * (len(_RAMP) - 1)
        return np.stack([np.interp(shade, range(len(_RAMP)), part) for part in _RAMP.T], -1).astype(np.uint8)

    def data_url(self) -> str:
        from PIL import Image

        Image.fromarray(self.pixels()).save(buffer := io.BytesIO(), "JPEG", quality=82)
        return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
