"""How like the training clips a sound is. Scores cannot tell: they sum to 1 whatever is heard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hearabouts.inference.scores import team_logits
from hearabouts.model.card import Team

_NEIGHBOURS = 3


@dataclass
class Reference:
    """A member's embeddings of training clips, standardised and reduced to their main directions."""

    centre: np.ndarray  # (size,)
    scale: np.ndarray  # (size,)
    directions: np.ndarray  # (reduced, size)
    points: np.ndarray  # (clips, reduced)
    lengths: np.ndarray  # (clips,), before the reduction

    def nearness(self, embeddings: np.ndarray) -> np.ndarray:
        """(clips, 2): the cosine to the nearest points, and minus the distance to the nearest."""
        standard = (embeddings - self.centre) / self.scale
        lengths = np.sqrt(np.einsum("nd,nd->n", standard, standard))[:, None] + 1e-9
        # einsum, not @: BLAS would start threads of its own, which fight the engine's.
        products = np.einsum("nk,pk->np", np.einsum("nd,kd->nk", standard, self.directions), self.points)
        cosines = np.sort(products / (lengths * self.lengths + 1e-9), axis=1)[:, -_NEIGHBOURS:].mean(1)
        distances = np.sqrt(np.maximum(lengths**2 + self.lengths**2 - 2 * products, 0).min(1))
        return np.stack([cosines, -distances], axis=1)


def signals(team: Team, logits: Sequence[np.ndarray], nearness: Sequence[np.ndarray], multi_label: bool) -> np.ndarray:
    """(clips, 3): the height of the best logit, and the members' mean of each kind of nearness."""
    return np.column_stack([team_logits(team, logits, multi_label).max(-1), np.mean(nearness, axis=0)])


def familiarity(team: Team, values: np.ndarray) -> np.ndarray:
    """From `signals` to a number that is under zero for sounds unlike the training clips."""
    return (values * team.familiarity_weights).sum(1) - team.familiarity_threshold
