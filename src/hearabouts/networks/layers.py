"""Layers and statistics that several networks use."""

from torch import Tensor, nn


class ReluPool(nn.MaxPool2d):
    """ReLU and max-pool, which give the same result in either order.

    Training pools first, which leaves fewer values for the ReLU. Inference applies the ReLU first, because runtimes
    fuse it with the convolution before it.
    """

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            return super().forward(values).relu()
        return super().forward(values.relu_())


def conv_block(inputs: int, outputs: int, kernel: int, groups: int = 1, pool: bool = False) -> list[nn.Module]:
    """Convolution, batch norm and ReLU, and with `pool` a 2×2 max-pool."""
    return [
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        ReluPool(2) if pool else nn.ReLU(inplace=True),
    ]


def widened(channels: int, width: float) -> int:
    """A layer's channels under a width multiplier."""
    return max(1, round(channels * width))


def split_blocks(waveform: Tensor, size: int) -> Tensor:
    """Cut (batch, samples) into (batch, size, blocks). Samples after the last whole block are dropped."""
    whole_blocks = waveform[:, : waveform.shape[1] // size * size]
    return whole_blocks.reshape(waveform.shape[0], -1, size).transpose(1, 2)


def standardise(values: Tensor, dims: tuple[int, ...], epsilon: float) -> Tensor:
    centred = values - values.mean(dims, keepdim=True)
    return centred / (centred.square().mean(dims, keepdim=True).sqrt() + epsilon)


def mean_and_deviation(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation along `dim`, each flattened to (batch, features)."""
    mean = values.mean(dim, keepdim=True)
    variance = (values - mean).square().mean(dim)
    return mean.flatten(1), (variance + 1e-8).sqrt().flatten(1)


def signed_root(values: Tensor) -> Tensor:
    """Compress large values, so that a few features cannot dominate a linear classifier.

    It is linear near zero, where a true square root would magnify rounding errors.
    """
    return values / (values.abs() + 0.01).sqrt()


class FrozenBatchNorm(nn.BatchNorm2d):
    """Batch norm that keeps its running statistics in training too. Its scale and shift still learn."""

    def train(self, mode: bool = True) -> "FrozenBatchNorm":
        return super().train(False)


def freeze_batch_norms(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.BatchNorm2d):
            frozen = FrozenBatchNorm(child.num_features, child.eps).eval()
            frozen.load_state_dict(child.state_dict())
            setattr(module, name, frozen)
        else:
            freeze_batch_norms(child)
