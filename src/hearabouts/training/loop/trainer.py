"""The training loop. Pretraining, fine-tuning, distillation and refitting all run through it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hearabouts.audio.check_signal import check_signal
from hearabouts.data.sounds import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.evaluation.metrics import Metrics, compute_metrics
from hearabouts.progress import Progress, log
from hearabouts.text import counted, percent
from hearabouts.training.budget import fraction_of
from hearabouts.training.distil.targets import TeacherTargets
from hearabouts.training.experiment import Experiment
from hearabouts.training.loop.augmentation import WaveformAugmentation
from hearabouts.training.loop.batch_norm import recalibrate_batch_norm, recalibration_batches
from hearabouts.training.loop.checkpoints import Checkpoint, CheckpointStore
from hearabouts.training.loop.losses import Objective, Targets
from hearabouts.training.loop.sampler import CropSampler, TrainingSet, epoch_shape
from hearabouts.training.loop.schedule import Throttle, TimedSchedule, learning_rate_at
from hearabouts.training.loop.step import TrainingStep
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.torch_inference import ClipWindows

_TEACHERS_FRACTION = 0.4  # the most of a member's time that the teacher may take to score views
_A_TENTH_OF_THE_TIME, _A_FIFTIETH_OF_THE_TIME = 9, 49  # as the patience of a Throttle
_FEWEST_STEPS = 100
_NOT_LOGGED = ("clips", "calibration_error")


def train_member(
    experiment: Experiment,
    plan: MemberPlan,
    store: CheckpointStore,
    train: Sequence[Sound],
    validation: Sequence[Sound],
    deadline: float | None = None,
    until: float = 1.0,
) -> None:
    """Train from where `store` left off to `until` of the schedule, keeping the best checkpoints in it.

    With a `deadline` on the monotonic clock, the schedule follows the clock and not the epochs.
    """
    hardware, history = experiment.hardware, store.history
    if history.progress >= until:
        return
    batches = _Batches(experiment, plan, store, train, deadline)
    planned_steps = batches.shape.steps * plan.recipe.epochs
    step = _build_step(experiment, plan, batches.shape.batch_size, planned_steps)
    if history.epoch:
        step.restore(store.state())
    keeper = _CheckpointKeeper(experiment, plan, store, step, train, validation, timed=deadline is not None)
    clock = None if deadline is None else TimedSchedule(history.progress, until, deadline, step.setup_steps)

    with Progress(f"Training {plan.name}", until, history.progress) as progress:
        while history.progress < until:
            history.epoch += 1
            losses = []
            for waveform, targets in batches.epoch(history.epoch):
                learning_rate = learning_rate_at(plan.recipe, history.progress)
                losses.append(step(waveform, targets, learning_rate))
                reached = hardware.agree(clock.after_step(keeper.last_s)) if clock else step.count / planned_steps
                history.progress = min(until, max(history.progress, reached))
                progress.update(history.progress, f"epoch {history.epoch}{keeper.latest_result}")
                if history.progress >= until:
                    break
            loss = float(torch.stack(losses).mean())
            if not math.isfinite(loss):
                raise HearaboutsError(
                    f"The loss of '{plan.name}' is not a number in epoch {history.epoch}. Lower its learning rate."
                )
            if hardware.leads:
                keeper.end_epoch(learning_rate, loss, is_last=history.progress >= until)

    if clock and hardware.leads and step.count < min(_FEWEST_STEPS, until * planned_steps / 2):
        steps = counted(step.count, "training step")
        log.warning("There was time for only %s of '%s', too few to learn. Give it more --minutes.", steps, plan.name)


def _build_step(experiment: Experiment, plan: MemberPlan, batch_size: int, planned_steps: int) -> TrainingStep:
    network, pretrained = plan.build()
    embedding_size = _embedding_size(network, plan) if experiment.teacher else 0
    objective = Objective(network, plan.recipe, experiment.labelling, embedding_size)
    return TrainingStep(objective, plan.recipe, experiment.hardware, batch_size, pretrained, planned_steps)


def _embedding_size(network: nn.Module, plan: MemberPlan) -> int:
    with torch.no_grad():
        embedding, _ = network.eval()(torch.from_numpy(check_signal(plan.crop_samples)))
    return embedding.shape[1]


class _Batches:
    """Augmented crops with their targets. If there is a teacher, building this lets it score the clips."""

    def __init__(
        self,
        experiment: Experiment,
        plan: MemberPlan,
        store: CheckpointStore,
        train: Sequence[Sound],
        deadline: float | None,
    ) -> None:
        self._plan, self._hardware = plan, experiment.hardware
        self._augmentation = WaveformAugmentation(plan.recipe, plan.sample_rate, self._hardware.device)
        self._teacher_targets = None
        if experiment.teacher:
            self._teacher_targets = TeacherTargets(
                experiment,
                plan,
                experiment.teacher,
                train,
                store.folder.with_name(f"{store.folder.name}.targets"),
                fraction_of(deadline, _TEACHERS_FRACTION, 1 - _TEACHERS_FRACTION),
                resuming=store.history.epoch > 0,
            )
            data = self._teacher_targets.training_set
        else:
            data = TrainingSet.labelled(train, experiment.truth(train))
        self.shape = epoch_shape(data.sounds, plan.recipe, self._hardware.processes)
        source_size = self._augmentation.source_size(plan.crop_samples)
        self._sampler = CropSampler(data, self.shape, source_size, experiment.balances_sampling, self._hardware)

    def epoch(self, epoch: int) -> Iterator[tuple[Tensor, Targets]]:
        """All randomness, that of dropout too, is seeded from the epoch's number, so a resumed run draws the same."""
        plan = self._plan
        shared_rng, own_rng = plan.rng(epoch, 0), plan.rng(epoch, 1 + self._hardware.rank)
        torch.manual_seed(int(own_rng.integers(1 << 62)))
        for source, targets, playback in self._sampler.epoch(shared_rng):
            waveform, targets = self._augmentation(source, targets, plan.crop_samples, own_rng, playback)
            if self._teacher_targets:
                targets = self._teacher_targets.complete(waveform, targets)
            yield waveform, targets


class _CheckpointKeeper:
    """What the leading process does between epochs: validate, offer a checkpoint, and save the state."""

    def __init__(
        self,
        experiment: Experiment,
        plan: MemberPlan,
        store: CheckpointStore,
        step: TrainingStep,
        train: Sequence[Sound],
        validation: Sequence[Sound],
        timed: bool,
    ) -> None:
        hardware = experiment.hardware
        self._experiment, self._plan, self._store, self._step = experiment, plan, store, step
        audio = train or experiment.unlabelled
        self._recalibration_batches = recalibration_batches(experiment, plan, audio) if hardware.leads else []
        self._windows = ClipWindows(validation, plan.window, hardware, reused=hardware.leads) if validation else None
        self._truth = experiment.truth(validation)
        self._selects = experiment.recipe.checkpoints != "last"
        if not self._selects:
            self._validating = Throttle(_A_FIFTIETH_OF_THE_TIME)  # it only shows how training goes
        elif timed:
            self._validating = Throttle(_A_TENTH_OF_THE_TIME)
        else:
            self._validating = Throttle(0)  # every epoch, so that the result does not depend on the machine's speed
        self._saving = Throttle(_A_TENTH_OF_THE_TIME)
        self.latest_result = ""

    @property
    def last_s(self) -> float:
        """How long validating and saving last took."""
        return self._validating.last_s + self._saving.last_s

    def end_epoch(self, learning_rate: float, loss: float, is_last: bool) -> None:
        store, history = self._store, self._store.history
        row: dict[str, Any] = {
            "member": self._plan.name,
            "epoch": history.epoch,
            "rate": learning_rate,
            "training_loss": loss,
        }
        if self._windows and (is_last or self._validating.is_due):
            with self._validating:
                metrics = self._validate(self._windows, offer=self._selects or is_last)
            part = self._experiment.recipe.select_on
            row |= {f"{part}_{key}": value for key, value in metrics.to_dict().items() if key not in _NOT_LOGGED}
            self.latest_result = f", {part} {percent(metrics.selection_metric)}"
        elif is_last:
            self._recalibrate()
            store.offer(Checkpoint(history.epoch, history.progress, []), self._step.result, np.zeros(0))
        history.rows.append(row)
        if is_last or self._saving.is_due or store.is_crowded:
            with self._saving:
                store.save_state({} if is_last else self._step.state())

    def _validate(self, windows: ClipWindows, offer: bool) -> Metrics:
        labelling, history = self._experiment.labelling, self._store.history
        self._recalibrate()
        network = self._plan.for_inference(self._step.result)
        logits = windows.infer(network, self._experiment.recipe.rule, labelling).logits
        metrics = compute_metrics(self._truth, labelling.to_scores(logits), labelling)
        if offer:
            self._store.offer(
                Checkpoint(history.epoch, history.progress, list(metrics.rank)), self._step.result, logits
            )
        return metrics

    def _recalibrate(self) -> None:
        network = self._plan.for_inference(self._step.result)
        recalibrate_batch_norm(network, self._recalibration_batches, self._experiment.hardware)
