"""One member of a run: its settings, where its weights come from, and how its network is built."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn

from hearabouts.audio.windows import WindowRange
from hearabouts.data.clips import Classes
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.inference.model import Model
from hearabouts.model.card import Member
from hearabouts.model.folder import read_file
from hearabouts.model.migrations import tensor_name
from hearabouts.networks.network import Network, NormalisedNetwork
from hearabouts.networks.registry import Architecture, architecture_of, build_network, fetch_weights
from hearabouts.networks.weights import Weights
from hearabouts.training.loop.augmentation import SpectrogramAugmentation
from hearabouts.training.recipes.schema import MemberRecipe, portable_name


class ParentMember(NamedTuple):
    """The trained member of the `--init` model that a new member starts from."""

    model: Model
    member: Member


class Initialisation(NamedTuple):
    """Where a member's weights come from. With neither, they are random."""

    pretrained: Weights | None = None
    parent: ParentMember | None = None


RANDOM = Initialisation()


class InitialNetwork(NamedTuple):
    network: nn.Module
    pretrained: frozenset[str]  # the names of the tensors that are not random


@dataclass(frozen=True)
class MemberPlan:
    name: str
    recipe: MemberRecipe
    classes: Classes
    sample_rate: int
    seed: int
    initialisation: Initialisation = RANDOM

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.recipe.network)

    @property
    def window(self) -> WindowRange:
        return WindowRange.from_seconds(self.recipe.min_window_s, self.recipe.max_window_s, self.sample_rate)

    @property
    def crop_samples(self) -> int:
        return round(self.recipe.crop_s * self.sample_rate)

    def rng(self, *more: int) -> np.random.Generator:
        """Randomness from the seed, the member and `more` alone, so that a resumed run draws the same."""
        return np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), *more])

    def describe(self) -> Member:
        """Its entry in the card, as far as that is known before training."""
        pretrained, parent = self.initialisation
        start, licence, revision = portable_name(self.recipe.start), "", ""
        if parent:
            start = f"the model {parent.model.path.name}"
            if parent.member.start:
                start += f", from {parent.member.start}"
            licence, revision = parent.member.start_licence, parent.member.start_revision
        elif pretrained:
            licence, revision = pretrained.licence, pretrained.revision
        return Member(
            self.name,
            portable_name(self.recipe.network),
            self.recipe.min_window_s,
            self.recipe.max_window_s,
            front_end=self.architecture.front_end,
            start=start,
            start_licence=licence,
            start_revision=revision,
            from_model=parent is not None,
        )

    def build(self) -> InitialNetwork:
        """The network at its initial weights, which are the same in every call."""
        recipe, (weights, parent) = self.recipe, self.initialisation
        torch.manual_seed(int(self.rng().integers(1 << 62)))
        network = build_network(
            recipe.network, len(self.classes), self.sample_rate, recipe.dropout, weights, recipe.options
        )
        if isinstance(network, Network) and not recipe.frozen:
            network.prepare_training(
                SpectrogramAugmentation(recipe),
                classifier_bias=self.classes.labelling.initial_bias(len(self.classes)),
                freeze_norms=self.architecture.freezes_batch_norm and any(self.initialisation),
            )
        if parent:
            tensors = self._parents_tensors(parent, network)
            network.load_state_dict(tensors, strict=False)
            return InitialNetwork(network, frozenset(tensors))
        pretrained = [name for name in network.state_dict() if name.startswith("backbone.")] if weights else []
        return InitialNetwork(network, frozenset(pretrained))

    def for_inference(self, network: nn.Module) -> NormalisedNetwork:
        """The network as a saved member runs it."""
        return NormalisedNetwork(network, self.recipe.normalise).eval()

    def _parents_tensors(self, parent: ParentMember, network: nn.Module) -> dict[str, Tensor]:
        """All but the classifier's, which is for other classes."""
        model, member = parent
        saved = load(read_file(model.card, model.path, member.weights))
        if isinstance(network, Network):
            saved = {tensor_name(name): tensor for name, tensor in saved.items()}
        shapes = {name: own.shape for name, own in network.state_dict().items() if not name.startswith("classifier.")}
        if any(name not in saved or saved[name].shape != shape for name, shape in shapes.items()):
            raise HearaboutsError(
                f"'{self.name}' is another network in {model.path} than in the recipe. Its options must be the same."
            )
        return {name: saved[name] for name in shapes}


def find_initialisation(name: str, recipe: MemberRecipe, init: Model | None) -> Initialisation:
    """Check the member against its network, and fetch its pretrained weights."""
    architecture = architecture_of(recipe.network)
    if architecture.loads_own_weights and recipe.start:
        raise UsageError(f"'{name}' is your own class, so it must load its own pretrained weights. Remove its 'start'.")
    if not architecture.trainable and not recipe.frozen:
        raise UsageError(f"'{name}' is an ONNX file, which cannot be trained. Set frozen = true.")
    parent = _parent_member(name, recipe, init) if init else None
    if parent and not architecture.needs_weights:
        return Initialisation(parent=parent)
    return Initialisation(fetch_weights(recipe.network, recipe.start), parent)


def _parent_member(name: str, recipe: MemberRecipe, init: Model) -> ParentMember | None:
    members = {member.name: member for member in init.card.members}
    if name not in members:
        if recipe.start:
            return None
        raise UsageError(
            f"The recipe's member '{name}' is not in {init.path}, which has {some(members)}. "
            "Leave out --recipe to fine-tune with that model's own recipe."
        )
    member = members[name]
    if member.epoch is not None:
        return ParentMember(init, member)
    if member.from_model:
        raise UsageError(f"'{name}' of {init.path} is frozen, with the weights of {member.start}. Start from that.")
    return None  # it was frozen, so the recipe's pretrained weights are all there is to it
