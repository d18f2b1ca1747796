"""AclNet: Huang and Leanos, "AclNet: efficient end-to-end audio classification CNN", arXiv 1811.06669."""

from torch import Tensor, nn

from hearabouts.networks.layers import ReluPool, conv_block, widened
from hearabouts.networks.network import Network, SequentialBackbone

_FRAMES_PER_S = 100
_FIRST_STRIDE, _SECOND_STRIDE = 2, 4


class LearnedFront(nn.Sequential):
    """Two 1-D convolutions and a max-pool, which give 64 bands by about 100 frames a second at any sample rate.

    They are written as 2-D convolutions one row high, because only those have fast channels-last kernels.
    """

    def __init__(self, sample_rate: int) -> None:
        pool_size = sample_rate // (_FRAMES_PER_S * _FIRST_STRIDE * _SECOND_STRIDE)
        super().__init__(
            nn.Conv2d(1, 16, (1, 9), stride=(1, _FIRST_STRIDE), padding=(0, 4), bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 64, (1, 5), stride=(1, _SECOND_STRIDE), padding=(0, 2), bias=False),
            nn.BatchNorm2d(64),
            ReluPool((1, pool_size)),
        )

    def forward(self, waveform: Tensor) -> Tensor:
        """The 64 channels become the bands of a (batch, 1, bands, frames) image."""
        return super().forward(waveform[:, None, None]).transpose(1, 2)


class AclNet(Network):
    """The learned front end, and a VGG-like backbone of depthwise separable convolutions."""

    def __init__(
        self, classes: int, sample_rate: int, dropout: float = 0.0, *, width: float = 2.0, hidden: int = 512
    ) -> None:
        front = LearnedFront(sample_rate)
        channels = widened(32, width)
        layers = conv_block(1, channels, 3, pool=True)
        for base in (64, 128, 256, 512):
            outputs = widened(base, width)
            layers += _separable(channels, outputs, pool=False)
            layers += _separable(outputs, outputs, pool=True)
            channels = outputs
        super().__init__(front, SequentialBackbone(layers, channels), classes, dropout, hidden)


def _separable(inputs: int, outputs: int, pool: bool) -> list[nn.Module]:
    return [*conv_block(inputs, inputs, 3, groups=inputs), *conv_block(inputs, outputs, 1, pool=pool)]
