"""A network for embedded targets, within DCASE's limits of 128,000 bytes and 30 M multiply-accumulates."""

from torch import Tensor, nn

from hearabouts.networks.layers import widened
from hearabouts.networks.mel import LogMel
from hearabouts.networks.network import Backbone, Network


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return (super().forward(maps) + maps).relu_()


class TinyBackbone(nn.Sequential, Backbone):
    """Full convolutions while there are few channels, then the bands become channels, then blocks along time.

    Full convolutions do more work for each byte of activations than separable ones, so they train and run faster.
    """

    def __init__(self, width: float) -> None:
        stem, early, middle, late = (4 * widened(base // 4, width) for base in (16, 32, 40, 104))
        super().__init__(
            *_conv_bn(1, stem, 5, stride=(2, 2), padding=2),
            nn.ReLU(inplace=True),
            *_conv_bn(stem, early, 3, stride=(2, 1), padding=1),
            nn.ReLU(inplace=True),
            Residual(*_conv_bn(early, early, 3, padding=1)),
            *_conv_bn(early, middle, 3, stride=(2, 2), padding=1),
            nn.ReLU(inplace=True),
            Residual(*_conv_bn(middle, middle, 3, padding=1)),
            *_conv_bn(middle, early, 3, stride=(2, 2), padding=1),
            nn.ReLU(inplace=True),
            *_conv_bn(early, late, (4, 1)),  # spans the four bands that are left
            nn.ReLU(inplace=True),
            *(_temporal_block(late, dilation) for dilation in (1, 2, 4)),
        )
        self.size = late

    def forward(self, features: Tensor) -> Tensor:
        maps = super().forward(features)
        return (maps.mean((2, 3)) + maps.amax((2, 3))) / 2


def _conv_bn(
    inputs: int, outputs: int, kernel: int | tuple[int, int], stride: tuple[int, int] = (1, 1), padding: int = 0
) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def _temporal_block(channels: int, dilation: int) -> Residual:
    depthwise = nn.Conv2d(
        channels, channels, (1, 5), padding=(0, 2 * dilation), dilation=(1, dilation), groups=channels, bias=False
    )
    return Residual(depthwise, nn.BatchNorm2d(channels), *_conv_bn(channels, channels, 1))


class Tiny(Network):
    """64 log-mel bands with 32 ms frames every 16 ms, so the backbone costs the same at every sample rate."""

    def __init__(self, classes: int, sample_rate: int, dropout: float = 0.0, *, width: float = 1.0) -> None:
        front = LogMel(sample_rate, bands=64, window_size=512, hop=256, fft_size=512, range_db=70)
        super().__init__(front, TinyBackbone(width), classes, dropout)
