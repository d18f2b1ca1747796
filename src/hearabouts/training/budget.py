"""Time: how long a run will take, and how `--minutes` is shared out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from hearabouts.audio import SAMPLE_RATE
from hearabouts.data.cache import Sound
from hearabouts.data.splits import Split
from hearabouts.errors import UsageError
from hearabouts.inference.signal import probe
from hearabouts.progress import duration, log, quickest
from hearabouts.training.crops import epoch_shape
from hearabouts.training.forms import CHECK_S
from hearabouts.training.hardware import Hardware
from hearabouts.training.lessons import teaching_s
from hearabouts.training.norms import FEWEST_WINDOWS
from hearabouts.training.quantise import CALIBRATION_S
from hearabouts.training.step import Step
from hearabouts.training.task import Task, samples
from hearabouts.training.to_onnx import Whole

REFERENCE_CLIPS = 256  # of a trained member, one window each
_FROZEN_FINISHING_S = 8.0  # for each frozen member
_FROZEN_HEARING = 0.012  # its seconds for each second of test audio


@dataclass
class Pace:
    training_s: float  # the whole schedule
    finishing_s: float  # selection, export, checks and the test figure


def seconds_of(sounds: Sequence[Sound], shortest_s: float = 0.0) -> float:
    return sum(max(shortest_s, sound.size / SAMPLE_RATE) for sound in sounds)


def rehearse(task: Task, name: str, split: Split) -> Pace:
    """Time a few steps of a throwaway copy. This also finds a wrong recipe before any long work."""
    spec = task.recipe.members[name]
    alone = Hardware(task.hardware.device, task.hardware.bfloat16)
    steps, batch = epoch_shape([*split.train, *task.unlabelled], spec, task.hardware.processes)
    on_cpu = alone.device.type == "cpu"
    count = max(2, min(batch // task.hardware.processes, round(8 / spec.crop_s) if on_cpu else batch))
    net, _ = task.network(name)
    whole = Whole(net, spec.normalise).eval()
    windows = torch.from_numpy(probe(samples(spec.max_window_s), max(1, round(8 / spec.max_window_s))))
    try:
        with torch.no_grad():
            whole(torch.from_numpy(probe(samples(spec.min_window_s))))
            hearing = quickest(lambda: whole(windows), 2) / (windows.numel() / SAMPLE_RATE)
        step = Step(net, spec, alone, task.multi_label, set())
        crops = torch.from_numpy(probe(samples(spec.crop_s), count)).to(alone.device)
        targets = torch.zeros(count, len(task.labels), device=alone.device)
        step_s = quickest(lambda: float(step(crops, targets, spec.rate)), 3 if on_cpu else 8) / count * batch
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"The network of '{name}' fails on crops of {spec.crop_s:g} s or windows of {spec.min_window_s:g} s: "
            f"{str(error).splitlines()[0]}"
        ) from error
    step_s /= task.hardware.processes
    by_torch = hearing * (0.6 if alone.bfloat16 else 1.0) if on_cpu else step_s / (3 * batch * spec.crop_s)
    validation, test = (seconds_of(sounds, spec.min_window_s) for sounds in (split.validation, split.test))
    references = min(REFERENCE_CLIPS, len(split.train)) * spec.max_window_s
    checks = CALIBRATION_S * 2 + min(CHECK_S, validation or CHECK_S) * 1.5 if task.recipe.faster_forms else 0
    writing = 0.5 + sum(parameter.numel() for parameter in net.parameters()) / 5e6
    validating = (validation + FEWEST_WINDOWS * spec.max_window_s) * by_torch * (task.recipe.checkpoints != "last")
    return Pace(
        spec.epochs * (steps * step_s + validating),
        writing + by_torch * (references + validation + test) + hearing * (checks + 0.6 * test),
    )


def plan(task: Task, split: Split, deadline: float | None, refit: bool) -> float | None:
    """Say how long training will take. With a deadline, give the time at which it must make way for export."""
    paces = [rehearse(task, name, split) for name in task.trained]
    finishing = 2 + sum(pace.finishing_s for pace in paces)
    finishing += len(task.frozen) * (_FROZEN_FINISHING_S + _FROZEN_HEARING * seconds_of(split.test))
    left = sum(pace.training_s for pace in paces)
    if deadline is None and task.hardware.leads:
        left += sum(teaching_s(task, spec, [*split.train, *task.unlabelled]) for spec in task.trained.values())
    left *= 1 + refit
    if deadline is not None:
        left = deadline - finishing - time.monotonic()
    if paces and left < 0:
        log.warning("Saving and checks take about %s, which leaves hardly any time to train.", duration(finishing))
    if paces:
        expected = duration(max(left, 0) + finishing)
        log.info("Training on %s. Expected duration: about %s (--minutes sets it).", task.hardware, expected)
    return None if deadline is None else deadline - finishing


def share_of(deadline: float | None, mine: float, others: float) -> float | None:
    """The deadline of a job that gets its share of the time that is left."""
    if deadline is None:
        return None
    now = time.monotonic()
    return now + max(0.0, deadline - now) * mine / (mine + others)
