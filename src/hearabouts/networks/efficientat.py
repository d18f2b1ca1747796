"""EfficientAT's MobileNetV3-Large (Schmid, Koutini and Widmer, github.com/fschmid56/EfficientAT).

Its layers are named as in the published checkpoints, which therefore load as they are.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.errors import UsageError
from hearabouts.networks.layers import mean_and_deviation, signed_root
from hearabouts.networks.mel import MelPower, mel_filters, reflect
from hearabouts.networks.network import Backbone, Network
from hearabouts.networks.releases import ReleaseFile
from hearabouts.networks.resampling import Resample, nearest_rate
from hearabouts.networks.weights import Pretrained

SAMPLE_RATES = (16_000, 32_000)
AUDIOSET_CLASSES = 527

_RELEASE = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"
PRETRAINED = (
    Pretrained(
        "efficientat/mn04_as",
        "MIT",
        ReleaseFile(
            f"{_RELEASE}/mn04_as_mAP_432.pt",
            size=4_066_513,
            sha256="899a8c6217063f6941793102a2780b3dd788ab11fce468d9cf5f0577c453321c",
        ),
    ),
    Pretrained(
        "efficientat/mn10_as",
        "MIT",
        ReleaseFile(
            f"{_RELEASE}/mn10_as_mAP_471.pt",
            size=19_708_753,
            sha256="0bd7dc2443af498c289a2e739f02ebb515d6aa3fd3ab9db539c86123ae368a4e",
        ),
    ),
)

_TRAINED_RATE = 32_000
_WINDOW, _HOP, _FFT_SIZE = 800, 320, 1024  # at that rate
_PRE_EMPHASIS = 0.97


class EfficientAtFront(nn.Module):
    """128 Kaldi mel bands up to 15 kHz, with 25 ms frames every 10 ms. `gain` scales the waveform.

    At 16 kHz a transform of half the size gives the same bins up to 8 kHz, and the bands above stay empty.
    """

    def __init__(self, sample_rate: int, gain: float) -> None:
        super().__init__()
        rate = nearest_rate(sample_rate, SAMPLE_RATES)
        self.resample = Resample(sample_rate, rate)
        self.at_trained_rate = rate == _TRAINED_RATE
        divisor = _TRAINED_RATE // rate
        filters = gain**2 * mel_filters(128, _FFT_SIZE // divisor, rate, 0, 15_000, "kaldi")
        if not self.at_trained_rate:
            # Half as many samples give a quarter of the power. The pre-emphasis filter exists only at 32 kHz,
            # so its response weights the bins instead.
            angles = torch.arange(filters.shape[1], dtype=torch.float64) * (2 * math.pi / _FFT_SIZE)
            response = 1 + _PRE_EMPHASIS**2 - 2 * _PRE_EMPHASIS * angles.cos()
            filters = filters * divisor**2 * response.float()
        window = torch.hann_window(_WINDOW // divisor, periodic=False)
        self.power = MelPower(window, _HOP // divisor, _FFT_SIZE // divisor, filters)

    def forward(self, waveform: Tensor) -> Tensor:
        waveform = self.resample(waveform).float()
        half = self.power.window_size // 2
        if self.at_trained_rate:
            padded = reflect(waveform[:, 1:] - _PRE_EMPHASIS * waveform[:, :-1], half, half)
        else:
            padded = reflect(waveform, half, half - 1)  # pre-emphasis would take one sample off
        return (((self.power(padded) + 1e-5).log() + 4.5) / 5)[:, None]


class BlockShape(NamedTuple):
    kernel: int
    expanded: int
    outputs: int
    squeeze_excitation: bool
    activation: type[nn.ReLU] | type[nn.Hardswish]
    stride: int


# Table 1 of Howard and others, "Searching for MobileNetV3", at width 1.
_BLOCKS = (
    BlockShape(3, 16, 16, False, nn.ReLU, 1),
    BlockShape(3, 64, 24, False, nn.ReLU, 2),
    BlockShape(3, 72, 24, False, nn.ReLU, 1),
    BlockShape(5, 72, 40, True, nn.ReLU, 2),
    BlockShape(5, 120, 40, True, nn.ReLU, 1),
    BlockShape(5, 120, 40, True, nn.ReLU, 1),
    BlockShape(3, 240, 80, False, nn.Hardswish, 2),
    BlockShape(3, 200, 80, False, nn.Hardswish, 1),
    BlockShape(3, 184, 80, False, nn.Hardswish, 1),
    BlockShape(3, 184, 80, False, nn.Hardswish, 1),
    BlockShape(3, 480, 112, True, nn.Hardswish, 1),
    BlockShape(3, 672, 112, True, nn.Hardswish, 1),
    BlockShape(5, 672, 160, True, nn.Hardswish, 2),
    BlockShape(5, 960, 160, True, nn.Hardswish, 1),
    BlockShape(5, 960, 160, True, nn.Hardswish, 1),
)
_LAST_EXPANSION = 6
_MOST_LAYERS = len(_BLOCKS) + 1


def _round_channels(channels: float) -> int:
    """MobileNet's rule: the nearest multiple of 8, but never more than a tenth less."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


def _conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight)  # torch's default would let the signal die out over so many layers
    return [conv, nn.BatchNorm2d(outputs, eps=1e-3)]


class SqueezeExcitation(nn.Module):
    """Gates each channel by the means of all channels. The gate is a plain sigmoid, not MobileNetV3's hard one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = _round_channels(channels // 4)
        self.fc1, self.fc2 = nn.Linear(channels, squeezed), nn.Linear(squeezed, channels)

    def forward(self, maps: Tensor) -> Tensor:
        # As 1×1 convolutions, the two layers let runtimes keep the maps in their blocked memory layout.
        means = functional.adaptive_avg_pool2d(maps, 1)
        squeezed = functional.conv2d(means, self.fc1.weight[:, :, None, None], self.fc1.bias).relu()
        return maps * functional.conv2d(squeezed, self.fc2.weight[:, :, None, None], self.fc2.bias).sigmoid()


class InvertedResidual(nn.Module):
    """A 1×1 expansion, a depthwise convolution, optional squeeze-excitation, and a linear 1×1 projection."""

    def __init__(self, inputs: int, shape: BlockShape, width: float) -> None:
        super().__init__()
        self.expanded, self.outputs = _round_channels(shape.expanded * width), _round_channels(shape.outputs * width)
        self.is_residual = shape.stride == 1 and inputs == self.outputs
        self.block = nn.ModuleList()
        if self.expanded != inputs:
            self.block.append(nn.Sequential(*_conv_bn(inputs, self.expanded, 1), shape.activation()))
        depthwise = _conv_bn(self.expanded, self.expanded, shape.kernel, shape.stride, groups=self.expanded)
        self.block.append(nn.Sequential(*depthwise, shape.activation()))
        if shape.squeeze_excitation:
            self.block.append(nn.Sequential())
            self.block[-1].add_module("conc_se_layers", nn.Sequential(SqueezeExcitation(self.expanded)))
        self.block.append(nn.Sequential(*_conv_bn(self.expanded, self.outputs, 1)))

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the block's output, and the expanded activations that enter its projection."""
        *layers, projection = self.block
        expanded = maps
        for layer in layers:
            expanded = layer(expanded)
        output = projection(expanded)
        return (output + maps if self.is_residual else output), expanded


class MobileNetV3(Backbone):
    """With `layers = 0` it gives the input of the AudioSet classifier's last layer.

    Otherwise it pools that many of the last layers: the final convolution, and the expanded activations of the blocks
    before it. Each is averaged over frequency, and gives its mean, standard deviation and peak over time. The AudioSet
    logits follow.
    """

    def __init__(self, width: float, layers: int) -> None:
        super().__init__()
        self.width, self.layers = width, layers
        channels = _round_channels(16 * width)
        self.features = nn.ModuleList([nn.Sequential(*_conv_bn(1, channels, 3, stride=2), nn.Hardswish())])
        layer_sizes = []
        for shape in _BLOCKS:
            block = InvertedResidual(channels, shape, width)
            self.features.append(block)
            layer_sizes.append(block.expanded)
            channels = block.outputs
        self.final_size, hidden = _LAST_EXPANSION * channels, _round_channels(1280 * width)
        self.features.append(nn.Sequential(*_conv_bn(channels, self.final_size, 1), nn.Hardswish()))
        layer_sizes.append(self.final_size)

        self.classifier = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(self.final_size, hidden), nn.Hardswish()
        )
        self.size = hidden
        if layers:
            self.classifier.append(nn.Identity())  # the place of the checkpoints' dropout
            self.classifier.append(nn.Linear(hidden, AUDIOSET_CLASSES))
            self.size = 3 * sum(layer_sizes[-layers:]) + AUDIOSET_CLASSES

    def forward(self, features: Tensor) -> Tensor:
        stem, *blocks, final = self.features
        maps = stem(features)
        activations = []
        for block in blocks:
            maps, expanded = block(maps)
            activations.append(expanded)
        activations.append(final(maps))
        head = self.classifier(activations[-1])
        if not self.layers:
            return head
        statistics = [_time_statistics(layer) for layer in activations[-self.layers :]]
        return torch.cat([signed_root(torch.cat(statistics, 1)), head.float()], 1)

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        if len(tensors["features.16.0.weight"]) != self.final_size:
            raise UsageError(
                f"The pretrained weights of efficientat have the width {width_of(tensors):g}, and its member has "
                f"{self.width:g}. Give the member 'options = {{ width = {width_of(tensors):g} }}'."
            )
        self.load_state_dict({name: tensors[name] for name in self.state_dict()})


def _time_statistics(maps: Tensor) -> Tensor:
    # Runtimes pool several times as fast as they take a mean over an inner axis.
    frames = functional.avg_pool2d(maps, (int(maps.shape[2]), 1)).flatten(2).float()
    return torch.cat([*mean_and_deviation(frames, 2), frames.amax(2)], 1)


def width_of(tensors: Mapping[str, Tensor]) -> float:
    """The width of a checkpoint, from the channels of its last block."""
    return tensors["features.16.0.weight"].shape[1] / _BLOCKS[-1].outputs


class EfficientAt(Network):
    """The default `gain` brings a normalised window to a usual level of AudioSet. Use 1 for audio at its own level."""

    def __init__(
        self,
        classes: int,
        sample_rate: int,
        dropout: float = 0.0,
        *,
        width: float = 0.4,
        layers: int = 6,
        gain: float = 0.1,
    ) -> None:
        if layers > _MOST_LAYERS:
            raise UsageError(f"The network efficientat can pool at most {_MOST_LAYERS} layers, not {layers}.")
        super().__init__(EfficientAtFront(sample_rate, gain), MobileNetV3(width, layers), classes, dropout)
