"""Mel spectrograms, in float32 even under autocast."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.networks.fourier import FactoredFourier
from hearabouts.networks.layers import standardise

REFERENCE_RATE = 16_000  # frame sizes are given in samples at this rate, and keep their duration at any other

MelScale = Literal["htk", "slaney", "kaldi"]
_SLANEY_LOG_STEP = math.log(6.4) / 27


def mel_filters(bands: int, fft_size: int, sample_rate: int, low_hz: float, high_hz: float, scale: MelScale) -> Tensor:
    """(bands, bins) triangular filters. Slaney's have equal areas. Kaldi's are triangles in mel, the others in Hz."""
    bins = torch.arange(fft_size // 2 + 1, dtype=torch.float64) * sample_rate / fft_size
    low, high = _hz_to_mel(torch.tensor([low_hz, high_hz], dtype=torch.float64), scale).tolist()
    edges = torch.linspace(low, high, bands + 2, dtype=torch.float64)[:, None]
    if scale == "kaldi":
        bins = _hz_to_mel(bins, scale)
    else:
        edges = _mel_to_hz(edges, scale)
    left, middle, right = edges[:-2], edges[1:-1], edges[2:]
    filters = torch.minimum((bins - left) / (middle - left), (right - bins) / (right - middle)).clamp(min=0)
    if scale == "slaney":
        filters = filters * 2 / (right - left)
    return filters.float()


def _hz_to_mel(hz: Tensor, scale: MelScale) -> Tensor:
    if scale == "slaney":
        return torch.where(hz < 1000, hz * 0.015, 15 + (hz / 1000).log() / _SLANEY_LOG_STEP)
    return 1127 * (hz / 700).log1p()


def _mel_to_hz(mel: Tensor, scale: MelScale) -> Tensor:
    if scale == "slaney":
        return torch.where(mel < 15, mel / 0.015, 1000 * ((mel - 15) * _SLANEY_LOG_STEP).exp())
    return 700 * (mel / 1127).expm1()


class MelPower(nn.Module):
    """Maps (batch, samples) to the (batch, bands, frames) power of every whole frame. It adds no padding."""

    window: Tensor
    filters: Tensor

    def __init__(self, window: Tensor, hop: int, fft_size: int, filters: Tensor) -> None:
        super().__init__()
        self.window_size, self.hop, self.fft_size = len(window), hop, fft_size
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        with torch.autocast(waveform.device.type, enabled=False):
            if torch.onnx.is_in_onnx_export():
                return self._fourier.band_power(self.condition(self._fourier.frames(waveform), 1))
            frames = self.condition(waveform.float().unfold(1, self.window_size, self.hop), 2)
            spectrum = torch.fft.rfft(frames * self.window, self.fft_size)
            power = spectrum.real.square() + spectrum.imag.square()
            return (power @ self.filters.T).transpose(1, 2)

    def condition(self, frames: Tensor, dim: int) -> Tensor:
        """What is done to each frame before the window is applied. Its samples run along `dim`."""
        return frames

    def prepare_export(self) -> None:
        self._fourier = FactoredFourier(self.window, self.hop, self.fft_size, self.filters)


def reflect(waveform: Tensor, before: int, after: int) -> Tensor:
    """Pad (batch, samples) with its own mirror image."""
    return functional.pad(waveform[:, None], (before, after), mode="reflect")[:, 0]


def centre_frames(waveform: Tensor, window_size: int, hop: int) -> Tensor:
    """Pad so that there is one frame for each whole hop, centred on its first sample."""
    return reflect(waveform, window_size // 2, window_size // 2 - hop)


def decibels(power: Tensor, range_db: float) -> Tensor:
    """Power in dB, clamped to at most `range_db` under each window's peak."""
    level = power.clamp(min=1e-10).log() * (10 / math.log(10))
    return torch.maximum(level, level.amax((1, 2), keepdim=True) - range_db)


class LogMel(nn.Module):
    """A standardised (batch, 1, bands, frames) log-mel spectrogram from 30 Hz to half of the sample rate.

    Sizes are in samples at 16 kHz. `whiten` removes that fraction of each band's mean level, and with it most of a
    microphone's frequency response.
    """

    def __init__(
        self,
        sample_rate: int,
        bands: int,
        window_size: int,
        hop: int,
        fft_size: int,
        range_db: float,
        whiten: float = 0,
    ) -> None:
        super().__init__()
        window_size = _scale_size(window_size, sample_rate, multiple=16)
        fft_size = _scale_size(fft_size, sample_rate, multiple=32)
        hop = max(1, hop * sample_rate // REFERENCE_RATE)  # rounded down, so that no window has fewer frames
        filters = mel_filters(bands, fft_size, sample_rate, 30, sample_rate / 2, "htk")
        # The highest band comes first, as the top row does in the images that ImageNet weights were trained on.
        self.power = MelPower(torch.hann_window(window_size), hop, fft_size, filters.flip(0))
        self.range_db, self.whiten = range_db, whiten

    def forward(self, waveform: Tensor) -> Tensor:
        power = self.power(centre_frames(waveform, self.power.window_size, self.power.hop))
        if self.whiten:
            mean = power.mean(2, keepdim=True)
            # The floor keeps an empty band, such as the top half of 8 kHz audio, from being raised to full level.
            power = power / (mean + 1e-6 * mean.amax(1, keepdim=True) + 1e-10) ** self.whiten
        return standardise(decibels(power, self.range_db), (1, 2), 1e-3)[:, None]


def _scale_size(size: int, sample_rate: int, multiple: int) -> int:
    """A size at 16 kHz as one at `sample_rate`, rounded up so that it keeps the factors it shares with `multiple`.

    Fast Fourier transforms need sizes with small factors.
    """
    step = math.gcd(size, multiple)
    return step * math.ceil(size * sample_rate / (REFERENCE_RATE * step))
