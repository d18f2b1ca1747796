"""The list of the networks that a recipe can name, and how to build one."""

import importlib
import inspect
import math
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from hearabouts.errors import HearaboutsError, UsageError, first_line, suggest
from hearabouts.model.card import FrontEnd, is_users_class
from hearabouts.networks import aclnet, aclresnet50, ast, efficientat, resnet50, tiny, vgg12, whisper
from hearabouts.networks.network import Network
from hearabouts.networks.releases import WeightsUnavailable
from hearabouts.networks.resampling import nearest_rate
from hearabouts.networks.weights import (
    UNKNOWN_LICENCE,
    Pretrained,
    Weights,
    fetch_safetensors,
    fetch_state_dict,
    weights_in_file,
)
from hearabouts.storage import as_path


@dataclass(frozen=True)
class Architecture:
    """All that the rest of Hearabouts needs to know about a network."""

    name: str
    # Called as (classes, sample_rate, dropout, **options), with the checkpoint's configuration first if it has
    # `config_files`. None for a network that the user brings.
    network_class: Callable[..., Network] | None
    front_end: FrontEnd
    sample_rates: tuple[int, ...] = ()  # those that it works at; none if it follows the model's
    pretrained: tuple[Pretrained, ...] = ()
    config_files: tuple[str, ...] = ()  # JSON files beside its pretrained weights, which give its shape
    pretrained_in_paper: bool = True  # if so, results from random weights carry a caveat
    freezes_batch_norm: bool = False  # whether its pretrained statistics must stay as they are in fine-tuning
    trainable: bool = True
    loads_own_weights: bool = False

    @property
    def options(self) -> Mapping[str, Any]:
        """Each option and its default: the keyword-only parameters of the class."""
        if self.network_class is None:
            return {}
        parameters = inspect.signature(self.network_class).parameters.values()
        return {option.name: option.default for option in parameters if option.kind is option.KEYWORD_ONLY}

    @property
    def needs_weights(self) -> bool:
        """Whether it cannot be built without pretrained weights, even when other tensors will replace them."""
        return bool(self.config_files) or not self.trainable

    def network_rate(self, sample_rate: int) -> int:
        """The rate that it works at in a model of `sample_rate`."""
        return nearest_rate(sample_rate, self.sample_rates) if self.sample_rates else sample_rate

    def licence_of(self, start: str) -> str:
        return next((known.licence for known in self.pretrained if known.name == start), UNKNOWN_LICENCE)


_IMAGENET = (Pretrained("timm/resnet50.a1_in1k", "Apache-2.0"),)

ARCHITECTURES = (
    Architecture("aclnet", aclnet.AclNet, "learned"),
    Architecture("aclresnet50", aclresnet50.AclResNet50, "learned", pretrained=_IMAGENET),
    Architecture("vgg12", vgg12.Vgg12, "spectrogram"),
    Architecture(
        "efficientat",
        efficientat.EfficientAt,
        "spectrogram",
        sample_rates=efficientat.SAMPLE_RATES,
        pretrained=efficientat.PRETRAINED,
        freezes_batch_norm=True,
    ),
    Architecture("resnet50", resnet50.ResNet50Encoder, "spectrogram", pretrained=_IMAGENET),
    Architecture("tiny", tiny.Tiny, "spectrogram", pretrained_in_paper=False),
    Architecture(
        "whisper",
        whisper.Whisper,
        "spectrogram",
        sample_rates=(whisper.SAMPLE_RATE,),
        pretrained=tuple(Pretrained(f"openai/whisper-{size}", "Apache-2.0") for size in ("tiny", "base", "small")),
        config_files=("config.json",),
    ),
    Architecture(
        "ast",
        ast.Ast,
        "spectrogram",
        sample_rates=(ast.SAMPLE_RATE,),
        pretrained=(Pretrained("MIT/ast-finetuned-audioset-10-10-0.4593", "BSD-3-Clause"),),
        config_files=("preprocessor_config.json", "config.json"),
    ),
)
_ONNX_FILE = Architecture("onnx", None, "unknown", sample_rates=(16_000,), trainable=False)


def architecture_of(network: str) -> Architecture:
    """`network` is a listed name, "onnx", or the user's class as `module:Class` or `file.py:Class`."""
    if is_users_class(network):
        return Architecture(network, None, "unknown", loads_own_weights=True)
    by_name = {architecture.name: architecture for architecture in (*ARCHITECTURES, _ONNX_FILE)}
    if network not in by_name:
        raise UsageError(f"There is no network '{network}'. {suggest(network, by_name)}")
    return by_name[network]


def fetch_weights(network: str, start: str, mirror: str | None = None) -> Weights | None:
    """The weights that a member's `start` names, downloaded if need be. None if there are none to load."""
    architecture = architecture_of(network)
    if not start and architecture.needs_weights:
        raise _needs_start(network)
    if not start or architecture.loads_own_weights:
        return None
    if architecture is _ONNX_FILE:
        if not as_path(start).is_file():
            raise WeightsUnavailable(f"The network onnx needs an ONNX file as its start, and there is no '{start}'.")
        return weights_in_file(as_path(start))
    if not architecture.pretrained:
        raise UsageError(
            f"The network {network} has no published weights, so it cannot start from '{start}'. "
            "To start from a trained model, use --init."
        )
    if any(known.release for known in architecture.pretrained):
        return fetch_state_dict(start, architecture.pretrained, mirror)
    return fetch_safetensors(start, architecture.config_files, architecture.licence_of(start))


def build_network(
    network: str,
    classes: int,
    sample_rate: int,
    dropout: float = 0.0,
    weights: Weights | None = None,
    options: Mapping[str, Any] | None = None,
) -> nn.Module:
    """A module from (batch, samples) at `sample_rate` to (embedding, logits), with `weights` in its backbone."""
    architecture, options = architecture_of(network), options or {}
    if architecture.loads_own_weights:
        return _build_users_class(network, classes, options)
    if architecture.network_class is None:
        raise UsageError(f"The network {network} cannot be trained: give its member 'frozen = true'.")
    _check_options(architecture, options)
    if weights is None:
        if architecture.needs_weights:
            raise _needs_start(network)
        return architecture.network_class(classes, sample_rate, dropout, **options)
    config = [weights.config] if architecture.config_files else []
    with refusing_misfits(weights, network):
        built = architecture.network_class(*config, classes, sample_rate, dropout, **options)
        built.backbone.load_pretrained(weights.tensors())
    return built


@contextmanager
def refusing_misfits(weights: Weights, network: str) -> Iterator[None]:
    """Turn a missing or misshapen tensor or setting into an error that the user can act on."""
    try:
        yield
    except (KeyError, RuntimeError) as error:
        raise HearaboutsError(
            f"The pretrained weights in {weights.path} do not fit the network {network} ({first_line(error)})."
        ) from error


def _needs_start(network: str) -> UsageError:
    return UsageError(f"The network {network} needs pretrained weights: give its member a 'start'.")


def _check_options(architecture: Architecture, options: Mapping[str, Any]) -> None:
    defaults = architecture.options
    for name, value in options.items():
        if name not in defaults:
            advice = suggest(name, defaults) if defaults else "It takes none."
            raise UsageError(f"The network {architecture.name} has no option '{name}'. {advice}")
        if not isinstance(value, int | type(defaults[name])) or not 0 <= value < math.inf:
            raise UsageError(
                f"The option {name} of {architecture.name} must be a number like {defaults[name]}, not {value!r}."
            )


def _build_users_class(network: str, classes: int, options: Mapping[str, Any]) -> nn.Module:
    source, _, class_name = network.rpartition(":")
    sys.path.append(str(Path.cwd()))  # as `python -m` would
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
        return names[class_name](classes, **options)
    except (ImportError, OSError, KeyError, TypeError) as error:
        raise UsageError(f"The network '{network}' could not be built: {error!r}") from error
    finally:
        sys.path.pop()
