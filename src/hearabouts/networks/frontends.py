"""From waveforms to pictures of bands by frames."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.audio import SAMPLE_RATE

Scale = Literal["htk", "slaney", "kaldi"]


def standardise(values: Tensor, dims: tuple[int, ...], floor: float) -> Tensor:
    centred = values - values.mean(dims, keepdim=True)
    return centred / (centred.square().mean(dims, keepdim=True).sqrt() + floor)


def normalise_level(waveform: Tensor) -> Tensor:
    """Give each (batch, samples) window mean 0 and deviation 1."""
    return standardise(waveform, (1,), 1e-7)


def mel_filters(bands: int, fft_size: int, low_hz: float, scale: Scale) -> Tensor:
    """(bands, bins) triangles up to 8 kHz. Slaney's have equal area; Kaldi's are triangles on the mel axis."""
    step = math.log(6.4) / 27

    def to_mel(hz: Tensor) -> Tensor:
        if scale == "slaney":
            return torch.where(hz < 1000, hz * 0.015, 15 + (hz / 1000).log() / step)
        return (hz / 700).log1p()

    def to_hz(mel: Tensor) -> Tensor:
        if scale == "slaney":
            return torch.where(mel < 15, mel / 0.015, 1000 * ((mel - 15) * step).exp())
        return 700 * mel.expm1()

    bins = torch.linspace(0, SAMPLE_RATE / 2, fft_size // 2 + 1, dtype=torch.float64)
    low, high = to_mel(torch.tensor([low_hz, SAMPLE_RATE / 2], dtype=torch.float64)).tolist()
    edges = torch.linspace(low, high, bands + 2, dtype=torch.float64)[:, None]
    edges, bins = (edges, to_mel(bins)) if scale == "kaldi" else (to_hz(edges), bins)
    left, middle, right = edges[:-2], edges[1:-1], edges[2:]
    filters = torch.minimum((bins - left) / (middle - left), (right - bins) / (right - middle)).clamp(min=0)
    return (filters * 2 / (right - left) if scale == "slaney" else filters).float()


class MelPower(nn.Module):
    """(batch, samples) to (batch, bands, frames) of power, always in float32.

    In an exported graph the transform is a product with a fixed matrix, which every runtime has and runs fast.
    """

    window: Tensor
    filters: Tensor

    def __init__(self, bands: int, window: int, fft_size: int, hop: int, low_hz: float = 0, scale: Scale = "htk"):
        super().__init__()
        self.fft_size, self.hop, self.kaldi = fft_size, hop, scale == "kaldi"
        self.register_buffer("window", torch.hann_window(window, periodic=not self.kaldi), persistent=False)
        self.register_buffer("filters", mel_filters(bands, fft_size, low_hz, scale), persistent=False)
        self._size = window

    def forward(self, waveform: Tensor) -> Tensor:
        with torch.autocast(waveform.device.type, enabled=False):
            waveform = waveform.float()
            if not self.kaldi:  # centred frames, one for each whole hop
                sides = (self._size // 2, self._size // 2 - self.hop)
                waveform = functional.pad(waveform[:, None], sides, mode="reflect")[:, 0]
            if torch.onnx.is_in_onnx_export():
                return self._exported(waveform)
            spectrum = self._spectrum(waveform.unfold(1, self._size, self.hop))
            return ((spectrum.real.square() + spectrum.imag.square()) @ self.filters.T).transpose(1, 2)

    def _exported(self, padded: Tensor) -> Tensor:
        parts = functional.conv1d(padded[:, None], self.basis, stride=self.hop).square()
        bins = self.fft_size // 2 + 1
        return self.filters @ (parts[:, :bins] + parts[:, bins:])

    def prepare_export(self) -> None:
        """The transform is linear, so its matrix is its answer to unit impulses."""
        spectrum = self._spectrum(torch.eye(self._size, dtype=torch.float64))
        self.basis = torch.cat([spectrum.real, spectrum.imag], 1).T[:, None].float().contiguous()

    def _spectrum(self, frames: Tensor) -> Tensor:
        if self.kaldi:  # each frame loses its mean and is pre-emphasised
            frames = frames - frames.mean(-1, keepdim=True)
            frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        return torch.fft.rfft(frames * self.window, self.fft_size)


def decibels(power: Tensor, range_db: float) -> Tensor:
    """Power in dB, raised to at most `range_db` under each window's peak."""
    level = power.clamp(min=1e-10).log() * (10 / math.log(10))
    return torch.maximum(level, level.amax((1, 2), keepdim=True) - range_db)


class LogMel(nn.Module):
    """A standardised one-channel picture, low bands at the bottom as in a photograph of a spectrogram.

    `whiten` takes that share of each band's mean level away, and with it most of a microphone's colour.
    """

    def __init__(
        self,
        bands: int = 64,
        window_samples: int = 400,
        hop_samples: int = 160,
        fft_size: int = 512,
        range_db: float = 80,
        whiten: float = 0,
        power: type[MelPower] = MelPower,
    ) -> None:
        super().__init__()
        self.power = power(bands, window_samples, fft_size, hop_samples, low_hz=30)
        self.power.filters = self.power.filters.flip(0)
        self.range_db, self.whiten = range_db, whiten

    def forward(self, waveform: Tensor) -> Tensor:
        power = self.power(waveform)
        if self.whiten:
            mean = power.mean(2, keepdim=True)
            # The floor keeps an empty band, such as the top half of 8 kHz audio, from being raised to full level.
            power = power / (mean + 1e-6 * mean.amax(1, keepdim=True) + 1e-10) ** self.whiten
        return standardise(decibels(power, self.range_db), (1, 2), 1e-3)[:, None]


class ReluPool(nn.MaxPool2d):
    """ReLU and max-pool commute. Training pools first, to have fewer values; runtimes fuse a ReLU that comes first."""

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values).relu() if self.training else super().forward(values.relu_())


class LearnedFront(nn.Sequential):
    """AclNet's two 1-D convolutions: 64 bands by 100 frames a second.

    They are written as 2-D convolutions one row high, because only those have fast channels-last kernels.
    """

    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(1, 16, (1, 9), (1, 2), (0, 4), bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 64, (1, 5), (1, 4), (0, 2), bias=False),
            nn.BatchNorm2d(64),
            ReluPool((1, 20)),
        )

    def forward(self, waveform: Tensor) -> Tensor:
        return super().forward(waveform[:, None, None]).transpose(1, 2)
