"""Augmentation of waveforms and of spectrograms, a batch at a time, on the device that trains."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hearabouts.networks.network import normalise_level
from hearabouts.training.hardware import send
from hearabouts.training.loop.device_responses import response_bank
from hearabouts.training.loop.losses import Targets
from hearabouts.training.recipes.schema import MemberRecipe

NO_RESPONSE = -1
_MIXSTYLE_ALPHA = 0.3
_FFT_MULTIPLE = 4096  # few different sizes, each with many factors of two


class Playback(NamedTuple):
    """The augmentation parameters that a teacher and its student must share, for each of some crops."""

    speeds: np.ndarray
    responses: np.ndarray  # the index of a recording device's response, or NO_RESPONSE

    def rows(self, index: np.ndarray | slice) -> "Playback":
        return Playback(self.speeds[index], self.responses[index])


class WaveformAugmentation:
    """Speed, device response, level normalisation, mixup, gain and noise, in that order."""

    def __init__(self, recipe: MemberRecipe, sample_rate: int, device: torch.device) -> None:
        self._recipe, self._device = recipe, device
        responses = response_bank(recipe.device_responses, sample_rate) if recipe.device_share else np.zeros(0, "f")
        self._responses = torch.from_numpy(responses).to(device)

    def source_size(self, size: int) -> int:
        """The samples needed to make `size` of them at the highest speed."""
        return math.ceil(size * (1 + self._recipe.speed)) + 2 if self._recipe.speed else size

    def __call__(
        self, source: Tensor, targets: Targets, size: int, rng: np.random.Generator, playback: Playback | None = None
    ) -> tuple[Tensor, Targets]:
        """From (batch, `source_size`) to (batch, size), with its soft targets. Noise comes from torch's global seed."""
        waveform = self._normalise(self.play(source, size, playback or self.draw_playback(len(source), rng)))
        if self._recipe.mixup_alpha:
            waveform, targets = self._mixup(waveform, targets, rng)
        return self._gain_and_noise(waveform, rng), targets

    def augment_one(self, source: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """One view of `source_size` samples, on the CPU and without mixup. It depends on `rng` alone."""
        waveform = self._normalise(self.play(torch.from_numpy(source).reshape(1, -1), size, self.draw_playback(1, rng)))
        generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
        return self._gain_and_noise(waveform, rng, generator)[0].numpy()

    def draw_playback(self, count: int, rng: np.random.Generator) -> Playback:
        recipe = self._recipe
        speeds = (1 + recipe.speed) ** rng.uniform(-1, 1, count) if recipe.speed else np.ones(count)
        responses = np.full(count, NO_RESPONSE)
        chosen = rng.random(count) < recipe.device_share
        if chosen.any():
            responses[chosen] = rng.integers(len(self._responses), size=chosen.sum())
        return Playback(speeds, responses)

    def play(self, source: Tensor, size: int, playback: Playback) -> Tensor:
        """From (batch, `source_size`) to (batch, size), at each crop's speed and through its recording device."""
        waveform = source
        if self._recipe.speed:
            positions = self._column(playback.speeds) * torch.arange(size, device=self._device)
            waveform = _interpolate(source, positions)
        chosen = np.flatnonzero(playback.responses != NO_RESPONSE)
        if not len(chosen):
            return waveform
        rows, responses = send(torch.from_numpy(np.stack([chosen, playback.responses[chosen]])), self._device)
        filtered = _convolve(waveform.index_select(0, rows), self._responses.index_select(0, responses))
        waveform = waveform.clone()
        waveform[rows] = filtered
        return waveform

    def _normalise(self, waveform: Tensor) -> Tensor:
        return normalise_level(waveform) if self._recipe.normalise else waveform

    def _mixup(self, waveform: Tensor, targets: Targets, rng: np.random.Generator) -> tuple[Tensor, Targets]:
        alpha = self._recipe.mixup_alpha
        own = self._column(rng.beta(alpha, alpha, len(waveform)))

        def mix(rows: Tensor) -> Tensor:
            return torch.lerp(rows.roll(1, 0), rows, own)  # the batch is shuffled, so a neighbour is a random partner

        level = (own**2 + (1 - own) ** 2).sqrt()  # dividing by it gives the mix the level of its parts
        return mix(waveform) / level, targets.map(mix)

    def _gain_and_noise(
        self, waveform: Tensor, rng: np.random.Generator, generator: torch.Generator | None = None
    ) -> Tensor:
        recipe, count = self._recipe, len(waveform)
        if recipe.gain_db:
            gain_db = rng.uniform(-recipe.gain_db, recipe.gain_db, count)
            waveform = waveform * self._column(10 ** (gain_db / 20))
        if recipe.noise_db:
            snr_db = rng.uniform(min(recipe.noise_db), max(recipe.noise_db), count)
            level = waveform.std(1, keepdim=True) * self._column(10 ** (-snr_db / 20))
            waveform = waveform + level * torch.randn(waveform.shape, generator=generator, device=self._device)
        return waveform

    def _column(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values.astype(np.float32)[:, None]), self._device)


def _interpolate(waveform: Tensor, positions: Tensor) -> Tensor:
    """Read each row at fractional positions."""
    before = positions.long()
    return torch.lerp(waveform.gather(1, before), waveform[:, 1:].gather(1, before), positions.frac())


def _convolve(waveform: Tensor, responses: Tensor) -> Tensor:
    """Filter each row with its own impulse response, and keep its length."""
    size = waveform.shape[1]
    padded = _FFT_MULTIPLE * math.ceil((size + responses.shape[1]) / _FFT_MULTIPLE)
    return torch.fft.irfft(torch.fft.rfft(waveform, padded) * torch.fft.rfft(responses, padded), padded)[:, :size]


class SpectrogramAugmentation(nn.Module):
    """Freq-MixStyle and SpecAugment on (batch, 1, bands, frames).

    Every random number is drawn on the device and no branch depends on one, so a CUDA graph can hold both.
    """

    blends: Tensor

    def __init__(self, recipe: MemberRecipe) -> None:
        super().__init__()
        self._masks, self._widest_mask = recipe.masks, recipe.mask_share
        self._mixstyle_probability = recipe.mixstyle_share
        # torch cannot draw from a beta distribution on every device, so the blends are picked from a table.
        blends = np.random.default_rng(0).beta(_MIXSTYLE_ALPHA, _MIXSTYLE_ALPHA, 1024)
        self.register_buffer("blends", torch.from_numpy(blends).float(), persistent=False)

    def forward(self, spectrogram: Tensor) -> Tensor:
        if not self.training:
            return spectrogram
        if self._mixstyle_probability:
            spectrogram = self._mix_styles(spectrogram.float())
        if self._masks:
            bands, frames = self._stripes(spectrogram, axis=2), self._stripes(spectrogram, axis=3)
            masked = bands[:, None, :, None] | frames[:, None, None, :]
            spectrogram = torch.where(masked, spectrogram.detach().mean((1, 2, 3), keepdim=True), spectrogram)
        return spectrogram

    def _mix_styles(self, spectrogram: Tensor) -> Tensor:
        """Blend each band's mean and deviation with another clip's, as if another device had recorded it."""
        device = spectrogram.device
        variance, mean = torch.var_mean(spectrogram.detach(), (1, 3), keepdim=True)
        deviation = (variance + 1e-6).sqrt()
        own = self.blends[torch.randint(len(self.blends), (len(spectrogram), 1, 1, 1), device=device)]
        own = torch.where(torch.rand((), device=device) < self._mixstyle_probability, own, 1.0)
        new_mean = torch.lerp(mean.roll(1, 0), mean, own)
        new_deviation = torch.lerp(deviation.roll(1, 0), deviation, own)
        return (spectrogram - mean) / deviation * new_deviation + new_mean

    def _stripes(self, spectrogram: Tensor, axis: int) -> Tensor:
        """(batch, length of the axis), true inside randomly placed masks."""
        length = spectrogram.shape[axis]
        width, start = torch.rand(2, len(spectrogram), self._masks, 1, device=spectrogram.device)
        width = width * self._widest_mask * length
        offsets = torch.arange(length, device=spectrogram.device) + 0.5 - start * (length - width)
        return ((offsets >= 0) & (offsets < width)).any(1)
