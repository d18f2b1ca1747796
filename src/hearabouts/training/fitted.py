"""Members after fitting, and the ensemble of them. A member is a trained network or a linear probe."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from torch import Tensor

from hearabouts.audio.windows import WindowRange
from hearabouts.data.sounds import Sound
from hearabouts.evaluation.calibration import FEWEST_CLIPS
from hearabouts.evaluation.results import ScoredClips
from hearabouts.inference.out_of_distribution import Reference
from hearabouts.inference.scores import Head, ensemble_scores, member_scores
from hearabouts.model.card import Detection, Ensemble, Member
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.training.experiment import Experiment
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.torch_inference import ClipOutputs


class FittedMember(ABC):
    """What selection and saving need of a member."""

    plan: MemberPlan

    @property
    @abstractmethod
    def network(self) -> NormalisedNetwork | None:
        """Its torch module, if it has one."""

    @abstractmethod
    def describe(self) -> Member:
        """Its entry in the card, without calibration and files."""

    @abstractmethod
    def infer(self, sounds: Sequence[Sound]) -> ClipOutputs: ...

    @abstractmethod
    def reference_clips(self, sounds: Sequence[Sound]) -> list[Sound]:
        """The sample of the training clips that new sounds are compared with, for `unsure`."""

    @abstractmethod
    def export(self) -> onnx.ModelProto: ...

    @abstractmethod
    def exact_logits(self, windows: np.ndarray) -> np.ndarray:
        """The logits that an exported graph must give."""

    @abstractmethod
    def logits_from(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """The logits that follow from the outputs of `network`."""

    @abstractmethod
    def tensors(self) -> Mapping[str, Tensor]:
        """What was learnt."""

    @abstractmethod
    def count_parameters(self, graph: onnx.ModelProto) -> int: ...

    @property
    def window(self) -> WindowRange:
        return self.describe().window(self.plan.sample_rate)


@dataclass(frozen=True)
class HeldOut:
    """Clips that the members have scored without having learnt from them."""

    sounds: Sequence[Sound]
    folds: Mapping[Sound, int] | None = None  # of all training clips, if these are scored out-of-fold

    @property
    def is_enough(self) -> bool:
        """Whether calibration and `unsure` can be fitted on them."""
        return len(self.sounds) >= FEWEST_CLIPS


class Presence(NamedTuple):
    """A classifier's presence head, and the member whose embedding it takes."""

    member: str
    head: Head


@dataclass(frozen=True)
class FittedEnsemble:
    experiment: Experiment
    members: Sequence[FittedMember]
    ensemble: Ensemble  # their calibration and their rule, in the same order
    held_out: HeldOut
    held_out_logits: Sequence[np.ndarray]  # (clips, classes) for each member
    epochs: Sequence[Mapping[str, Any]] = ()  # the rows of epochs.csv
    references: Mapping[str, Reference] = field(default_factory=dict)
    presence: Presence | None = None
    detection: Detection | None = None

    def score(self, sounds: Sequence[Sound], logits: Mapping[FittedMember, np.ndarray] | None = None) -> ScoredClips:
        """Scores without an export: from torch in float32, or from cached embeddings. `logits` spares that work."""
        own = [logits[member] if logits else member.infer(sounds).logits for member in self.members]
        labelling = self.experiment.labelling
        return ScoredClips(
            self.experiment.classes,
            sounds,
            ensemble_scores(self.ensemble, own, labelling),
            member_scores(self.ensemble, own, labelling),
        )
