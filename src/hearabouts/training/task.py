"""What all members of one run share."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from hearabouts.audio import SAMPLE_RATE
from hearabouts.data.cache import Sound
from hearabouts.data.clips import targets
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.evaluation.seen import without_clips, without_groups
from hearabouts.inference.model import Model
from hearabouts.model.card import Member, Seen, verified
from hearabouts.networks.hub import licence
from hearabouts.networks.networks import Network, build, configs_of
from hearabouts.training.augment import SpectralAugment
from hearabouts.training.hardware import Hardware
from hearabouts.training.recipe import MemberRecipe, Recipe, portable_name
from hearabouts.training.teacher import Teacher

_FROM_MODEL = "the model "


@dataclass
class Task:
    recipe: Recipe
    labels: list[str]
    multi_label: bool
    seed: int
    hardware: Hardware
    parent: Model | None = None
    teacher: Teacher | None = None
    unlabelled: Sequence[Sound] = ()  # more for the teacher to teach with

    @property
    def trained(self) -> dict[str, MemberRecipe]:
        return {name: spec for name, spec in self.recipe.members.items() if not spec.frozen}

    @property
    def frozen(self) -> dict[str, MemberRecipe]:
        return {name: spec for name, spec in self.recipe.members.items() if spec.frozen}

    @property
    def balances(self) -> bool:
        return self.recipe.balance or self.multi_label

    def truth(self, sounds: Sequence[Sound]) -> np.ndarray:
        return targets([sound.clip for sound in sounds], self.labels)

    def seen(self) -> Seen:
        """What the `--init` model and the teacher have seen."""
        models = (self.parent, self.teacher and self.teacher.model)
        return Seen.union(model.card.seen for model in models if model)

    def fresh(self, sounds: Sequence[Sound], of_teacher: bool = False) -> Sequence[Sound]:
        """The clips that the `--init` model, and if asked the teacher, has not seen, and none of their group either."""
        if not (self.parent or of_teacher):
            return sounds
        seen = self.parent.card.seen if self.parent and not of_teacher else self.seen()
        return without_groups(without_clips(sounds, seen.clips), seen.groups)

    def rng(self, name: str, *more: int) -> np.random.Generator:
        """Randomness from the seed, the member and `more` alone, so that a resumed run draws the same."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode()), *more])

    def source(self, name: str) -> Member | None:
        """The member of the `--init` model that this one starts from."""
        if self.parent is None:
            return None
        members = self.parent.card.members
        found = next((member for member in members if member.name == name), None)
        if found is None and not self.recipe.members[name].start:
            raise UsageError(
                f"The recipe's member '{name}' is not in {self.parent.path}, "
                f"which has {some(m.name for m in members)}. "
                "Leave out --recipe to fine-tune with that model's own recipe."
            )
        was_frozen = found is not None and found.epoch is None  # then the recipe's start weights are all there is
        if found and was_frozen and found.start.startswith(_FROM_MODEL):
            raise UsageError(
                f"'{name}' of {self.parent.path} is frozen, with the weights of {found.start}. Start from that."
            )
        return None if was_frozen else found

    def describe(self, name: str) -> Member:
        spec, source = self.recipe.members[name], self.source(name)
        member = Member(name, portable_name(spec.network), spec.min_window_s, spec.max_window_s)
        if source and self.parent:
            member.start = _FROM_MODEL + self.parent.path.name + (f", from {source.start}" if source.start else "")
            member.start_licence = source.start_licence
        elif spec.start:
            member.start, member.start_licence = portable_name(spec.start), licence(spec.start)
        return member

    def start(self, name: str) -> str:
        """The start weights to fetch: none if the `--init` model replaces them and they describe nothing else."""
        spec = self.recipe.members[name]
        return "" if self.source(name) and not configs_of(spec.network) else spec.start

    def network(self, name: str) -> tuple[nn.Module, set[str]]:
        """A member's network at its start weights, and the names of its pretrained parameters."""
        spec = self.recipe.members[name]
        torch.manual_seed(int(self.rng(name).integers(1 << 62)))
        net = build(spec.network, len(self.labels), spec.dropout, self.start(name), spec.options)
        pretrained = {key for key in net.state_dict() if spec.start and key.startswith("trunk.")}
        if isinstance(net, Network):
            net.spectral = SpectralAugment(spec)
            if isinstance(net.embed, nn.Identity) and not spec.frozen:
                # Thousands of uncentred features would throw a new classifier about.
                net.embed = nn.BatchNorm1d(net.trunk.size, affine=False)
            if self.multi_label:  # most labels are absent from most clips; start by saying so
                nn.init.constant_(net.classifier.bias, -float(np.log(len(self.labels))))
        if (source := self.source(name)) and self.parent:
            tensors = load_file(verified(self.parent.card, self.parent.path, source.weights))
            wanted = {key: value for key, value in net.state_dict().items() if not key.startswith("classifier.")}
            if any(key not in tensors or tensors[key].shape != value.shape for key, value in wanted.items()):
                raise HearaboutsError(f"'{name}' is another network in {self.parent.path} than in the recipe.")
            net.load_state_dict({key: tensors[key] for key in wanted}, strict=False)
            pretrained = set(wanted)
        return net, pretrained


def samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
