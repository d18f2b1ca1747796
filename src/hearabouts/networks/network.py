"""What all networks have in common: waveform → front end → backbone → embedding → logits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hearabouts.networks.layers import freeze_batch_norms, standardise
from hearabouts.networks.mel import MelPower


class Backbone(nn.Module):
    """Maps (batch, 1, bands, frames) features to a vector of `size` values for each window."""

    size: int

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Take the tensors of a published checkpoint, under their published names."""
        raise NotImplementedError


class SequentialBackbone(nn.Sequential, Backbone):
    """Layers, then the mean over bands and frames."""

    def __init__(self, layers: list[nn.Module], size: int) -> None:
        super().__init__(*layers)
        self.size = size

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).mean((2, 3))


class Network(nn.Module):
    """Maps a (batch, samples) waveform to (embedding, logits).

    The embedding is the backbone's output or, with `hidden`, that of a further layer of this size.
    """

    def __init__(self, front: nn.Module, backbone: Backbone, classes: int, dropout: float, hidden: int = 0) -> None:
        super().__init__()
        self.front = front
        self.backbone = backbone
        self.augment: nn.Module = nn.Identity()
        self.embed: nn.Module = nn.Sequential(nn.Linear(backbone.size, hidden), nn.ReLU()) if hidden else nn.Identity()
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(hidden or backbone.size, classes)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        features = self.augment(self.front(waveform))
        # The exporter cannot always infer this size, and needs it when training has put a batch norm in `embed`.
        pooled = self.backbone(features).reshape(features.shape[0], self.backbone.size)
        embedding = self.embed(pooled)
        return embedding, self.classifier(self.dropout(embedding))

    def prepare_training(self, augment: nn.Module, classifier_bias: float, freeze_norms: bool) -> None:
        """Add what only a network that is trained has. A saved member's tensors include these layers."""
        self.augment = augment
        if isinstance(self.embed, nn.Identity):
            # Thousands of uncentred features would make the first steps of a new classifier unstable.
            self.embed = nn.BatchNorm1d(self.backbone.size, affine=False)
        if freeze_norms:
            freeze_batch_norms(self.backbone)
        with torch.no_grad():
            self.classifier.bias.add_(classifier_bias)


class WindowOutputs(NamedTuple):
    embeddings: np.ndarray
    logits: np.ndarray


class NormalisedNetwork(nn.Module):
    """A network behind its level normalisation: all that a member does to a window."""

    def __init__(self, network: nn.Module, normalise: bool) -> None:
        super().__init__()
        self.network = network
        self.normalise = normalise

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(normalise_level(waveform) if self.normalise else waveform)

    @torch.no_grad()
    def run_on_cpu(self, windows: np.ndarray) -> WindowOutputs:
        """The outputs in float32, which an exported graph is checked against."""
        return WindowOutputs(*(output.numpy() for output in self.cpu()(torch.from_numpy(windows))))


def normalise_level(waveform: Tensor) -> Tensor:
    """Give each (batch, samples) window mean 0 and standard deviation 1."""
    return standardise(waveform, (1,), 1e-7)


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def prepare_export(module: nn.Module) -> None:
    """Compute the constants that only an exported graph needs. Call it before `torch.onnx.export`."""
    for part in module.modules():
        if isinstance(part, MelPower):
            part.prepare_export()
