"""The training loop. Pretraining, fine-tuning, distillation and refitting all run through it."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hearabouts.data.cache import Sound
from hearabouts.errors import HearaboutsError
from hearabouts.evaluation.metrics import Figures, figures
from hearabouts.inference.scores import to_scores
from hearabouts.progress import Progress
from hearabouts.text import percent
from hearabouts.training.augment import Augment
from hearabouts.training.budget import share_of
from hearabouts.training.checkpoints import Checkpoint, Store
from hearabouts.training.crops import Crops
from hearabouts.training.hearing import Windows
from hearabouts.training.lessons import Lessons
from hearabouts.training.norms import Norms
from hearabouts.training.step import Step, rate_at
from hearabouts.training.task import Task, samples
from hearabouts.training.to_onnx import Whole

_TEACHERS_TIME = 0.4  # the most of a member's minutes that scoring views may take


class _Chore:
    """Work that waits until training has run `patience` times as long as the work itself last took."""

    def __init__(self, patience: float, cost: float = 0.0) -> None:
        self.patience, self.cost, self._ended = patience, cost, time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._ended >= self.patience * self.cost

    def __enter__(self) -> None:
        self._started = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
        self.cost = self._ended - self._started


def train_member(
    task: Task,
    name: str,
    store: Store,
    train: Sequence[Sound],
    validation: Sequence[Sound],
    deadline: float | None = None,
    until: float = 1.0,
) -> None:
    """Train from where `store` left off to `until` of the schedule, keeping the best checkpoints in it.

    With a `deadline` on the monotonic clock, the schedule follows the clock and not the epochs.
    """
    spec, hardware, history = task.recipe.members[name], task.hardware, store.history
    if history.progress >= until:
        return
    augment, size = Augment(spec, hardware.device), samples(spec.crop_s)
    lessons = task.teacher and Lessons(task, name, train, store.folder.with_suffix(".lessons"))
    if lessons:
        if hardware.leads and not history.epoch:
            lessons.prepare(share_of(deadline, _TEACHERS_TIME, 1 - _TEACHERS_TIME))
        hardware.wait()
        crops = lessons.crops(augment.source_size(size))
    else:
        crops = Crops(train, task.truth(train), spec, augment.source_size(size), task.balances, hardware)
    net, pretrained = task.network(name)
    step = Step(net, spec, hardware, task.multi_label, pretrained, crops.steps * spec.epochs, bool(lessons))
    if history.epoch:
        step.restore(store.state())
    windows = Windows(validation, task.describe(name).window, hardware, often=hardware.leads)
    truth, whole, norms = task.truth(validation), Whole(step.result, spec.normalise), Norms(task, spec, train)
    # Against the clock, validation gets a tenth of the time. Saving does so always: it changes no result.
    # Where only the last epoch is kept, validation merely shows how training goes.
    selects = task.recipe.checkpoints != "last"
    validating, saving = _Chore(49 if not selects else 0 if deadline is None else 9), _Chore(9)
    begun, begun_at = history.progress, time.monotonic()
    shown, detail = Progress(f"Training {name}", until, begun), ""

    def reached() -> float:
        if deadline is None:
            return max(begun, step.count / (crops.steps * spec.epochs))
        available = max(deadline - validating.cost - saving.cost - begun_at, 1e-9)
        return hardware.agree(begun + (until - begun) * (time.monotonic() - begun_at) / available)

    while history.progress < until:
        history.epoch += 1
        rng = task.rng(name, history.epoch, 1 + hardware.rank)
        torch.manual_seed(int(rng.integers(1 << 62)))
        losses = []
        for batch in crops.epoch(task.rng(name, history.epoch, 0)):
            waveform, targets = augment(batch.waveform, batch.targets, size, rng, batch.look)
            rate = rate_at(spec, history.progress)
            losses.append(
                step(waveform, lessons.complete(waveform, targets) if lessons else targets, rate, crops.batch)
            )
            history.progress = min(until, reached())
            shown.update(history.progress, f", epoch {history.epoch}{detail}")
            if history.progress >= until:
                break
        loss, last = float(torch.stack(losses).mean()), history.progress >= until
        if not np.isfinite(loss):
            raise HearaboutsError(f"The loss of '{name}' is not a number in epoch {history.epoch}. Lower its rate.")
        if not hardware.leads:
            continue
        row: dict[str, Any] = {"member": name, "epoch": history.epoch, "rate": rate, "training_loss": loss}
        history.rows.append(row)
        if validation and (last or validating.is_due):
            with validating:
                norms.measure(whole)
                logits = windows.hear(whole, task.recipe.rule, task.multi_label).logits
                result = figures(truth, to_scores(logits, task.multi_label), task.multi_label)
                if selects or last:
                    store.offer(Checkpoint(history.epoch, history.progress, list(result.merit)), step.result, logits)
            row |= _columns(result, "test" if task.recipe.select_on == "test" else "validation")
            detail = f", {task.recipe.select_on} {percent(result.merit[0])}"
        elif last:
            norms.measure(whole)
            store.offer(Checkpoint(history.epoch, history.progress, []), step.result, np.zeros(0))
        if last or saving.is_due or store.is_crowded:
            with saving:
                store.save_state({} if last else step.state())


def _columns(result: Figures, prefix: str) -> dict[str, float]:
    return {
        f"{prefix}_{key}": value for key, value in result.to_dict().items() if key not in ("clips", "calibration_error")
    }
