"""The short-time Fourier transform of an exported graph, as matrix products, which every runtime has and runs fast."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from hearabouts.networks.layers import split_blocks

_BAND_GROUPS = 4


class FactoredFourier:
    """A transform in the two stages of Cooley and Tukey, which need several times fewer products than one matrix.

    With `fft_size = rows * columns`, a frame is written row by row into a matrix. The first stage transforms each
    column. The second combines the columns' bin `k` into the frame's bins `k`, `k + rows`, `k + 2 * rows` and so on.
    """

    def __init__(self, window: Tensor, hop: int, fft_size: int, filters: Tensor) -> None:
        self.hop, self.window_size = hop, len(window)
        common = math.gcd(fft_size, self.window_size)
        self.columns = max(n for n in range(1, max(1, math.isqrt(fft_size // 2)) + 1) if common % n == 0)
        rows = fft_size // self.columns
        self.filled_rows = self.window_size // self.columns  # the other rows are the transform's zero padding
        self.window = window[:, None].clone()

        first_bins = torch.arange(rows // 2 + 1)  # a real signal's other bins mirror these
        cosine, sine = _roots_of_unity(first_bins[:, None] * torch.arange(self.filled_rows), rows)
        self.first = torch.stack([cosine, sine], 1).flatten(0, 1)

        columns = torch.arange(self.columns)
        bins = first_bins[:, None] + rows * columns
        cosine, sine = _roots_of_unity(bins[:, :, None] * columns, fft_size)
        self.second = torch.cat([torch.cat([cosine, -sine], 2), torch.cat([sine, cosine], 2)], 1)
        self.first_bins = len(first_bins)

        # The bins come out of order, and half of them as their mirror image, which has the same power.
        bins = torch.minimum(bins, fft_size - bins).flatten()
        self.outputs = len(bins)
        positions = {number: position for position, number in enumerate(bins.tolist())}
        position_of_bin = torch.tensor([positions[number] for number in range(filters.shape[1])])
        # Neighbouring bands cover only a few bins, so a product for each group of them skips most of the zeros.
        self.band_groups = []
        for group in filters.chunk(_BAND_GROUPS):
            used = group.any(0)
            used[0] = True  # runtimes cannot all multiply empty matrices, which empty bands would give
            self.band_groups.append((group[:, used], position_of_bin[used]))

    def frames(self, waveform: Tensor) -> Tensor:
        """Cut (batch, samples) into (batch, window, frames), by joining consecutive hops."""
        parts = math.ceil(self.window_size / self.hop)
        if missing := parts * self.hop - self.window_size:
            waveform = functional.pad(waveform, (0, missing))
        hops = split_blocks(waveform, self.hop)
        earlier = [hops[:, :, part : part + 1 - parts] for part in range(parts - 1)]
        return torch.cat([*earlier, hops[:, : self.hop - missing, parts - 1 :]], 1)

    def band_power(self, frames: Tensor) -> Tensor:
        """From (batch, window, frames) to (batch, bands, frames)."""
        batch = frames.shape[0]
        partial = self.first @ (frames * self.window).reshape(batch, self.filled_rows, -1)
        spectrum = self.second @ partial.reshape(batch, self.first_bins, 2 * self.columns, -1)
        real, imaginary = (spectrum * spectrum).split(self.columns, 2)
        power = (real + imaginary).reshape(batch, self.outputs, -1)
        return torch.cat([filters @ power.index_select(1, rows) for filters, rows in self.band_groups], 1)


def _roots_of_unity(powers: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of exp(-2πi · powers / size)."""
    angles = powers.double() * (-2 * math.pi / size)
    return angles.cos().float(), angles.sin().float()
