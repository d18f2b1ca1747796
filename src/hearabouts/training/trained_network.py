"""A member that the training loop has fitted, at one of its checkpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec
import numpy as np
import onnx
from torch import Tensor

from hearabouts.data.sounds import Sound
from hearabouts.model.card import Member
from hearabouts.networks.network import NormalisedNetwork, parameter_count
from hearabouts.training.budget import REFERENCE_CLIPS
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import FittedMember
from hearabouts.training.loop.checkpoints import Checkpoint, CheckpointStore
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.save.to_onnx import to_onnx
from hearabouts.training.torch_inference import ClipOutputs, infer_clips
from hearabouts.training.unsure import balanced_sample


class TrainedNetwork(FittedMember):
    def __init__(
        self, experiment: Experiment, plan: MemberPlan, store: CheckpointStore, checkpoint: Checkpoint
    ) -> None:
        self.plan, self.checkpoint = plan, checkpoint
        self._experiment, self._store = experiment, store

    @cached_property
    def network(self) -> NormalisedNetwork:
        """Loaded when it is first needed, since most checkpoints are never chosen."""
        network = self.plan.build().network
        network.load_state_dict(self._store.weights(self.checkpoint))
        return self.plan.for_inference(network)

    def describe(self) -> Member:
        return msgspec.structs.replace(self.plan.describe(), epoch=self.checkpoint.epoch)

    def infer(self, sounds: Sequence[Sound]) -> ClipOutputs:
        experiment = self._experiment
        in_float32 = replace(experiment.hardware, bfloat16=False)
        return infer_clips(self.network, sounds, self.window, in_float32, experiment.recipe.rule, experiment.labelling)

    def reference_clips(self, sounds: Sequence[Sound]) -> list[Sound]:
        """The network has to run on these, so they are few, and each is cut to one window."""
        sample = balanced_sample(sounds, self.plan.classes, REFERENCE_CLIPS)
        return [replace(sound, size=min(sound.size, self.plan.window.longest)) for sound in sample]

    def export(self) -> onnx.ModelProto:
        return to_onnx(self.network, self.window.longest)

    def exact_logits(self, windows: np.ndarray) -> np.ndarray:
        return self.network.run_on_cpu(windows).logits

    def logits_from(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        _, logits = outputs
        return logits

    def tensors(self) -> Mapping[str, Tensor]:
        return self.network.network.state_dict()

    def count_parameters(self, graph: onnx.ModelProto) -> int:
        return parameter_count(self.network)
