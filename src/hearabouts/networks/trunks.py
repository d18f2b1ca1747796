"""Convolutional trunks: from a one-channel picture to a vector."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hearabouts.networks.frontends import ReluPool


def conv(inputs: int, outputs: int, kernel: int, groups: int = 1) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Stack(nn.Sequential):
    """Layers, then the mean over bands and frames."""

    def __init__(self, layers: list[nn.Module], size: int) -> None:
        super().__init__(*layers)
        self.size = size

    def forward(self, picture: Tensor) -> Tensor:
        return super().forward(picture).mean((2, 3))


def aclnet_trunk(width: float) -> Stack:
    size, *later = (max(1, round(base * width)) for base in (32, 64, 128, 256, 512))
    layers = conv(1, size, 3)
    for channels in later:
        layers[-1] = ReluPool(2)
        for _ in range(2):
            layers += [*conv(size, size, 3, groups=size), *conv(size, channels, 1)]
            size = channels
    return Stack([*layers[:-1], ReluPool(2)], size)


def vgg12_trunk(width: float) -> Stack:
    layers: list[nn.Module] = []
    size = 1
    for base, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 2)):
        for _ in range(count):
            layers += conv(size, size := max(1, round(base * width)), 3)
        layers[-1] = ReluPool(2)
    return Stack(layers, size)


class Bottleneck(nn.Module):
    """A block of ResNet-50, with the tensor names of the ImageNet checkpoints."""

    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, inner, 1, bias=False), nn.BatchNorm2d(inner)
        self.conv2, self.bn2 = nn.Conv2d(inner, inner, 3, stride, 1, bias=False), nn.BatchNorm2d(inner)
        self.conv3, self.bn3 = nn.Conv2d(inner, 4 * inner, 1, bias=False), nn.BatchNorm2d(4 * inner)
        nn.init.zeros_(self.bn3.weight)  # each block starts as the identity, which trains faster from random weights
        self.downsample: nn.Module = nn.Identity()
        if inputs != 4 * inner:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, 4 * inner, 1, stride, bias=False), nn.BatchNorm2d(4 * inner)
            )

    def forward(self, picture: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(picture)).relu_())).relu_()
        return self.bn3(self.conv3(inner)).add_(self.downsample(picture)).relu_()


class ResNet50(nn.Module):
    """The standard ResNet-50 on one input channel, or its first `stages`."""

    def __init__(self, stages: int = 4, width: float = 1.0) -> None:
        super().__init__()
        stem = self.size = max(1, round(64 * width))
        self.conv1, self.bn1 = nn.Conv2d(1, stem, 7, 2, 3, bias=False), nn.BatchNorm2d(stem)
        self.pool = ReluPool(3, 2, 1)
        self.stages = nn.ModuleList()
        for stage, count in enumerate((3, 4, 6, 3)[:stages]):
            blocks = []
            for block in range(count):
                blocks.append(Bottleneck(self.size, stem << stage, 2 if stage and not block else 1))
                self.size = 4 * stem << stage
            self.stages.append(nn.Sequential(*blocks))

    def maps(self, picture: Tensor) -> list[Tensor]:
        """What each stage gives."""
        maps = [self.pool(self.bn1(self.conv1(picture)))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def forward(self, picture: Tensor) -> Tensor:
        return self.maps(picture)[-1].mean((2, 3))

    def load_start(self, tensors: Mapping[str, Tensor]) -> None:
        """Take a timm checkpoint. Its three colour filters are summed to one."""

        def theirs(name: str) -> str:
            _, stage, rest = name.split(".", 2) if name.startswith("stages.") else ("", "", name)
            return f"layer{int(stage) + 1}.{rest}" if stage else rest

        state = {name: tensors[theirs(name)] for name in self.state_dict()}
        self.load_state_dict(state | {"conv1.weight": state["conv1.weight"].sum(1, keepdim=True)})


def mean_and_deviation(values: Tensor, dim: int) -> list[Tensor]:
    mean = values.mean(dim, keepdim=True)
    return [mean.flatten(1), ((values - mean).square().mean(dim) + 1e-8).sqrt().flatten(1)]


def signed_root(values: Tensor) -> Tensor:
    """Compress large values, so that no few features rule a linear classifier. Linear near zero, so it is stable."""
    return values / (values.abs() + 0.01).sqrt()


class ResNetStatistics(ResNet50):
    """An embedding from the middle of ResNet-50, whose last stage knows more of photographs than of sound.

    Stages 2 and 3 each give their mean in four frequency bands, their deviation over time and their mean peak.
    """

    def __init__(self, width: float = 1.0) -> None:
        super().__init__(3, width)
        self.size = 6 * (self.size + self.size // 2)

    def forward(self, picture: Tensor) -> Tensor:
        parts = []
        for channels in self.maps(picture)[1:]:
            bands = channels.mean(3).float()
            parts += [
                bands.reshape(bands.shape[0], bands.shape[1], 4, -1).mean(3).flatten(1),
                mean_and_deviation(channels.mean(2).float(), 2)[1],
                channels.amax(3).float().mean(2),
            ]
        return signed_root(torch.cat(parts, 1))
