"""Choosing each class's threshold from the logits of windows that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hearabouts.data.sounds import Sound
from hearabouts.inference.scores import calibrated, ensemble_logits
from hearabouts.model.card import Detection
from hearabouts.training.detection.recipe import window_s_of
from hearabouts.training.detection.windows import Material, example_counts
from hearabouts.training.fitted import FittedEnsemble

_HOPS_A_WINDOW = 4
_BOUNDS = (0.01, 0.999)
_BACKGROUND_QUANTILE = 0.99
# A distinct class's threshold is raised until it misses this fraction of its windows. That keeps similar sounds out,
# and costs few events: each has several windows, and many mixes hold only the edge of their example.
_MISSED_WINDOWS = 0.25
_EXAMPLES_TO_RAISE = 5
_POOLING = 0.6
_POSITION = 0.65  # of a threshold between the two levels, for a class with many examples
_UNHEARD_BACKGROUND = 0.13  # is added to that without real background, which scores higher than generated sound


class Levels(NamedTuple):
    """For each class, the logit that windows without it rarely exceed, and how far above that its own lie."""

    absent: np.ndarray
    margin: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, truth: np.ndarray) -> "Levels":
        absent, margin = np.zeros((2, truth.shape[1]))
        for column, (own, is_there) in enumerate(zip(logits.T, truth.T, strict=True)):
            # A class that lacks held-out windows of one kind takes those of all classes.
            with_it = own[is_there] if is_there.any() else logits[truth]
            without_it = own[~is_there] if not is_there.all() else logits[~truth]
            absent[column] = np.quantile(without_it, _BACKGROUND_QUANTILE)
            least = max(0.25 * (with_it.mean() - without_it.mean()), 1e-3)  # for a class that sounds like background
            margin[column] = max(with_it.mean() - absent[column], least)
        return cls(absent, margin)

    def pooled(self) -> "Levels":
        """Pulled towards the mean of all classes, since a few examples say little about the level of new events."""
        return Levels(*(own + _POOLING * (own.mean() - own) for own in self))

    def at(self, positions: np.ndarray | float) -> np.ndarray:
        return self.absent + positions * self.margin


def with_thresholds(fitted: FittedEnsemble, material: Material) -> FittedEnsemble:
    """Without held-out windows of both kinds, every threshold is one half."""
    experiment, ensemble = fitted.experiment, fitted.ensemble
    labels, truth = experiment.classes.labels, experiment.truth(fitted.held_out.sounds)
    thresholds = np.full(len(labels), 0.5)
    if truth.any() and not truth.all():
        logits = calibrated(ensemble_logits(ensemble, fitted.held_out_logits, experiment.labelling), ensemble)
        positions = threshold_positions(labels, material.examples, bool(material.background))
        chosen = Levels.of(logits, truth).pooled().at(positions)
        counts = example_counts(material.examples)
        for column, label in enumerate(labels):
            if counts[label] >= _EXAMPLES_TO_RAISE and truth[:, column].any():
                chosen[column] = max(chosen[column], np.quantile(logits[truth[:, column], column], _MISSED_WINDOWS))
        thresholds = experiment.labelling.to_scores(chosen).clip(*_BOUNDS)
    window_s = window_s_of(experiment.recipe)
    return replace(fitted, detection=Detection(window_s, window_s / _HOPS_A_WINDOW, thresholds.round(3).tolist()))


def threshold_positions(labels: Sequence[str], examples: Sequence[Sound], has_real_background: bool) -> np.ndarray:
    """Where each threshold lies between its `Levels`, from 0 to 1.

    The best F1 on the held-out windows would be a poorer guide: it varies widely with a few examples, and takes events
    to be as common as they are among the mixes. The fewer the examples, the more new events score under their mixes.
    """
    counts = example_counts(examples)
    sizes = np.array([counts[label] for label in labels])
    return _POSITION * sizes / (sizes + 2) + (0 if has_real_background else _UNHEARD_BACKGROUND)
