"""Time: how long a run will take, and how `--minutes` is divided."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from hearabouts.audio.check_signal import check_signal
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import Split
from hearabouts.errors import UsageError, first_line
from hearabouts.networks.network import parameter_count
from hearabouts.progress import duration, fastest_time, log
from hearabouts.training.distil.targets import teaching_s
from hearabouts.training.experiment import Experiment
from hearabouts.training.loop.batch_norm import FEWEST_WINDOWS
from hearabouts.training.loop.losses import Objective, Targets
from hearabouts.training.loop.sampler import epoch_shape
from hearabouts.training.loop.step import TrainingStep
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.save.precisions import CHECK_S
from hearabouts.training.save.quantise import CALIBRATION_S

REFERENCE_CLIPS = 256  # that a trained member embeds for its out-of-distribution score, one window of each
_REHEARSED_AUDIO_S = 8  # in one batch on the CPU
_REPORTING_S = 2.0  # writing the card and the report

# Rough ratios of times
_STEP_TO_INFERENCE = 3
_BFLOAT16_TO_FLOAT32 = 0.6
_ENGINE_TO_TORCH = 0.6
_PARAMETERS_SAVED_A_SECOND = 5e6

# A frozen member is not rehearsed. These are the times of a large encoder, and a smaller one takes less in proportion.
_LARGE_ENCODER_BYTES = 100e6
_LARGE_ENCODER_SAVING_S = 8.0
_LARGE_ENCODER_SECONDS_PER_SECOND = 0.012


class Estimate(NamedTuple):
    """The seconds that one trained member takes."""

    training_s: float  # the whole schedule
    finishing_s: float  # selection, saving, checks and the test metrics
    test_pass_s: float  # torch scoring the test clips once


def seconds_of(sounds: Sequence[Sound], shortest_s: float = 0.0) -> float:
    """The length of the audio, with each clip counted as at least `shortest_s`."""
    return sum(max(shortest_s, sound.size / sound.sample_rate) for sound in sounds)


def fraction_of(deadline: float | None, mine: float, others: float) -> float | None:
    """The deadline of a job that gets `mine` parts of the time that is left, while `others` parts go to later jobs."""
    if deadline is None:
        return None
    now = time.monotonic()
    return now + max(0.0, deadline - now) * mine / (mine + others)


def plan_time(experiment: Experiment, split: Split, deadline: float | None, refit: bool) -> float | None:
    """Say how long training will take. With a deadline, give the time at which it must make way for saving."""
    estimates = [rehearse(experiment, plan, split) for plan in experiment.trained]
    if not estimates and deadline is None:
        return None
    finishing_s = _REPORTING_S + sum(_frozen_finishing_s(plan, split) for plan in experiment.frozen)
    finishing_s += sum(estimate.finishing_s for estimate in estimates)
    if refit and not _searches_combinations(experiment):
        finishing_s += sum(estimate.test_pass_s for estimate in estimates)

    if deadline is None:
        training_s = sum(estimate.training_s for estimate in estimates) + _all_teaching_s(experiment, split)
        if refit:
            training_s *= 2
    else:
        deadline -= finishing_s
        training_s = deadline - time.monotonic()
    if estimates:
        if training_s < 0:
            log.warning(
                "Saving and checks take about %s, which leaves hardly any time to train.", duration(finishing_s)
            )
        expected = duration(max(training_s, 0) + finishing_s)
        log.info("Training on %s. Expected duration: about %s (--minutes sets it).", experiment.hardware, expected)
    return deadline


def rehearse(experiment: Experiment, plan: MemberPlan, split: Split) -> Estimate:
    """Time a few steps of a throwaway network. This also finds a wrong recipe before any long work."""
    recipe, hardware = plan.recipe, experiment.hardware
    shape = epoch_shape([*split.train, *experiment.unlabelled], recipe, hardware.processes)
    network = plan.build().network
    try:
        cpu_inference = _time_cpu_inference(plan, network)
        training = _time_training(experiment, plan, network, shape.batch_size // hardware.processes)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"The network of '{plan.name}' fails on crops of {recipe.crop_s:g} s "
            f"or windows of {recipe.min_window_s:g} s: {first_line(error)}"
        ) from error

    # Like the two above, these are seconds for each second of audio.
    precision_factor = _BFLOAT16_TO_FLOAT32 if hardware.bfloat16 else 1.0
    float32_inference = cpu_inference if hardware.is_cpu else training / _STEP_TO_INFERENCE / precision_factor
    validation_inference = float32_inference * precision_factor

    validation_audio_s = seconds_of(split.validation, recipe.min_window_s)
    test_audio_s = seconds_of(split.test, recipe.min_window_s)
    reference_audio_s = min(REFERENCE_CLIPS, len(split.train)) * recipe.max_window_s

    epoch_s = shape.steps * shape.batch_size * recipe.crop_s * training / hardware.processes
    if experiment.recipe.checkpoints != "last":
        epoch_s += (validation_audio_s + FEWEST_WINDOWS * recipe.max_window_s) * validation_inference

    test_pass_s = test_audio_s * float32_inference
    finishing_s = 0.5 + parameter_count(network) / _PARAMETERS_SAVED_A_SECOND
    finishing_s += (reference_audio_s + validation_audio_s) * float32_inference
    finishing_s += test_audio_s * cpu_inference * _ENGINE_TO_TORCH
    if _searches_combinations(experiment):
        finishing_s += 2 * test_pass_s
    if experiment.recipe.faster_forms:
        checked_audio_s = min(CHECK_S, validation_audio_s or CHECK_S)
        finishing_s += (2 * CALIBRATION_S + 1.5 * checked_audio_s) * cpu_inference
    return Estimate(recipe.epochs * epoch_s, finishing_s, test_pass_s)


def _time_cpu_inference(plan: MemberPlan, network: nn.Module) -> float:
    """Seconds for each second of audio, in float32."""
    normalised = plan.for_inference(network)
    count = max(1, round(_REHEARSED_AUDIO_S / plan.recipe.max_window_s))
    windows = torch.from_numpy(check_signal(plan.window.longest, count))
    with torch.no_grad():
        normalised(torch.from_numpy(check_signal(plan.window.shortest)))  # it may be too short for the network
        return fastest_time(lambda: normalised(windows), 2) / (count * plan.recipe.max_window_s)


def _time_training(experiment: Experiment, plan: MemberPlan, network: nn.Module, batch_size: int) -> float:
    """Seconds for each second of crops, in this process alone."""
    recipe, hardware = plan.recipe, experiment.hardware.alone()
    if hardware.is_cpu:
        batch_size = max(2, min(batch_size, round(_REHEARSED_AUDIO_S / recipe.crop_s)))
    step = TrainingStep(Objective(network, recipe, experiment.labelling), recipe, hardware, batch_size)
    crops = torch.from_numpy(check_signal(plan.crop_samples, batch_size)).to(hardware.device)
    labels = torch.zeros(batch_size, len(plan.classes))
    labels[:, 0] = 1
    targets = Targets(labels.to(hardware.device))
    step_s = fastest_time(lambda: float(step(crops, targets, recipe.rate)), step.setup_steps + 2)
    return step_s / (batch_size * recipe.crop_s)


def _searches_combinations(experiment: Experiment) -> bool:
    """If so, the chosen checkpoints and each member's own best are both scored on the test clips."""
    return experiment.recipe.checkpoints == "combination" and len(experiment.trained) > 1


def _all_teaching_s(experiment: Experiment, split: Split) -> float:
    if experiment.teacher is None or not experiment.hardware.leads:
        return 0.0
    sounds = [*split.train, *experiment.unlabelled]
    return sum(teaching_s(experiment.teacher, plan, sounds) for plan in experiment.trained)


def _frozen_finishing_s(plan: MemberPlan, split: Split) -> float:
    weights = plan.initialisation.pretrained
    size_bytes = weights.path.stat().st_size if weights else 4 * parameter_count(plan.build().network)
    scale = min(1.0, size_bytes / _LARGE_ENCODER_BYTES)
    saving_s = max(1.0, scale * _LARGE_ENCODER_SAVING_S)
    return saving_s + scale * _LARGE_ENCODER_SECONDS_PER_SECOND * seconds_of(split.test)
