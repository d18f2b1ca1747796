"""What all members of one run share. It is complete when `prepare` has built it, and is never changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hearabouts.data.clips import Classes
from hearabouts.data.sounds import Sound
from hearabouts.labelling import Labelling
from hearabouts.training.distil.teacher import Teacher
from hearabouts.training.hardware import Hardware
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.recipes.schema import Recipe


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    classes: Classes
    members: Mapping[str, MemberPlan]
    seed: int
    hardware: Hardware
    teacher: Teacher | None = None
    unlabelled: Sequence[Sound] = ()  # more audio for the teacher to label
    is_detector: bool = False

    @property
    def labelling(self) -> Labelling:
        return self.classes.labelling

    @property
    def trained(self) -> list[MemberPlan]:
        return [plan for plan in self.members.values() if not plan.recipe.frozen]

    @property
    def frozen(self) -> list[MemberPlan]:
        return [plan for plan in self.members.values() if plan.recipe.frozen]

    @property
    def balances_sampling(self) -> bool:
        if self.is_detector:
            return False  # its mixes are balanced already, and background must stay the most common
        return self.recipe.balance or self.labelling.always_balanced

    def truth(self, sounds: Sequence[Sound]) -> np.ndarray:
        return self.classes.truth([sound.clip for sound in sounds])
