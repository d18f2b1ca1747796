"""Vgg12, the third network of the DCASE 2020 report."""

from torch import nn

from hearabouts.networks.layers import conv_block, widened
from hearabouts.networks.mel import LogMel
from hearabouts.networks.network import Network, SequentialBackbone

_GROUPS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 2))  # channels, convolutions


class Vgg12(Network):
    """64 log-mel bands with 25 ms frames every 10 ms, then twelve 3×3 convolutions with a max-pool after each group."""

    def __init__(
        self, classes: int, sample_rate: int, dropout: float = 0.0, *, width: float = 1.0, hidden: int = 512
    ) -> None:
        front = LogMel(sample_rate, bands=64, window_size=400, hop=160, fft_size=512, range_db=80)
        layers: list[nn.Module] = []
        channels = 1
        for base, count in _GROUPS:
            outputs = widened(base, width)
            for index in range(count):
                layers += conv_block(channels, outputs, 3, pool=index == count - 1)
                channels = outputs
        super().__init__(front, SequentialBackbone(layers, channels), classes, dropout, hidden)
