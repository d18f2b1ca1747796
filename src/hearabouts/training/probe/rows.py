"""The rows of a linear probe's regression: every window of the training clips and of their augmented views."""

from collections.abc import Iterator, Sequence

import numpy as np

from hearabouts.data.sounds import Sound
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import HeldOut
from hearabouts.training.probe.cache import EmbeddingCache, View
from hearabouts.training.probe.ridge import Rows

_CLIPS_AT_ONCE = 1024


class ProbeRows:
    """Read from the cache as often as they are iterated. Only the clips' own windows of `held_out` are scored."""

    def __init__(
        self, experiment: Experiment, cache: EmbeddingCache, labelled: Sequence[Sound], views: int, held_out: HeldOut
    ) -> None:
        self._experiment, self._cache, self._recipe = experiment, cache, cache.encoder.plan.recipe
        self._sounds, self._unlabelled = [*labelled, *experiment.unlabelled], set(experiment.unlabelled)
        self._view_numbers = range(1 + views)
        self._folds, self._scored = held_out.folds or {}, set(held_out.sounds)
        if experiment.teacher:
            all_views = [View(sound, number) for sound in self._sounds for number in self._view_numbers]
            cache.compute_teacher_scores(experiment.teacher, all_views)
        self._class_weights = None
        if experiment.recipe.balance and experiment.labelling.classes_compete:
            self._class_weights = 1 / np.maximum(self._windows_by_class(), 1)

    def __iter__(self) -> Iterator[Rows]:
        for sound, truth in self._sounds_with_truth():
            for number in self._view_numbers:
                view = View(sound, number)
                weights, embeddings = self._cache.read(view)
                targets, classes = self._targets(view, truth, len(weights))
                if number:
                    weights = weights * self._recipe.view_weight
                if self._class_weights is not None:
                    weights = weights * self._class_weights[classes.argmax(1)]
                folds = np.full(len(weights), self._folds.get(sound, -1))
                yield Rows(
                    embeddings, targets, weights, folds, np.full(len(weights), not number and sound in self._scored)
                )

    def scored_sounds(self) -> list[Sound]:
        """The held-out clips, in the order of their rows."""
        return [sound for sound in self._sounds if sound in self._scored]

    def _targets(self, view: View, truth: np.ndarray, windows: int) -> tuple[np.ndarray, np.ndarray]:
        """For each window: what it should give, and the classes that it counts for when classes are balanced."""
        teacher, labelling = self._experiment.teacher, self._experiment.labelling
        classes = np.broadcast_to(truth, (windows, len(truth)))
        if teacher is None:
            return classes, classes
        scores = self._cache.teacher_scores(teacher, view)
        soft = labelling.soften(scores, self._recipe.teacher_temperature)
        if view.sound in self._unlabelled:
            return soft, labelling.decide(scores)
        return (1 - self._recipe.teacher_share) * classes + self._recipe.teacher_share * soft, classes

    def _windows_by_class(self) -> np.ndarray:
        counts = np.zeros(len(self._experiment.classes))
        for sound, truth in self._sounds_with_truth():
            _, classes = self._targets(View(sound), truth, len(self._cache.read(View(sound)).weights))
            counts += classes.sum(0)
        return counts

    def _sounds_with_truth(self) -> Iterator[tuple[Sound, np.ndarray]]:
        for start in range(0, len(self._sounds), _CLIPS_AT_ONCE):
            sounds = self._sounds[start : start + _CLIPS_AT_ONCE]
            yield from zip(sounds, self._experiment.truth(sounds), strict=True)
