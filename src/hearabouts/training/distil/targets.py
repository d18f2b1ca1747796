"""What a trained member learns from a teacher: its scores and features for fixed, augmented views of each clip.

A round has one view for each crop of an epoch. A view is kept as its start, speed and device response, not as audio,
and the student's crops are cut from the same views. With `teacher_views = 0`, the teacher scores every batch instead.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hearabouts.audio import Samples
from hearabouts.data.sounds import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.progress import Progress, log
from hearabouts.training.distil.teacher import Teacher
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import CPU, one_thread
from hearabouts.training.loop.augmentation import Playback, WaveformAugmentation
from hearabouts.training.loop.checkpoints import load_checked, save_checked
from hearabouts.training.loop.losses import TEACHER_FEATURES, Targets
from hearabouts.training.loop.sampler import TrainingSet, Views, clips_of_crops, random_start
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.pca import feature_scale, principal_components

_VIEWS_AT_ONCE = 2048  # the projection is fitted to the first so many views


def teaching_s(teacher: Teacher, plan: MemberPlan, sounds: Sequence[Sound]) -> float:
    """About how long the teacher will take for one member."""
    samples_a_crop = _round_count(plan) * _view_size(teacher, plan)
    if not plan.recipe.teacher_views:
        samples_a_crop += plan.recipe.epochs * max(plan.crop_samples, teacher.shortest_input)
    return len(clips_of_crops(sounds)) * samples_a_crop / plan.sample_rate * teacher.seconds_per_second


def _view_size(teacher: Teacher, plan: MemberPlan) -> int:
    """Whole windows of the teacher, with room to move a crop about."""
    return teacher.shortest_input * math.ceil(1.5 * plan.crop_samples / teacher.shortest_input)


def _round_count(plan: MemberPlan) -> int:
    """Even without fixed views there is one round, for the projection and the classes of unlabelled clips."""
    return min(max(1, plan.recipe.teacher_views), plan.recipe.epochs)


class _Projection(NamedTuple):
    """From the teacher's embedding to the features that the student learns."""

    centre: Tensor
    directions: Tensor  # (embedding size, TEACHER_FEATURES)

    @classmethod
    def fit(cls, embeddings: Tensor, member_sizes: list[int]) -> "_Projection":
        """The principal components, with the teacher's members scaled to count alike.

        They are half whitened: weak components count for more than they would, but still for less than strong ones.
        """
        centre, deviation = embeddings.mean(0), embeddings.std(0, correction=0)
        scale = torch.cat([feature_scale(part) for part in deviation.split(member_sizes)])
        standardised = (embeddings - centre) / scale
        components = principal_components(standardised, TEACHER_FEATURES)
        directions = components.directions.T / components.sums_of_squares**0.25
        directions = functional.pad(directions, (0, TEACHER_FEATURES - directions.shape[1]))
        root_mean_square = (standardised @ directions).square().mean().sqrt().clamp(min=1e-6)
        return cls(centre, directions / root_mean_square / scale[:, None])

    def __call__(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre) @ self.directions


class _Round(NamedTuple):
    """One file. All rounds have the projection that was fitted in the first."""

    starts: Tensor
    speeds: Tensor
    responses: Tensor
    scores: Tensor
    features: Tensor
    centre: Tensor
    directions: Tensor

    @property
    def projection(self) -> _Projection:
        return _Projection(self.centre, self.directions)


class _RoundStore:
    """The rounds of one member. They are saved in `folder`, so that other processes and a resumed run find them."""

    def __init__(self, teacher: Teacher, plan: MemberPlan, sounds: Sequence[Sound], folder: Path) -> None:
        self._teacher, self._plan, self._sounds, self._folder = teacher, plan, sounds, folder
        self._clips = clips_of_crops(sounds)
        self._view_size = _view_size(teacher, plan)
        self._augmentation = WaveformAugmentation(plan.recipe, plan.sample_rate, CPU)

    def saved_count(self) -> int:
        return len(list(self._folder.glob("round-*.safetensors")))

    def fill(self, count: int, deadline: float | None) -> list[_Round]:
        """Read each round, or score it if it is missing or damaged. Only the first may go past the `deadline`."""
        rounds: list[_Round] = []
        expected_views = self._likely_to_score(count, deadline) * len(self._clips)
        round_s = 0.0
        with Progress(f"The teacher scores views for {self._plan.name}", expected_views) as progress, one_thread():
            for number in range(count):
                if tensors := load_checked(self._path(number)):
                    rounds.append(_Round(**tensors))
                    continue
                started = time.monotonic()
                if rounds and deadline is not None and started + round_s > deadline:
                    log.info("The teacher had time for %d of %d views of each clip.", number, count)
                    break
                rounds.append(self._score(number, rounds[0].projection if rounds else None, progress))
                save_checked(rounds[-1]._asdict(), self._path(number))
                round_s = time.monotonic() - started
        return rounds

    def read(self, number: int) -> _Round:
        """A round that the leading process has saved."""
        tensors = load_checked(self._path(number))
        if tensors is None:
            raise HearaboutsError(f"{self._path(number)} cannot be read. All processes must share the output's folder.")
        return _Round(**tensors)

    def _likely_to_score(self, count: int, deadline: float | None) -> int:
        missing = count - self.saved_count()
        if deadline is None or missing <= 0:
            return max(0, missing)
        round_s = len(self._clips) * self._view_size / self._plan.sample_rate * self._teacher.seconds_per_second
        return min(missing, max(1, int((deadline - time.monotonic()) / round_s)))

    def _score(self, number: int, projection: _Projection | None, progress: Progress) -> _Round:
        rng = self._plan.rng(0, number)  # the epochs' own random numbers start at 1
        playback = self._augmentation.draw_playback(len(self._clips), rng)
        source_size = self._augmentation.source_size(self._view_size)
        starts = np.array([random_start(self._sounds[clip], source_size, rng.random()) for clip in self._clips])
        order = rng.permutation(len(starts))  # so that the projection is fitted to a fair sample

        def views() -> Iterator[Samples]:
            for row in order.tolist():
                source = torch.from_numpy(self._sounds[self._clips[row]].read_looped(starts[row], source_size))
                view = self._augmentation.play(source[None], self._view_size, playback.rows(slice(row, row + 1)))
                yield view[0].numpy()
                progress.advance()

        outputs, scores, features = self._teacher.infer(views()), [], []
        while group := list(itertools.islice(outputs, _VIEWS_AT_ONCE)):
            group_scores, embeddings = _stack(group)
            projection = projection or _Projection.fit(embeddings, self._teacher.embedding_sizes)
            scores.append(group_scores)
            features.append(projection(embeddings))
        assert projection
        unshuffle = np.argsort(order)
        return _Round(
            torch.from_numpy(starts),
            torch.from_numpy(playback.speeds),
            torch.from_numpy(playback.responses),
            torch.cat(scores)[unshuffle],
            torch.cat(features)[unshuffle],
            *projection,
        )

    def _path(self, number: int) -> Path:
        return self._folder / f"round-{number}.safetensors"


class TeacherTargets:
    """A student's `training_set`: the labelled clips and the experiment's unlabelled ones.

    Every process builds this, and the leader scores the fixed views. A resumed run keeps the rounds it had.
    """

    def __init__(
        self,
        experiment: Experiment,
        plan: MemberPlan,
        teacher: Teacher,
        labelled: Sequence[Sound],
        folder: Path,
        deadline: float | None,
        resuming: bool,
    ) -> None:
        self._teacher, self._plan, self._labelling = teacher, plan, experiment.labelling
        sounds = [*labelled, *experiment.unlabelled]
        store, rounds = _RoundStore(teacher, plan, sounds, folder), []
        if experiment.hardware.leads:
            had = store.saved_count() if resuming else 0
            rounds = store.fill(had, None) if had else store.fill(_round_count(plan), deadline)
        count = experiment.hardware.agree(len(rounds))
        rounds = rounds or [store.read(number) for number in range(count)]
        self._projection = rounds[0].projection
        self.training_set = self._training_set(sounds, experiment.truth(labelled), rounds)

    def complete(self, waveform: Tensor, targets: Targets) -> Targets:
        """The full targets of an augmented batch. Without fixed views, the teacher scores it here."""
        if self._plan.recipe.teacher_views:
            return targets
        scores, embeddings = _stack(self._teacher.infer(waveform.cpu().numpy()))
        completed = self._with_teacher(targets.map(Tensor.cpu), scores, self._projection(embeddings))
        return completed.map(lambda tensor: tensor.to(waveform.device))

    def _training_set(self, sounds: Sequence[Sound], known_truth: np.ndarray, rounds: list[_Round]) -> TrainingSet:
        unlabelled = (np.arange(len(sounds)) >= len(known_truth))[:, None]
        truth = np.pad(known_truth, ((0, len(sounds) - len(known_truth)), (0, 0)))
        clip_targets = Targets(torch.from_numpy(truth), unlabelled=torch.from_numpy(unlabelled))
        clips = np.repeat(clips_of_crops(sounds), len(rounds))  # of each view
        first_rows = np.searchsorted(clips, np.arange(len(sounds) + 1))
        scores = _interleave([each.scores for each in rounds])

        # When classes are balanced, an unlabelled clip counts for the classes that the teacher gives it.
        mean_scores = np.add.reduceat(scores.numpy(), first_rows[:-1]) / np.diff(first_rows)[:, None]
        classes = np.where(unlabelled, self._labelling.decide(mean_scores), truth)
        if not self._plan.recipe.teacher_views:
            return TrainingSet(sounds, classes, clip_targets)

        features = _interleave([each.features for each in rounds])
        targets = self._with_teacher(clip_targets.rows(torch.from_numpy(clips)), scores, features)
        playback = Playback(
            _interleave([each.speeds for each in rounds]).numpy(),
            _interleave([each.responses for each in rounds]).numpy(),
        )
        starts = _interleave([each.starts for each in rounds]).numpy()
        slack = _view_size(self._teacher, self._plan) - self._plan.crop_samples
        return TrainingSet(sounds, classes, targets, Views(first_rows, starts, playback, slack))

    def _with_teacher(self, targets: Targets, scores: Tensor, features: Tensor) -> Targets:
        """The teacher's scores also stand in for the labels of unlabelled audio."""
        assert targets.unlabelled is not None
        softened = self._labelling.soften(scores.numpy(), self._plan.recipe.teacher_temperature)
        return Targets(targets.labels + targets.unlabelled * scores, torch.from_numpy(softened).float(), features)


def _stack(outputs: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[Tensor, Tensor]:
    scores, embeddings = zip(*outputs, strict=True)
    return torch.from_numpy(np.stack(scores)), torch.from_numpy(np.stack(embeddings))


def _interleave(rounds: list[Tensor]) -> Tensor:
    """Join the rounds' rows so that the views of one clip are consecutive."""
    return torch.stack(rounds, 1).flatten(0, 1)
