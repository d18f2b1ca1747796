"""Batch-norm recalibration.

The running averages from training trail weights that still move, and describe augmented crops, not the clean windows
that a member is scored on. So they are measured afresh before a network is validated or kept. Training itself never
reads them, so this changes nothing about it.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from hearabouts.data.sounds import Sound
from hearabouts.networks.layers import FrozenBatchNorm
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import Hardware
from hearabouts.training.loop.sampler import CropSampler, EpochShape, TrainingSet
from hearabouts.training.member_plan import MemberPlan

FEWEST_WINDOWS, _MOST_WINDOWS = 64, 512
_BATCH_S = 32
_SMALLEST_BATCH = 8


def recalibration_batches(experiment: Experiment, plan: MemberPlan, sounds: Sequence[Sound]) -> list[Tensor]:
    """Clean windows of a random sample of the clips, on the device."""
    rng = np.random.default_rng(experiment.seed)
    count = min(max(FEWEST_WINDOWS, len(sounds) // 4), _MOST_WINDOWS)
    sample = [sounds[index] for index in np.resize(rng.permutation(len(sounds)), count).tolist()]
    batch_size = max(_SMALLEST_BATCH, round(_BATCH_S / max(1, plan.recipe.max_window_s)))
    sampler = CropSampler(
        TrainingSet.labelled(sample, experiment.truth(sample)),
        EpochShape(count // batch_size, batch_size),
        plan.window.longest,
        experiment.balances_sampling,
        experiment.hardware.alone(),
    )
    return [batch.waveform for batch in sampler.epoch(rng)]


def recalibrate_batch_norm(network: nn.Module, batches: Sequence[Tensor], hardware: Hardware) -> None:
    """Set each batch norm's statistics to their mean over the batches.

    `torch.optim.swa_utils.update_bn` would also switch dropout and spectrogram augmentation on.
    """
    network.eval()
    momenta = {part: part.momentum for part in network.modules() if _follows_its_input(part)}
    if not momenta:
        return
    for norm in momenta:
        norm.reset_running_stats()  # its counter too, which would depend on how often the clock allowed validation
        norm.train()
    for number, batch in enumerate(batches, 1):
        for norm in momenta:
            norm.momentum = 1 / number
        with torch.no_grad(), hardware.autocast():
            network(batch)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
        norm.eval()


def _follows_its_input(module: nn.Module) -> TypeGuard[_BatchNorm]:
    return isinstance(module, _BatchNorm) and not isinstance(module, FrozenBatchNorm)
