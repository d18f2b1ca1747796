"""A frozen encoder's embeddings of clips and of their augmented views, cached by the audio's fingerprint."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from hearabouts.audio import Samples
from hearabouts.audio.check_signal import check_signal
from hearabouts.audio.windows import split_windows, trim_silence
from hearabouts.caches import Cache
from hearabouts.data.sounds import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.inference.engine import MemberSession, infer
from hearabouts.machine import cpu_count
from hearabouts.progress import Progress, fastest_time
from hearabouts.storage import digest
from hearabouts.training.distil.teacher import Teacher
from hearabouts.training.hardware import one_thread
from hearabouts.training.loop.augmentation import WaveformAugmentation
from hearabouts.training.loop.device_responses import response_bank
from hearabouts.training.probe.encoders import Encoder

_LARGEST = float(np.finfo(np.float16).max)
_COUNT_BYTES = 4


class View(NamedTuple):
    sound: Sound
    number: int = 0  # 0 is the clip as it is; the others are augmented


class WindowEmbeddings(NamedTuple):
    weights: np.ndarray  # (windows,), as fractions of the largest
    embeddings: np.ndarray  # (windows, size)


class EmbeddingCache:
    """A file holds the number of a view's windows, then a row for each: its weight, and its embedding."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._files = Cache("embeddings")
        self._files.forget_unused()
        recipe, rate = encoder.plan.recipe, encoder.plan.sample_rate
        self._recipe = msgspec.structs.replace(recipe, normalise=encoder.normalises)
        responses = response_bank(recipe.device_responses, rate).sum(1).tolist() if recipe.device_responses else None
        settings = (recipe.speed, recipe.device_share, responses, recipe.gain_db, recipe.noise_db)
        self._clean_key = digest(encoder.key, encoder.runtime)
        self._augmented_key = digest(self._clean_key, encoder.member.name, settings)

    def read(self, view: View) -> WindowEmbeddings:
        rows = self._load(self._key(view), np.float16)
        if rows is None:  # it was damaged or deleted during the run
            self.compute([view])
            return self.read(view)
        return WindowEmbeddings(rows[:, 0].astype(float), rows[:, 1:])

    def missing(self, views: Iterable[View]) -> list[View]:
        distinct = {self._key(view): view for view in views}
        return [view for key, view in distinct.items() if self._files.read(key) is None]

    def seconds_for(self, views: Sequence[View]) -> float:
        """About how long `compute` will take."""
        windows = sum(math.ceil(view.sound.size / self._longest_window) for view in views)
        return windows * self._window_s if windows else 0.0

    def compute(self, views: Sequence[View], progress: Progress | None = None, deadline: float = math.inf) -> bool:
        """Embed views into the cache. False if the deadline came first."""
        if not views:
            return True
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, views)
        chunks = (((view, is_last), samples) for view in in_time for is_last, samples in self._chunks(view))
        rows, done = [], 0
        with one_thread():
            for (view, is_last), outputs in infer([self._session], chunks):
                if outputs:
                    weights, embeddings, *_ = outputs[0]
                    rows.append(np.column_stack([weights, embeddings]))
                if is_last:
                    # A view that came out silent is replaced by the clip itself.
                    self._store(view, np.concatenate(rows) if rows else np.column_stack(self.read(View(view.sound))))
                    rows, done = [], done + 1
                    if progress:
                        progress.advance(self.seconds_for([view]))
        return done == len(views)

    def compute_teacher_scores(self, teacher: Teacher, views: Sequence[View]) -> None:
        """Let the teacher score each window of the views that it has not scored yet."""
        missing = [view for view in views if self._files.read(self._teacher_key(teacher, view)) is None]
        outputs = teacher.infer(window for view in missing for window in self._windows(view))
        title = f"The teacher scores views for {self.encoder.member.name}"
        with one_thread(), Progress(title, len(missing)) as progress:
            for view in missing:
                own = itertools.islice(outputs, len(self.read(view).weights))
                self._save(self._teacher_key(teacher, view), np.stack([scores for scores, _ in own]).astype(np.float32))
                progress.advance()

    def teacher_scores(self, teacher: Teacher, view: View) -> np.ndarray:
        """(windows, classes), in the order of `read`."""
        scores = self._load(self._teacher_key(teacher, view), np.float32)
        if scores is None:
            self.compute_teacher_scores(teacher, [view])
            return self.teacher_scores(teacher, view)
        return scores

    @cached_property
    def _session(self) -> MemberSession:
        return self.encoder.open()

    @cached_property
    def _longest_window(self) -> int:
        return self.encoder.window.longest

    @cached_property
    def _window_s(self) -> float:
        windows = list(enumerate(check_signal(self._longest_window, 2 * cpu_count())))
        return fastest_time(lambda: list(infer([self._session], windows)), runs=2) / len(windows)

    @cached_property
    def _augmentation(self) -> WaveformAugmentation:
        return WaveformAugmentation(self._recipe, self.encoder.plan.sample_rate, torch.device("cpu"))

    def _chunks(self, view: View) -> Iterator[tuple[bool, Samples]]:
        """The audio of a view, and whether each chunk is its last."""
        rng = np.random.default_rng([int(view.sound.fingerprint, 16), view.number, *self.encoder.member.name.encode()])
        for chunk in view.sound.chunks():
            samples = trim_silence(chunk.samples)
            if view.number and len(samples) > 1:
                size = len(samples)
                shifted = np.resize(np.roll(samples, rng.integers(size)), self._augmentation.source_size(size))
                samples = self._augmentation.augment_one(shifted, size, rng)
            yield chunk.ends_segment, samples

    def _windows(self, view: View) -> list[Samples]:
        chunks = (trim_silence(samples) for _, samples in self._chunks(view))
        windows = [window.samples for chunk in chunks for window in split_windows(chunk, self.encoder.window)]
        return windows or self._windows(View(view.sound))

    def _store(self, view: View, rows: np.ndarray) -> None:
        if not np.isfinite(rows).all():
            name = self.encoder.member.name
            raise HearaboutsError(f"'{name}' gives an embedding that is not a number for {view.sound.clip}.")
        rows[:, 0] = np.maximum(rows[:, 0] / rows[:, 0].max(), 1e-3)
        self._save(self._key(view), rows.clip(-_LARGEST, _LARGEST).astype(np.float16))

    def _save(self, key: str, rows: np.ndarray) -> None:
        self._files.write(key, len(rows).to_bytes(_COUNT_BYTES, "little") + rows.tobytes())

    def _load(self, key: str, dtype: type) -> np.ndarray | None:
        content = self._files.read(key)
        if content is None:
            return None
        return np.frombuffer(content[_COUNT_BYTES:], dtype).reshape(
            int.from_bytes(content[:_COUNT_BYTES], "little"), -1
        )

    def _key(self, view: View) -> str:
        # A fingerprint leaves out silence and the recording's rate, so the length takes part too.
        sound, number = view
        return f"{self._augmented_key if number else self._clean_key}-{sound.fingerprint}-{sound.size}-{number}"

    def _teacher_key(self, teacher: Teacher, view: View) -> str:
        return f"{teacher.key}-{self._key(view)}"
