"""Augmentation of whole batches, on the device that trains."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hearabouts.networks.frontends import normalise_level
from hearabouts.training.hardware import send
from hearabouts.training.recipe import MemberRecipe
from hearabouts.training.responses import TAPS, response_bank

_MIXSTYLE_ALPHA = 0.3


class Look(NamedTuple):
    """How each of some crops is played: its speed, and the number of its device response or else -1."""

    steps: np.ndarray
    responses: np.ndarray

    def of(self, rows: ArrayLike) -> "Look":
        return Look(self.steps[np.asarray(rows)], self.responses[np.asarray(rows)])


class Augment:
    """Speed, device response, level normalisation, mixup, gain and noise, in that order."""

    def __init__(self, spec: MemberRecipe, device: torch.device) -> None:
        self.spec, self.device = spec, device
        self._noise = torch.Generator(device)
        if spec.device_share:
            self._bank = torch.from_numpy(response_bank(spec.device_responses)).to(device)

    def source_size(self, size: int) -> int:
        """The samples needed to make `size` of them at the highest speed."""
        return math.ceil(size * (1 + self.spec.speed)) + 2 if self.spec.speed else size

    def draw(self, count: int, rng: np.random.Generator) -> Look:
        steps = (1 + self.spec.speed) ** rng.uniform(-1, 1, count) if self.spec.speed else np.ones(count)
        chosen, responses = rng.random(count) < self.spec.device_share, np.full(count, -1)
        if chosen.any():
            responses[chosen] = rng.integers(len(self._bank), size=chosen.sum())
        return Look(steps, responses)

    def shape(self, waveform: Tensor, size: int, look: Look) -> Tensor:
        """From (batch, `source_size`) to (batch, size), at each crop's speed and through its device."""
        if self.spec.speed:
            waveform = _stretch(waveform, self._column(look.steps) * torch.arange(size, device=self.device))
        chosen = np.flatnonzero(look.responses >= 0)
        if not len(chosen):
            return waveform
        padded = 4096 * math.ceil((size + TAPS) / 4096)
        spectrum = torch.fft.rfft(waveform[chosen], padded) * torch.fft.rfft(self._bank[look.responses[chosen]], padded)
        waveform = waveform.clone()
        waveform[chosen] = torch.fft.irfft(spectrum, padded)[:, :size]
        return waveform

    def __call__(
        self, waveform: Tensor, targets: Tensor, size: int, rng: np.random.Generator, look: Look | None = None
    ) -> tuple[Tensor, Tensor]:
        """From (batch, `source_size`) and (batch, classes) to (batch, size) and its soft targets."""
        spec, count = self.spec, len(waveform)
        waveform = self.shape(waveform, size, look or self.draw(count, rng))
        if spec.normalise:
            waveform = normalise_level(waveform)
        if spec.mixup_alpha:
            share = self._column(rng.beta(spec.mixup_alpha, spec.mixup_alpha, count))
            # The batch is shuffled, so a neighbour is a random partner. The mix keeps the level of its parts.
            waveform = torch.lerp(waveform.roll(1, 0), waveform, share) / (share**2 + (1 - share) ** 2).sqrt()
            targets = torch.lerp(targets.roll(1, 0), targets, share)
        if spec.gain_db:
            waveform = waveform * self._column(10 ** (rng.uniform(-spec.gain_db, spec.gain_db, count) / 20))
        if spec.noise_db:
            under_db = rng.uniform(min(spec.noise_db), max(spec.noise_db), count)
            level = waveform.std(1, keepdim=True) * self._column(10 ** (-under_db / 20))
            self._noise.manual_seed(int(rng.integers(1 << 62)))
            waveform = waveform + level * torch.randn(waveform.shape, generator=self._noise, device=self.device)
        return waveform, targets

    def _column(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values.astype(np.float32)[:, None]), self.device)


def _stretch(waveform: Tensor, positions: Tensor) -> Tensor:
    """Read each row at fractional positions."""
    before = positions.long()
    return torch.lerp(waveform.gather(1, before), waveform[:, 1:].gather(1, before), positions.frac())


class SpectralAugment(nn.Module):
    """Freq-MixStyle and SpecAugment on (batch, 1, bands, frames). A CUDA graph can hold both."""

    blends: Tensor

    def __init__(self, spec: MemberRecipe) -> None:
        super().__init__()
        self.masks, self.mask_share, self.mixstyle_share = spec.masks, spec.mask_share, spec.mixstyle_share
        draws = np.random.default_rng(0).beta(_MIXSTYLE_ALPHA, _MIXSTYLE_ALPHA, 1024)
        self.register_buffer("blends", torch.from_numpy(draws).float(), persistent=False)

    def forward(self, picture: Tensor) -> Tensor:
        if not self.training:
            return picture
        if self.mixstyle_share:
            picture = self._mix_styles(picture.float())
        if self.masks:
            hidden = self._stripes(picture, 2)[:, None, :, None] | self._stripes(picture, 3)[:, None, None, :]
            picture = torch.where(hidden, picture.detach().mean((1, 2, 3), keepdim=True), picture)
        return picture

    def _mix_styles(self, picture: Tensor) -> Tensor:
        """Give each band a blend of its own mean and deviation and another clip's, as another device would."""
        variance, mean = torch.var_mean(picture.detach(), (1, 3), keepdim=True)
        deviation = (variance + 1e-6).sqrt()
        blend = self.blends[torch.randint(len(self.blends), (len(picture), 1, 1, 1), device=picture.device)]
        blend = torch.where(torch.rand((), device=picture.device) < self.mixstyle_share, blend, 1.0)
        new_mean, new_deviation = (torch.lerp(values.roll(1, 0), values, blend) for values in (mean, deviation))
        return (picture - mean) / deviation * new_deviation + new_mean

    def _stripes(self, picture: Tensor, axis: int) -> Tensor:
        """(batch, length), true inside `masks` stripes that are each up to `mask_share` wide."""
        length = picture.shape[axis]
        width, start = torch.rand(2, len(picture), self.masks, 1, device=picture.device)
        width = width * self.mask_share * length
        offsets = torch.arange(length, device=picture.device) + 0.5 - start * (length - width)
        return ((offsets >= 0) & (offsets < width)).any(1)
