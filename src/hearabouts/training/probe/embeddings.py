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
from hearabouts.audio.windows import split_windows, trim
from hearabouts.data.cache import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.inference.engine import listen
from hearabouts.inference.signal import probe
from hearabouts.machine import cache_dir, cpu_count, forget_unused
from hearabouts.progress import Progress, quickest
from hearabouts.storage import digest, replacing
from hearabouts.training.augment import Augment
from hearabouts.training.generators import Generator
from hearabouts.training.hardware import one_thread
from hearabouts.training.responses import response_bank
from hearabouts.training.teacher import Teacher

_LARGEST = float(np.finfo(np.float16).max)

Job = tuple[Sound, int]  # a clip, and which view of it


class Embeddings:
    """View 0 is the clip as it is. Each file has a row for each window: its vote, then its embedding."""

    def __init__(self, generator: Generator) -> None:
        self.generator, spec = generator, generator.spec
        self._folder = cache_dir("embeddings")
        forget_unused(self._folder)
        own = response_bank(spec.device_responses).sum(1).tolist() if spec.device_responses else None
        self._augment = Augment(spec, torch.device("cpu"))
        self._clean = digest(generator.key, generator.method)
        settings = (spec.speed, spec.device_share, own, spec.gain_db, spec.noise_db)
        self._augmented = digest(self._clean, generator.member.name, settings)

    def read(self, sound: Sound, view: int) -> tuple[np.ndarray, np.ndarray]:
        """The windows' votes, as shares of the largest, and their (windows, size) embeddings."""
        rows = np.load(self._path(sound, view))
        return rows[:, 0].astype(float), rows[:, 1:]

    def pieces(self, sound: Sound, view: int) -> Iterator[tuple[bool, Samples]]:
        """The audio of a view, and whether each piece is its last. View 0 is the clip as it is."""
        rng = np.random.default_rng([int(sound.fingerprint, 16), view, *self.generator.member.name.encode()])
        for piece in sound.pieces():
            samples = trim(piece.samples)
            if view and len(samples) > 1:
                size = len(samples)
                source = np.resize(np.roll(samples, rng.integers(size)), (1, self._augment.source_size(size)))
                samples = self._augment(torch.from_numpy(source), torch.zeros(1, 1), size, rng)[0][0].numpy()
            yield piece.last, samples

    def missing(self, sounds: Sequence[Sound], view: int) -> list[Sound]:
        lacking = {}
        for sound in sounds:
            try:
                os.utime(self._path(sound, view))
            except FileNotFoundError:
                lacking[sound.fingerprint] = sound
        return list(lacking.values())

    def teachers_scores(self, teacher: Teacher, jobs: Sequence[Job]) -> np.ndarray:
        """A row for each window of these views, as `read` has. They are cached too."""
        window = self.generator.member.window

        def path(sound: Sound, view: int) -> Path:
            key = digest(teacher.key, window, view and self._augmented)
            return self._folder / f"{key}-{sound.fingerprint}-{view}.npy"

        def windows(sound: Sound, view: int) -> list[Samples]:
            found = [each for _, piece in self.pieces(sound, view) for each, _ in split_windows(trim(piece), *window)]
            return found or windows(sound, 0)

        missing = [job for job in jobs if not path(*job).exists()]
        progress = Progress(f"The teacher scores views for {self.generator.member.name}", len(missing))
        heard = teacher.hear(each for job in missing for each in windows(*job))
        with one_thread():
            for job in missing:
                scores = np.stack([row for row, _ in itertools.islice(heard, len(self.read(*job)[0]))])
                with replacing(path(*job)) as temporary, temporary.open("wb") as file:
                    np.save(file, scores)
                progress.advance()
        return np.concatenate([np.load(path(*job)) for job in jobs])

    def store(self, sound: Sound, view: int, rows: np.ndarray) -> None:
        if not np.isfinite(rows).all():
            raise HearaboutsError(
                f"'{self.generator.member.name}' gives an embedding that is not a number for {sound.clip}."
            )
        rows[:, 0] = np.maximum(rows[:, 0] / rows[:, 0].max(), 1e-3)
        with replacing(self._path(sound, view)) as temporary, temporary.open("wb") as file:
            np.save(file, rows.clip(-_LARGEST, _LARGEST).astype(np.float16))

    def _path(self, sound: Sound, view: int) -> Path:
        return self._folder / f"{self._augmented if view else self._clean}-{sound.fingerprint}-{view}.npy"


class Work:
    """The embeddings that one member still lacks: of all clips as they are, and of the training clips' views."""

    def __init__(self, embeddings: Embeddings, train: Sequence[Sound], others: Sequence[Sound]) -> None:
        self.embeddings, self._spec = embeddings, embeddings.generator.spec
        self.clean = [(sound, 0) for sound in embeddings.missing([*train, *others], 0)]
        self.views = [(s, view) for view in range(1, 1 + self._spec.views) for s in embeddings.missing(train, view)]
        if self.clean or self.views:
            self._listener = embeddings.generator.listener()
            batch = [(None, probe(self._listener.window[1])[0])] * 2 * cpu_count()
            self._window_s = quickest(lambda: list(listen([self._listener], batch)), 2) / len(batch)

    def seconds(self, jobs: Sequence[Job]) -> float:
        """About how long these will take."""
        return sum(self._window_s * math.ceil(sound.size / self._listener.window[1]) for sound, _ in jobs)

    def run(self, jobs: Sequence[Job], progress: Progress, deadline: float = math.inf) -> bool:
        """Embed into the cache. False if the deadline came first."""
        if not jobs:
            return True
        rows, done = [], 0
        with one_thread():
            in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, jobs)
            for (job, last), heard in listen([self._listener], self._pieces(in_time)):
                rows += [np.column_stack(heard[0][:2])] if heard else []
                if last:  # a view that came out silent is replaced by the clip itself
                    found = np.concatenate(rows) if rows else np.column_stack(self.embeddings.read(job[0], 0))
                    self.embeddings.store(*job, found)
                    progress.advance(self.seconds([job]))
                    rows, done = [], done + 1
        return done == len(jobs)

    def _pieces(self, jobs: Iterable[Job]) -> Iterator[tuple[tuple[Job, bool], Samples]]:
        for job in jobs:
            yield from (((job, last), samples) for last, samples in self.embeddings.pieces(*job))
