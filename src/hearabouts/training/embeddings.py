"""A frozen generator's embeddings of clips and of their augmented views, cached by the audio's fingerprint."""

import itertools
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from hearabouts.audio import Samples
from hearabouts.audio.windows import trim
from hearabouts.data.cache import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.machine import cache_dir, forget_unused
from hearabouts.model.engine import listen
from hearabouts.progress import Progress
from hearabouts.storage import digest, replacing
from hearabouts.training.augment import Augment
from hearabouts.training.generators import Generator
from hearabouts.training.responses import response_bank

_LARGEST = float(np.finfo(np.float16).max)


class Embeddings:
    """View 0 is the clip as it is. Each file has a row for each window: its vote, then its embedding."""

    def __init__(self, generator: Generator) -> None:
        self.generator, spec = generator, generator.spec
        self._folder = cache_dir("embeddings")
        own = response_bank(spec.device_responses).sum(1).tolist() if spec.device_responses else None
        self._clean = digest(generator.key, generator.method)
        settings = (spec.speed, spec.device_share, own, spec.gain_db, spec.noise_db)
        self._augmented = digest(self._clean, generator.member.name, settings)

    def read(self, sound: Sound, view: int) -> tuple[np.ndarray, np.ndarray]:
        """The windows' votes, as shares of the largest, and their (windows, size) embeddings."""
        rows = np.load(self._path(sound, view))
        return rows[:, 0].astype(float), rows[:, 1:]

    def missing(self, sounds: Sequence[Sound], view: int) -> list[Sound]:
        lacking = {}
        for sound in sounds:
            try:
                os.utime(self._path(sound, view))
            except FileNotFoundError:
                lacking[sound.fingerprint] = sound
        return list(lacking.values())

    def compute(self, jobs: Sequence[tuple[Sound, int]], progress: Progress, deadline: float = math.inf) -> None:
        """Embed these (sound, view) pairs into the cache, as many as the deadline allows."""
        if not jobs:
            return
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the engine has the processors; augmentation is the small part
        try:
            rows, in_time = [], itertools.takewhile(lambda _: time.monotonic() < deadline, jobs)
            for (sound, view, last), heard in listen([self.generator.listener()], self._pieces(in_time)):
                rows += [np.column_stack(heard[0][:2])] if heard else []
                if last:
                    self._store(sound, view, np.concatenate(rows) if rows else np.column_stack(self.read(sound, 0)))
                    progress.advance()
                    rows = []
        finally:
            torch.set_num_threads(threads)
        forget_unused(self._folder)

    def _store(self, sound: Sound, view: int, rows: np.ndarray) -> None:
        if not np.isfinite(rows).all():
            raise HearaboutsError(
                f"'{self.generator.member.name}' gives an embedding that is not a number for {sound.clip}."
            )
        rows[:, 0] = np.maximum(rows[:, 0] / rows[:, 0].max(), 1e-3)
        with replacing(self._path(sound, view)) as temporary, temporary.open("wb") as file:
            np.save(file, rows.clip(-_LARGEST, _LARGEST).astype(np.float16))

    def _pieces(self, jobs: Iterable[tuple[Sound, int]]) -> Iterator[tuple[tuple[Sound, int, bool], Samples]]:
        augment = Augment(self.generator.spec, torch.device("cpu"))
        for sound, view in jobs:
            rng = np.random.default_rng([int(sound.fingerprint, 16), view, *self.generator.member.name.encode()])
            for piece in sound.pieces():
                samples = trim(piece.samples)
                if view and len(samples) > 1:
                    size = len(samples)
                    source = np.resize(np.roll(samples, rng.integers(size)), (1, augment.source_size(size)))
                    samples = augment(torch.from_numpy(source), torch.zeros(1, 1), size, rng)[0][0].numpy()
                yield (sound, view, piece.last), samples

    def _path(self, sound: Sound, view: int) -> Path:
        return self._folder / f"{self._augmented if view else self._clean}-{sound.fingerprint}-{view}.npy"
