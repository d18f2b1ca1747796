"""What a trained member learns from a teacher: its scores and hints for a fixed set of augmented views of each clip.

A view is kept as its place, speed and device response, not as audio. The student's crops are cut from the same views.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.data.cache import Sound
from hearabouts.progress import Progress, log
from hearabouts.training.augment import Augment, Look
from hearabouts.training.checkpoints import save_tensors
from hearabouts.training.crops import Crops, draws, excerpt, random_start
from hearabouts.training.hardware import one_thread
from hearabouts.training.objective import HINTS, taught
from hearabouts.training.recipe import MemberRecipe
from hearabouts.training.ridge import spread
from hearabouts.training.task import Task, samples
from hearabouts.training.teacher import Teacher

_BASIS_VIEWS = 2048


def view_size(spec: MemberRecipe, teacher: Teacher) -> int:
    """Whole windows of the teacher, with room to move a crop about."""
    return teacher.window * math.ceil(1.5 * samples(spec.crop_s) / teacher.window)


def teaching_s(task: Task, spec: MemberRecipe, sounds: Sequence[Sound]) -> float:
    """About how long the teacher will take for one member."""
    if task.teacher is None:
        return 0.0
    heard = _rounds(spec) * view_size(spec, task.teacher)
    heard += 0 if spec.teacher_views else spec.epochs * max(samples(spec.crop_s), task.teacher.window)
    return int(draws(sounds).sum()) * heard / SAMPLE_RATE * task.teacher.pace


def _rounds(spec: MemberRecipe) -> int:
    return min(max(1, spec.teacher_views), spec.epochs)


class Lessons:
    """Rounds of one view for each crop of an epoch. They are saved in `folder`, so that a resumed run finds them."""

    def __init__(self, task: Task, name: str, labelled: Sequence[Sound], folder: Path) -> None:
        assert task.teacher
        self.task, self.teacher, self.name, self.spec = task, task.teacher, name, task.recipe.members[name]
        self.sounds, self._folder = [*labelled, *task.unlabelled], folder
        self._size = view_size(self.spec, self.teacher)
        self._owners = np.repeat(np.arange(len(self.sounds)), draws(self.sounds))
        # A last column marks the clips whose labels the teacher must give.
        self._truth = np.column_stack([task.truth(self.sounds), np.arange(len(self.sounds)) >= len(labelled)])
        self._basis: dict[str, Tensor] = load_file(self._path("basis")) if self._path("basis").exists() else {}

    def prepare(self, deadline: float | None) -> None:
        """Let the teacher score the rounds that are missing: the first always, others if they end by the `deadline`."""
        rounds, taken = _rounds(self.spec), 0.0
        missing = [number for number in range(rounds) if not self._path(number).exists()]
        round_s = len(self._owners) * self._size / SAMPLE_RATE * self.teacher.pace
        likely = rounds if deadline is None else max(1, int((deadline - time.monotonic()) / round_s))
        progress = Progress(f"The teacher scores views for {self.name}", min(likely, len(missing)) * len(self._owners))
        self._folder.mkdir(parents=True, exist_ok=True)
        with one_thread():
            for number in missing:
                started = time.monotonic()
                if number and deadline is not None and started + taken > deadline:
                    log.info("The teacher had time for %d of %d views of each clip.", number, rounds)
                    break
                save_tensors(self._round(number, progress), self._path(number))
                taken = time.monotonic() - started

    def crops(self, size: int) -> Crops:
        """Batches for the student, whose crops take `size` samples of the source."""
        self._basis = load_file(self._path("basis"))
        paths = itertools.takewhile(Path.exists, map(self._path, itertools.count()))
        rounds = [load_file(path) for path in paths]
        views = {key: torch.stack([each[key] for each in rounds], 1).flatten(0, 1).numpy() for key in rounds[0]}
        owners = np.repeat(self._owners, len(rounds))
        means = np.add.reduceat(views["scores"], np.searchsorted(owners, np.arange(len(self.sounds))))
        guessed = self.teacher.labels_from(means / np.bincount(owners)[:, None])
        classes = np.where(self._truth[:, -1:], guessed, self._truth[:, :-1])
        shared = (self.sounds, classes, self.spec, size, self.task.balances, self.task.hardware)
        if not self.spec.teacher_views:
            return Crops(*shared, self._truth)
        parts = (torch.from_numpy(part).float() for part in (self._truth[owners], views["scores"], views["hints"]))
        targets = taught(*parts, spec=self.spec, multi_label=self.task.multi_label)
        crops = _ViewCrops(*shared, targets.numpy())
        crops.keep_to(
            owners, views["starts"], Look(views["steps"], views["responses"]), self._size - samples(self.spec.crop_s)
        )
        return crops

    def complete(self, waveform: Tensor, targets: Tensor) -> Tensor:
        """The targets of an augmented batch. Without fixed views, the teacher hears it now."""
        if self.spec.teacher_views:
            return targets
        scores, embeddings = _stacked(self.teacher.hear(waveform.cpu().numpy()))
        parts = (part.to(targets.device) for part in (scores, self._hints(embeddings)))
        return taught(targets, *parts, spec=self.spec, multi_label=self.task.multi_label)

    def _round(self, number: int, progress: Progress) -> dict[str, Tensor]:
        rng, augment = self.task.rng(self.name, 0, number), Augment(self.spec, torch.device("cpu"))
        look, source = augment.draw(len(self._owners), rng), augment.source_size(self._size)
        starts = np.array([random_start(self.sounds[owner], source, rng.random()) for owner in self._owners])
        order = rng.permutation(len(starts))  # so that the basis comes from a fair sample

        def views() -> Iterator[Samples]:
            for row in order:
                sound = torch.from_numpy(excerpt(self.sounds[self._owners[row]], starts[row], source))
                yield augment.shape(sound[None], self._size, look.of([row]))[0].numpy()
                progress.advance()

        heard, parts = self.teacher.hear(views()), []
        while chunk := list(itertools.islice(heard, _BASIS_VIEWS)):
            scores, embeddings = _stacked(iter(chunk))
            if not self._basis:
                self._basis = _fit_basis(embeddings, self.teacher.sizes)
                save_tensors(self._basis, self._path("basis"))
            parts.append((scores, self._hints(embeddings)))
        scores, hints = (torch.cat(column)[np.argsort(order)] for column in zip(*parts, strict=True))
        places = {"starts": starts, "steps": look.steps, "responses": look.responses}
        return {"scores": scores, "hints": hints} | {key: torch.from_numpy(values) for key, values in places.items()}

    def _hints(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self._basis["centre"]) @ self._basis["directions"]

    def _path(self, name: object) -> Path:
        return self._folder / f"{name}.safetensors"


class _ViewCrops(Crops):
    """Crops that lie within a view of their clip, and have its look and its targets."""

    def keep_to(self, owners: np.ndarray, starts: np.ndarray, look: Look, slack: int) -> None:
        self._first = np.searchsorted(owners, np.arange(len(self.sounds) + 1))
        self._starts, self.look, self._slack = starts, look, slack

    def place(self, index: int, chance: float) -> tuple[int, int]:
        view, within = divmod(chance * (self._first[index + 1] - self._first[index]), 1)
        row = int(self._first[index] + view)
        assert self.look
        return row, int(self._starts[row] + within * self._slack * self.look.steps[row]) % self.sounds[index].size


def _stacked(heard: Iterator[tuple[np.ndarray, np.ndarray]]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(column)) for column in zip(*heard, strict=True)]


def _fit_basis(embeddings: Tensor, sizes: list[int]) -> dict[str, Tensor]:
    """The main directions of the teacher's embeddings, in which its members count alike.

    They are half whitened: weak directions count for more than they would, but still for less than strong ones.
    """
    centre = embeddings.mean(0)
    scale = torch.cat([spread(part) for part in embeddings.std(0, correction=0).split(sizes)])
    standard = (embeddings - centre) / scale
    values, vectors = torch.linalg.eigh((standard @ standard.T).double())
    values, vectors = values[-HINTS:].float().clamp(min=1e-4), vectors[:, -HINTS:].float()
    directions = standard.T @ (vectors / values**0.75)
    directions = torch.nn.functional.pad(directions, (0, HINTS - directions.shape[1]))
    directions = directions / (standard @ directions).square().mean().sqrt().clamp(min=1e-6)
    return {"centre": centre, "directions": directions / scale[:, None]}
