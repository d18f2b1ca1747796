"""A network for devices, and a front end whose exported graph is small enough to go with it."""

import math

import torch
from torch import Tensor, nn

from hearabouts.networks.frontends import LogMel, MelPower

_FRAME, _FIRST = 512, 64  # the transform's size, and that of its first stage


class FactoredMelPower(MelPower):
    """Exports its transform in the two stages of Cooley and Tukey: a twentieth of one matrix's numbers.

    Frames overlap by half. Sample 8a + b of a frame goes into stage one by a, and into stage two by b.
    """

    def _exported(self, padded: Tensor) -> Tensor:
        batch, hops = padded.shape[0], padded.shape[1] // self.hop
        halves = padded[:, : hops * self.hop].reshape(batch, -1, self.hop).transpose(1, 2)
        frames = torch.cat([halves[:, :, :-1], halves[:, :, 1:]], 1) * self.window[:, None]
        coarse = self.first @ frames.reshape(batch, _FIRST, -1)
        parts = self.second @ coarse.reshape(batch, *self.second.shape[:2], -1)
        real, imaginary = (parts * parts).split(_FRAME // _FIRST, 2)
        return self.folded @ (real + imaginary).reshape(batch, self.folded.shape[1], -1)

    def prepare_export(self) -> None:
        low, rest = torch.arange(_FIRST // 2 + 1), torch.arange(_FRAME // _FIRST)
        cosine, sine = _turns(low[:, None] * torch.arange(_FIRST), _FIRST)
        self.first = torch.stack([cosine, sine], 1).flatten(0, 1)
        bins = low[:, None] + _FIRST * rest
        cosine, sine = _turns(bins[:, :, None] * rest, _FRAME)
        self.second = torch.cat([torch.cat([cosine, -sine], 2), torch.cat([sine, cosine], 2)], 1)
        bins = torch.minimum(bins, _FRAME - bins).flatten()  # a bin above the middle mirrors one below it
        self.folded = self.filters[:, bins] / bins.bincount()[bins]


def _turns(steps: Tensor, size: int) -> tuple[Tensor, Tensor]:
    angles = steps.double() * (-2 * math.pi / size)
    return angles.cos().float(), angles.sin().float()


def tiny_front() -> LogMel:
    return LogMel(64, _FRAME, _FRAME // 2, _FRAME, range_db=70, power=FactoredMelPower)


def _conv(
    inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1), groups: int = 1, gap: int = 1
) -> list[nn.Module]:
    padding = (kernel[0] // 2 * (kernel[0] % 2), gap * (kernel[1] // 2))
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, (1, gap), groups, False), nn.BatchNorm2d(outputs)]


class _Residual(nn.Sequential):
    def forward(self, picture: Tensor) -> Tensor:
        return (super().forward(picture) + picture).relu_()


class TinyTrunk(nn.Sequential):
    """Full convolutions while there are few channels, then the bands become channels, then blocks along time.

    Full convolutions do more for each byte of activations than separable ones, so they train and run faster.
    """

    def __init__(self, width: float) -> None:
        stem, early, middle, late = (4 * max(1, round(base * width / 4)) for base in (16, 32, 40, 104))
        super().__init__(
            *_conv(1, stem, (5, 5), (2, 2)),
            nn.ReLU(inplace=True),
            *_conv(stem, early, (3, 3), (2, 1)),
            nn.ReLU(inplace=True),
            _Residual(*_conv(early, early, (3, 3))),
            *_conv(early, middle, (3, 3), (2, 2)),
            nn.ReLU(inplace=True),
            _Residual(*_conv(middle, middle, (3, 3))),
            *_conv(middle, early, (3, 3), (2, 2)),
            nn.ReLU(inplace=True),
            *_conv(early, late, (4, 1)),
            nn.ReLU(inplace=True),
            *(
                _Residual(*_conv(late, late, (1, 5), groups=late, gap=gap), *_conv(late, late, (1, 1)))
                for gap in (1, 2, 4)
            ),
        )
        self.size = late

    def forward(self, picture: Tensor) -> Tensor:
        frames = super().forward(picture)
        return (frames.mean((2, 3)) + frames.amax((2, 3))) / 2
