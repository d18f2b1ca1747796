"""The loss of a batch: against its labels and, for a student, against its teacher's scores and features."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hearabouts.labelling import Labelling
from hearabouts.training.recipes.schema import MemberRecipe

TEACHER_FEATURES = 128  # how many principal components of a teacher's embedding its student learns to give


class Targets(NamedTuple):
    """What crops should give. Each tensor has a row for each crop, and mixup blends all of them alike."""

    labels: Tensor  # (crops, classes)
    teacher_scores: Tensor | None = None  # (crops, classes), softened by the temperature
    teacher_features: Tensor | None = None  # (crops, TEACHER_FEATURES)
    unlabelled: Tensor | None = None  # (crops, 1): the fraction of a crop whose labels the teacher has yet to give

    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in self if tensor is not None]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Targets":
        optional = (None if tensor is None else change(tensor) for tensor in self[1:])
        return Targets(change(self.labels), *optional)

    def rows(self, index: Tensor | slice) -> "Targets":
        return self.map(lambda tensor: tensor[index].float())


class Objective(nn.Module):
    """A network with its loss, summed over the batch.

    For feature distillation, give the `embedding_size` of the student. A linear layer, which is not saved with the
    network, then maps its embedding to the teacher's features.
    """

    def __init__(self, network: nn.Module, recipe: MemberRecipe, labelling: Labelling, embedding_size: int = 0) -> None:
        super().__init__()
        self.network, self._recipe, self._labelling = network, recipe, labelling
        self.projection = nn.Linear(embedding_size, TEACHER_FEATURES) if embedding_size else None

    def forward(self, waveform: Tensor, targets: Targets) -> Tensor:
        recipe = self._recipe
        embedding, logits = self.network(waveform)
        logits = logits.float()
        loss = self._labelling.training_loss(logits, targets.labels, recipe.label_smoothing)
        if targets.teacher_scores is not None:
            temperature = recipe.teacher_temperature
            # The square keeps the gradients' size independent of the temperature (Hinton et al., 2015).
            soft_loss = self._labelling.training_loss(logits / temperature, targets.teacher_scores) * temperature**2
            loss = torch.lerp(loss, soft_loss, recipe.teacher_share)
        if self.projection is not None:
            feature_error = self.projection(embedding).float() - targets.teacher_features
            loss = loss + recipe.teacher_hints * feature_error.square().mean(1).sum()
        return loss
