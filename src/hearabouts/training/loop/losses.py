"""The loss of a batch: against its labels and, for a student, against its teacher's scores and hints."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.training.recipe import MemberRecipe

HINTS = 128  # the directions of a teacher's embedding that its student learns to give


def softened(scores: Tensor, spec: MemberRecipe, multi_label: bool) -> Tensor:
    heat = spec.teacher_temperature
    return (scores.logit(1e-7) / heat).sigmoid() if multi_label else (scores.log() / heat).softmax(1)


def taught(truth: Tensor, scores: Tensor, hints: Tensor, *, spec: MemberRecipe, multi_label: bool) -> Tensor:
    """A student's targets side by side: labels, the teacher's softened scores, and its hints. Mixup can blend them.

    The last column of `truth` is the share of the sound that has no labels. The teacher's scores stand in for those.
    """
    return torch.cat([truth[:, :-1] + truth[:, -1:] * scores, softened(scores, spec, multi_label), hints], 1)


class Objective(nn.Module):
    """A network with its loss, summed over the batch.

    A student, which has an `embedding_size`, gets a linear layer from its embedding to the hints. It is not kept.
    """

    def __init__(self, net: nn.Module, spec: MemberRecipe, multi_label: bool, embedding_size: int = 0) -> None:
        super().__init__()
        self.net, self.spec, self.multi_label = net, spec, multi_label
        self.hint = nn.Linear(embedding_size, HINTS) if embedding_size else None

    def forward(self, waveform: Tensor, targets: Tensor) -> Tensor:
        embedding, logits = self.net(waveform)
        spec, classes = self.spec, logits.shape[1]
        loss = self._entropy(logits, targets[:, :classes], spec.label_smoothing)
        if self.hint is None:
            return loss
        heat = spec.teacher_temperature
        soft = self._entropy(logits.float() / heat, targets[:, classes : 2 * classes]) * heat**2
        hints = (self.hint(embedding).float() - targets[:, 2 * classes :]).square().mean(1).sum()
        return torch.lerp(loss, soft, spec.teacher_share) + spec.teacher_hints * hints

    def _entropy(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        if self.multi_label:
            return functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="sum")
        return functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)
