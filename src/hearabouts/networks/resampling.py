"""Resampling inside a graph, for networks whose pretrained weights fix their sample rate."""

import math
from collections.abc import Sequence
from fractions import Fraction

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.networks.layers import split_blocks

# A Kaiser-windowed sinc that is flat up to 91 % of the lower Nyquist frequency, and about 90 dB down from 100 %.
_ZERO_CROSSINGS = 64
_CUTOFF = 0.955
_KAISER_BETA = 9.0

_LONGEST_PERIOD = 500  # input samples; the kernels' size grows with the square of the period
_FEWEST_PHASES = 64  # runtimes are slow on a convolution with few output channels


def nearest_rate(sample_rate: int, choices: Sequence[int]) -> int:
    """The lowest of `choices` that loses nothing of audio at `sample_rate`, or else the highest."""
    return min((rate for rate in choices if rate >= sample_rate), default=max(choices))


class Resample(nn.Module):
    """A polyphase resampler of (batch, samples), in float32 even under autocast.

    The output has `samples * to_rate / from_rate` samples, rounded to the nearest. The ratio is exact for all usual
    rates. For others, such as 16,001 Hz, it is the nearest simple fraction, which is within 0.1 %.
    """

    kernels: Tensor

    def __init__(self, from_rate: int, to_rate: int) -> None:
        super().__init__()
        ratio = Fraction(to_rate, from_rate).limit_denominator(_LONGEST_PERIOD)
        periods = math.ceil(_FEWEST_PHASES / ratio.numerator)
        # Each step of the convolution moves on by a block of `stride` input samples, and gives `phases` samples.
        self.phases, self.stride = periods * ratio.numerator, periods * ratio.denominator
        bandwidth = min(1.0, float(ratio))
        self.reach = math.ceil(_ZERO_CROSSINGS / bandwidth)
        self.blocks = 1 + math.ceil(2 * self.reach / self.stride)  # of `stride` samples, under one step's filters

        input_times = torch.arange(self.blocks * self.stride, dtype=torch.float64) - self.reach
        output_times = torch.arange(self.phases, dtype=torch.float64) / float(ratio)
        delays = input_times - output_times[:, None]
        cutoff = _CUTOFF * bandwidth
        kernels = cutoff * torch.sinc(cutoff * delays) * _kaiser(delays / self.reach)
        # The samples of a block become channels, since runtimes are slow on one channel with a long, strided kernel.
        kernels = kernels.reshape(self.phases, self.blocks, self.stride).transpose(1, 2)
        self.register_buffer("kernels", kernels.float().contiguous(), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        if self.phases == self.stride:
            return waveform
        length = (2 * waveform.shape[1] * self.phases + self.stride) // (2 * self.stride)
        padded = functional.pad(waveform.float(), (self.reach, self.blocks * self.stride - self.reach))
        with torch.autocast(waveform.device.type, enabled=False):
            phases = functional.conv1d(split_blocks(padded, self.stride), self.kernels)
        return phases.transpose(1, 2).flatten(1)[:, :length]


def _kaiser(positions: Tensor) -> Tensor:
    """A Kaiser window over -1 to 1, and zero outside."""
    window = torch.i0(_KAISER_BETA * (1 - positions.square()).clamp(min=0).sqrt())
    return torch.where(positions.abs() < 1, window / torch.i0(torch.tensor(_KAISER_BETA)), 0)
