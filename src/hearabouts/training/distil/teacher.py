"""A finished model as a teacher: what it makes of sound, in the terms of its student."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.pieces import pieces
from hearabouts.errors import HearaboutsError, some
from hearabouts.inference.model import Model
from hearabouts.inference.recording import Recording
from hearabouts.inference.signal import probe
from hearabouts.machine import cpu_count
from hearabouts.progress import quickest
from hearabouts.storage import digest
from hearabouts.text import label_key


class Teacher:
    def __init__(self, model: Model, labels: Sequence[str], multi_label: bool) -> None:
        self.model, self.multi_label = model, multi_label
        if model.multi_label != multi_label:
            gives, has = ("several labels", "one") if model.multi_label else ("one label", "several")
            raise HearaboutsError(f"The teacher {model.path} gives {gives} for a clip, but the data has {has}.")
        theirs = {label_key(label): label for label in model.labels}
        if lacking := [label for label in labels if label_key(label) not in theirs]:
            raise HearaboutsError(
                f"The teacher {model.path} does not know {some(map(repr, lacking))}. Train it on these labels first."
            )
        self._labels = [theirs[label_key(label)] for label in labels]
        self.key = digest(model.identity, self._labels)
        self.sizes = [member.embedding_size for member in model.card.members]
        self.window = max(member.window[0] for member in model.card.members)  # it cannot hear less

    @cached_property
    def pace(self) -> float:
        """Its seconds for each second of sound."""
        sounds = probe(self.window, 2 * cpu_count())
        return quickest(lambda: list(self.hear(sounds)), 2) / (sounds.size / SAMPLE_RATE)

    def labels_from(self, scores: np.ndarray) -> np.ndarray:
        """The classes that unlabelled sound counts for when classes are balanced."""
        return scores > 0.5 if self.multi_label else scores == scores.max(1, keepdims=True)

    def hear(self, sounds: Iterable[Samples]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each sound's scores for the student's labels, and its embedding. Silence says nothing for any label."""
        recordings = (Recording(None, pieces([sound[:, None]])) for sound in sounds)
        for answer in self.model.answer(recordings, embed=True):
            scores = np.array([answer.scores.get(label, 0.0) for label in self._labels]) + 1e-30
            embedding = np.zeros(sum(self.sizes), np.float32) if answer.embedding is None else answer.embedding
            yield (scores if self.multi_label else scores / scores.sum()).astype(np.float32), embedding
