"""From the logits of windows to the scores of a clip, a member and an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hearabouts.model.card import Member, Rule, Team

TINY = 1e-15


def to_scores(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """Sigmoid, or softmax over the last axis."""
    logits = np.asarray(logits, np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def to_logits(scores: np.ndarray, multi_label: bool) -> np.ndarray:
    logs = np.log(np.maximum(scores, TINY))
    return logs - np.log(np.maximum(1 - scores, TINY)) if multi_label else logs


@dataclass
class Pool:
    """A member's running mean over the windows of one clip, each weighted by its vote."""

    rule: Rule
    multi_label: bool
    votes: float = 0.0
    _embedding: Any = 0.0
    _output: Any = 0.0

    def add(self, votes: np.ndarray, embeddings: np.ndarray, logits: np.ndarray) -> None:
        outputs = to_scores(logits, self.multi_label) if self.rule == "mean" else logits
        self.votes += float(votes.sum())
        self._embedding += np.einsum("w,wd->d", votes, embeddings)
        self._output += np.einsum("w,wc->c", votes, outputs)

    @property
    def embedding(self) -> np.ndarray:
        return (self._embedding / self.votes).astype(np.float32)

    @property
    def logits(self) -> np.ndarray:
        mean = self._output / self.votes
        return to_logits(mean, self.multi_label) if self.rule == "mean" else mean


def calibrated(logits: np.ndarray, by: Member | Team) -> np.ndarray:
    return logits / by.temperature + by.offset


def team_logits(team: Team, logits: Sequence[np.ndarray], multi_label: bool) -> np.ndarray:
    """Combine each member's pooled (..., classes) logits by the team's rule, before its temperature."""
    own = np.stack([calibrated(values, member) for member, values in zip(team.members, logits, strict=True)])
    weights = [member.weight for member in team.members]
    if team.rule == "log":
        return np.average(own, axis=0, weights=weights)
    return to_logits(np.average(to_scores(own, multi_label), axis=0, weights=weights), multi_label)


def team_scores(team: Team, logits: Sequence[np.ndarray], multi_label: bool) -> np.ndarray:
    return to_scores(calibrated(team_logits(team, logits, multi_label), team), multi_label)


def member_scores(team: Team, logits: Sequence[np.ndarray], multi_label: bool) -> dict[str, np.ndarray]:
    pairs = zip(team.members, logits, strict=True)
    return {member.name: to_scores(calibrated(values, member), multi_label) for member, values in pairs}
