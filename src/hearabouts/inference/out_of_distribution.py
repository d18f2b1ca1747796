"""Detecting sounds that are unlike the training clips. Class scores cannot: they sum to 1 whatever the input is.

Three signals are weighted and summed: the largest logit, and two nearest-neighbour similarities in embedding space.
The sum, less a threshold, is a prediction's `familiarity`. A classifier's presence head can overrule it both ways:
noise may lie near the clips of a class, and an event over background far from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hearabouts.inference.scores import ensemble_logits
from hearabouts.labelling import Labelling
from hearabouts.model.card import Ensemble, Gate

_NEIGHBOURS = 3


@dataclass(frozen=True)
class Reference:
    """A member's embeddings of training clips, standardised and reduced to their principal components."""

    centre: np.ndarray  # (size,)
    scale: np.ndarray  # (size,)
    directions: np.ndarray  # (components, size)
    points: np.ndarray  # (clips, components)
    lengths: np.ndarray  # (clips,), before the reduction

    def similarities(self, embeddings: np.ndarray) -> np.ndarray:
        """(clips, 2): the mean cosine to the nearest points, and minus the distance to the nearest."""
        standard = (embeddings - self.centre) / self.scale
        lengths = np.sqrt(np.einsum("nd,nd->n", standard, standard))[:, None] + 1e-9
        # einsum, not @: BLAS would start threads of its own, which compete with the engine's.
        products = np.einsum("nk,pk->np", np.einsum("nd,kd->nk", standard, self.directions), self.points)
        cosines = np.sort(products / (lengths * self.lengths + 1e-9), axis=1)[:, -_NEIGHBOURS:].mean(1)
        distances = np.sqrt(np.maximum(lengths**2 + self.lengths**2 - 2 * products, 0).min(1))
        return np.stack([cosines, -distances], axis=1)


def signals(
    ensemble: Ensemble, logits: Sequence[np.ndarray], similarities: Sequence[np.ndarray], labelling: Labelling
) -> np.ndarray:
    """(clips, 3): the largest logit, and the members' mean of each kind of similarity."""
    return np.column_stack([ensemble_logits(ensemble, logits, labelling).max(-1), np.mean(similarities, axis=0)])


def familiarity(ensemble: Ensemble, values: np.ndarray) -> np.ndarray:
    """From `signals` to a number that is under zero for sounds unlike the training clips."""
    return (values * ensemble.familiarity_weights).sum(1) - ensemble.familiarity_threshold


def gated(familiarities: np.ndarray, gate: Gate, presence_logits: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """`predicted` is the column of each row's best class."""
    own = presence_logits[np.arange(len(predicted)), predicted]
    return np.maximum(own - gate.certain, np.minimum(familiarities, own - np.array(gate.floors)[predicted]))
