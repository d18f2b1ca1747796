"""Batch-norm statistics for scoring.

The running averages from training trail weights that still move, and describe augmented crops, not the clean
windows that a member is scored on. So they are measured afresh before a network is validated or kept.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from hearabouts.data.cache import Sound
from hearabouts.training.crops import Crops
from hearabouts.training.hardware import Hardware
from hearabouts.training.recipe import MemberRecipe
from hearabouts.training.task import Task, samples
from hearabouts.training.to_onnx import Whole

_BATCH = 32
FEWEST_WINDOWS, _MOST_WINDOWS = 64, 512


class Norms:
    def __init__(self, task: Task, spec: MemberRecipe, sounds: Sequence[Sound]) -> None:
        self._hardware = Hardware(task.hardware.device, task.hardware.bfloat16)  # this process alone
        rng = np.random.default_rng(task.seed)
        count = min(max(FEWEST_WINDOWS, len(sounds) // 4), _MOST_WINDOWS)
        drawn = [sounds[index] for index in np.resize(rng.permutation(len(sounds)), count).tolist()]
        shape = replace(spec, batch_size=max(8, round(_BATCH / max(1, spec.max_window_s))), min_steps=1)
        crops = Crops(drawn, task.truth(drawn), shape, samples(spec.max_window_s), task.balances, self._hardware)
        batches = itertools.islice(crops.epoch(rng), math.ceil(count / crops.batch))
        self._batches = [batch.waveform for batch in batches]

    def measure(self, whole: Whole) -> None:
        """Training itself never reads these statistics, so replacing them changes nothing about it."""
        whole.eval()
        norms = {m: m.momentum for m in whole.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)}
        for norm in norms:
            norm.reset_running_stats()  # its counter too, which would tell how often the clock allowed validation
        for count, batch in enumerate(self._batches if norms else (), 1):
            for norm in norms:
                norm.train().momentum = 1 / count
            with torch.no_grad(), self._hardware.autocast():
                whole(batch)
        for norm, momentum in norms.items():
            norm.eval().momentum = momentum
