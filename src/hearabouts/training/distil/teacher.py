"""A finished model as a teacher: its scores and embeddings of audio, for the classes of its student."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.check_signal import check_signal
from hearabouts.data.clips import Classes
from hearabouts.errors import HearaboutsError, some
from hearabouts.inference.model import Model
from hearabouts.inference.recording import Recording
from hearabouts.machine import cpu_count
from hearabouts.progress import fastest_time
from hearabouts.storage import digest
from hearabouts.text import label_key

_NOT_QUITE_ZERO = 1e-30  # added to scores, so that those of silence can be renormalised


class Teacher:
    """It takes audio at the student's `sample_rate`, and resamples that to its own."""

    def __init__(self, model: Model, classes: Classes, sample_rate: int) -> None:
        self.model, self._labelling, self._sample_rate = model, classes.labelling, sample_rate
        self._labels = _teachers_labels(model, classes)
        self.thresholds = np.array([model.card.thresholds[label] for label in self._labels])
        self.key = digest(model.identity, self._labels, sample_rate)  # for caches of what it infers
        self.embedding_sizes = [member.embedding_size for member in model.card.members]
        self.shortest_input = round(max(member.min_window_s for member in model.card.members) * sample_rate)

    @cached_property
    def seconds_per_second(self) -> float:
        """How long it takes here for each second of audio."""
        sounds = check_signal(self.shortest_input, 2 * cpu_count())
        return fastest_time(lambda: list(self.infer(sounds)), 2) / (sounds.size / self._sample_rate)

    def infer(self, sounds: Iterable[Samples]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each sound's scores for the student's classes, and its embedding. Silence favours no class."""
        recordings = (
            Recording.from_blocks([(sound[:, None], self._sample_rate)], None, self.model.sample_rate, None)
            for sound in sounds
        )
        no_embedding = np.zeros(sum(self.embedding_sizes), np.float32)
        for prediction in self.model.answer(recordings, embed=True):
            scores = np.array([prediction.scores.get(label, 0.0) for label in self._labels])
            scores = self._labelling.renormalise(scores + _NOT_QUITE_ZERO)
            yield scores.astype(np.float32), no_embedding if prediction.embedding is None else prediction.embedding


def _teachers_labels(model: Model, classes: Classes) -> list[str]:
    """The student's labels as the teacher spells them."""
    labelling = model.card.labelling
    if labelling is not classes.labelling:
        raise HearaboutsError(
            f"The teacher {model.path} gives {labelling.description} for a clip, "
            f"but the data has {classes.labelling.description}. Train both with background, or both without."
        )
    known = {label_key(label): label for label in model.labels}
    if unknown := [label for label in classes.labels if label_key(label) not in known]:
        raise HearaboutsError(
            f"The teacher {model.path} does not know {some(map(repr, unknown))}. Train it on these labels first."
        )
    return [known[label_key(label)] for label in classes.labels]
