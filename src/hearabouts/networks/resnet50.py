"""ResNet-50 (He and others, arXiv 1512.03385) on one input channel, and an encoder of spectrograms made from it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hearabouts.errors import UsageError
from hearabouts.networks.layers import ReluPool, mean_and_deviation, signed_root, widened
from hearabouts.networks.mel import LogMel
from hearabouts.networks.network import Backbone, Network

_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_EXPANSION = 4
_POOLED_BANDS = 4
_BANDS_STEP = 16 * _POOLED_BANDS  # the first three stages divide the bands by 16


class Bottleneck(nn.Module):
    """A block of ResNet-50, with the tensor names of the ImageNet checkpoints."""

    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        outputs = _EXPANSION * inner
        self.conv1 = nn.Conv2d(inputs, inner, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = nn.Conv2d(inner, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        nn.init.zeros_(self.bn3.weight)  # each block starts as the identity, which trains faster from random weights
        self.downsample: nn.Module = nn.Identity()
        if inputs != outputs:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(maps)).relu_()
        inner = self.bn2(self.conv2(inner)).relu_()
        return self.bn3(self.conv3(inner)).add_(self.downsample(maps)).relu_()


class ResNet50Backbone(Backbone):
    """The standard ResNet-50, or its first `stages`, and a global mean."""

    def __init__(self, width: float, stages: int = 4) -> None:
        super().__init__()
        stem = widened(64, width)
        self.conv1 = nn.Conv2d(1, stem, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(stem)
        self.pool = ReluPool(3, stride=2, padding=1)
        self.stages = nn.ModuleList()
        channels = stem
        for stage, count in enumerate(_BLOCKS_PER_STAGE[:stages]):
            inner = stem * 2**stage
            first = Bottleneck(channels, inner, stride=2 if stage > 0 else 1)
            channels = _EXPANSION * inner
            self.stages.append(nn.Sequential(first, *(Bottleneck(channels, inner, 1) for _ in range(count - 1))))
        self.size = channels

    def stage_outputs(self, features: Tensor) -> list[Tensor]:
        maps = self.pool(self.bn1(self.conv1(features)))
        outputs = []
        for stage in self.stages:
            maps = stage(maps)
            outputs.append(maps)
        return outputs

    def forward(self, features: Tensor) -> Tensor:
        return self.stage_outputs(features)[-1].mean((2, 3))

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Take a timm checkpoint. The filters for its three colours are summed to one."""
        state = {name: tensors[_timm_name(name)] for name in self.state_dict()}
        state["conv1.weight"] = state["conv1.weight"].sum(1, keepdim=True)
        self.load_state_dict(state)


def _timm_name(name: str) -> str:
    if not name.startswith("stages."):
        return name
    _, stage, rest = name.split(".", 2)
    return f"layer{int(stage) + 1}.{rest}"


class ResNet50Statistics(ResNet50Backbone):
    """Statistics of stages 2 and 3. Stage 4 is left out: its ImageNet features describe objects, and not sound.

    Each channel gives six values: its mean in four frequency bands, its standard deviation over time, and its peak
    over time, averaged over frequency.
    """

    def __init__(self, width: float) -> None:
        super().__init__(width, stages=3)
        second_stage, third_stage = self.size // 2, self.size
        self.size = (_POOLED_BANDS + 2) * (second_stage + third_stage)

    def forward(self, features: Tensor) -> Tensor:
        statistics = []
        for maps in self.stage_outputs(features)[1:]:
            rows = maps.mean(3).float()
            band_means = rows.reshape(rows.shape[0], rows.shape[1], _POOLED_BANDS, -1).mean(3).flatten(1)
            _, deviation = mean_and_deviation(maps.mean(2).float(), 2)
            peak = maps.amax(3).float().mean(2)
            statistics += [band_means, deviation, peak]
        return signed_root(torch.cat(statistics, 1))


class ResNet50Encoder(Network):
    """An image network on a log-mel spectrogram. `window_samples` and `hop_samples` count samples at 16 kHz."""

    def __init__(
        self,
        classes: int,
        sample_rate: int,
        dropout: float = 0.0,
        *,
        bands: int = 128,
        window_samples: int = 512,
        hop_samples: int = 160,
        range_db: float = 70.0,
        whiten: float = 0.0,
        width: float = 1.0,
    ) -> None:
        if bands == 0 or bands % _BANDS_STEP:
            raise UsageError(f"The network resnet50 needs a multiple of {_BANDS_STEP} bands, not {bands}.")
        if window_samples == 0 or hop_samples == 0:
            raise UsageError("The network resnet50 needs window_samples and hop_samples above 0.")
        front = LogMel(sample_rate, bands, window_samples, hop_samples, 2 * window_samples, range_db, whiten)
        super().__init__(front, ResNet50Statistics(width), classes, dropout)
