"""The networks that a recipe can name. Each maps (batch, samples) to (embedding, logits)."""

import importlib
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor, nn

from hearabouts.errors import HearaboutsError, UsageError, suggest
from hearabouts.networks import hub
from hearabouts.networks.encoders import AstFront, AstTrunk, WhisperFront, WhisperTrunk
from hearabouts.networks.frontends import LearnedFront, LogMel
from hearabouts.networks.tiny import TinyTrunk, tiny_front
from hearabouts.networks.trunks import ResNet50, ResNetStatistics, aclnet_trunk, vgg12_trunk

Config = Mapping[str, Any]
Parts = tuple[nn.Module, Any]  # a front end, and a trunk with the `size` of its output


class Network(nn.Module):
    """Front end, trunk and head. With `hidden`, the embedding is a further layer of that size."""

    def __init__(self, parts: Parts, classes: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.front, self.trunk = parts
        self.spectral: nn.Module = nn.Identity()  # the training loop puts its augmentation of pictures here
        self.embed: nn.Module = nn.Identity()
        if hidden:
            self.embed = nn.Sequential(nn.Linear(self.trunk.size, hidden), nn.ReLU())
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(hidden or self.trunk.size, classes)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.trunk(self.spectral(self.front(waveform))))
        return embedding, self.classifier(self.dropout(embedding))


def _aclnet(config: Config, width: float = 2.0) -> Parts:
    return LearnedFront(), aclnet_trunk(width)


def _aclresnet50(config: Config, width: float = 1.0) -> Parts:
    return LearnedFront(), ResNet50(width=width)


def _vgg12(config: Config, width: float = 1.0) -> Parts:
    return LogMel(), vgg12_trunk(width)


def _resnet50(
    config: Config,
    bands: int = 128,
    window_samples: int = 512,
    hop_samples: int = 160,
    range_db: float = 70.0,
    whiten: float = 0.0,
    width: float = 1.0,
) -> Parts:
    if bands % 64:
        raise UsageError(f"The network resnet50 needs a multiple of 64 bands, not {bands}.")
    return LogMel(bands, window_samples, hop_samples, 2 * window_samples, range_db, whiten), ResNetStatistics(width)


def _tiny(config: Config, width: float = 1.0) -> Parts:
    return tiny_front(), TinyTrunk(width)


def _whisper(config: Config, layers: int = 6) -> Parts:
    return WhisperFront(config["num_mel_bins"]), WhisperTrunk(config, layers)


def _ast(config: Config) -> Parts:
    return AstFront(config), AstTrunk(config)


# For each network: how to build it, the size of its hidden layer, and the configuration files of its start weights.
NETWORKS: dict[str, tuple[Callable[..., Parts], int, tuple[str, ...]]] = {
    "aclnet": (_aclnet, 512, ()),
    "aclresnet50": (_aclresnet50, 512, ()),
    "vgg12": (_vgg12, 512, ()),
    "resnet50": (_resnet50, 0, ()),
    "tiny": (_tiny, 0, ()),
    "whisper": (_whisper, 0, ("config.json",)),
    "ast": (_ast, 0, ("preprocessor_config.json", "config.json")),
}


def configs_of(network: str) -> tuple[str, ...]:
    return NETWORKS[network][2] if network in NETWORKS else ()


def options_of(network: str) -> dict[str, Any]:
    """A listed network's options, with their defaults."""
    if network not in NETWORKS:
        return {}
    make, hidden, _ = NETWORKS[network]
    _, *parameters = inspect.signature(make).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters} | ({"hidden": hidden} if hidden else {})


def fetch_start(network: str, start: str) -> hub.Start | None:
    configs = configs_of(network)
    if configs and not start:
        raise UsageError(f"The network {network} needs start weights: give its member a 'start'.")
    return hub.fetch(start, configs) if start else None


def build(
    network: str, classes: int, dropout: float = 0.0, start: str = "", options: Config | None = None
) -> nn.Module:
    """Build a listed network, or the user's own class given as `module:Class` or `file.py:Class`."""
    options = options or {}
    if ":" in network:
        return _build_own(network, classes, options)
    if network not in NETWORKS:
        raise UsageError(f"There is no network '{network}'. {suggest(network, NETWORKS)}")
    make, known = NETWORKS[network][0], options_of(network)
    for name, value in options.items():
        if name not in known:
            raise UsageError(f"The network {network} has no option '{name}'. {suggest(name, known)}")
        if not isinstance(value, int | type(known[name])) or value < 0:
            raise UsageError(f"The option {name} of {network} must be a number like {known[name]}.")
    found = fetch_start(network, start)
    try:
        chosen = known | dict(options)
        hidden = chosen.pop("hidden", 0)
        net = Network(make(found.config if found else {}, **chosen), classes, hidden, dropout)
        if found:
            net.trunk.load_start(hub.Tensors(found.weights))
    except (KeyError, AttributeError, RuntimeError, SafetensorError) as error:
        reason = str(error).splitlines()[0]
        raise HearaboutsError(f"The start weights '{start}' do not fit the network {network} ({reason}).") from error
    return net


def _build_own(network: str, classes: int, options: Config) -> nn.Module:
    home, _, name = network.rpartition(":")
    sys.path.append(str(Path.cwd()))  # as `python -m` would
    try:
        names = runpy.run_path(home) if home.endswith(".py") else vars(importlib.import_module(home))
        return names[name](classes, **options)
    except (ImportError, OSError, KeyError, TypeError) as error:
        raise UsageError(f"The network '{network}' could not be built: {error!r}") from error
    finally:
        sys.path.pop()
