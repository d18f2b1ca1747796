"""One optimiser step, as fast as the hardware allows."""

import copy
import math
import shutil
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hearabouts.errors import first_line
from hearabouts.progress import log
from hearabouts.training.hardware import Hardware
from hearabouts.training.loop.cuda_graph import WARM_UP_STEPS, CudaGraphs, GraphedStep, Learn
from hearabouts.training.loop.losses import Objective, Targets
from hearabouts.training.loop.optimiser import Optimiser
from hearabouts.training.recipes.schema import MemberRecipe

_CPU_SAMPLES = 1_280_000  # a larger batch is taken in parts, which bounds a CPU run's memory
_STEPS_THAT_REPAY_COMPILING = 20_000


class TrainingStep:
    """Owns a network's optimiser and the average of its weights. It moves the network to the device.

    `batch_size` counts the crops of all processes. `pretrained` names the network's tensors that are not random.
    """

    def __init__(
        self,
        objective: Objective,
        recipe: MemberRecipe,
        hardware: Hardware,
        batch_size: int,
        pretrained: Collection[str] = (),
        planned_steps: int = 0,
    ) -> None:
        self.count = 0
        self._averaging_fraction = recipe.averaging_share
        self._objective = objective.to(hardware.device).train()
        self._network = objective.network
        _lay_out_filters(self._network, hardware)
        self._average = copy.deepcopy(self._network).eval() if recipe.averaging_share else None
        pretrained = {f"network.{name}" for name in pretrained}
        self._optimiser = Optimiser(dict(objective.named_parameters()), recipe, pretrained, hardware)

        graphs = self._graphs(hardware)
        compiles = bool(graphs) and recipe.compile and planned_steps >= _STEPS_THAT_REPAY_COMPILING and _has_compiler()
        ordinary = _OrdinaryStep(objective, self._optimiser, hardware, batch_size, compiles)
        self._learn: Learn = GraphedStep(ordinary, ordinary.live_state, graphs) if graphs else ordinary
        self.setup_steps = WARM_UP_STEPS + 1 if graphs else 1  # the first steps, which take longer than the rest

    @property
    def result(self) -> nn.Module:
        """The network that is validated and kept."""
        return self._network if self._average is None else self._average

    def __call__(self, waveform: Tensor, targets: Targets, learning_rate: float) -> Tensor:
        """Learn from this process's part of a batch. Gives the loss, without waiting for the device."""
        self.count += 1
        self._optimiser.set_learning_rate(learning_rate)
        self._network.train()
        loss = self._learn(waveform, targets)
        if self._average is not None:
            # `torch.optim.swa_utils.AveragedModel` would wait for the device in every step.
            weight = min(1.0, 1 / (self._averaging_fraction * self.count))
            torch._foreach_lerp_(_weights(self._average), _weights(self._network), weight)
        return loss

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on as if nothing had happened."""
        state = {"count": torch.tensor(self.count), **self._objective.state_dict(), **self._optimiser.state()}
        if self._average is not None:
            state |= self._average.state_dict(prefix="average.")
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.count = int(state["count"])
        self._objective.load_state_dict({name: state[name] for name in self._objective.state_dict()})
        if self._average is not None:
            self._average.load_state_dict({name: state[f"average.{name}"] for name in self._average.state_dict()})
        self._optimiser.restore(state)

    def _graphs(self, hardware: Hardware) -> CudaGraphs | None:
        return CudaGraphs() if self._optimiser.is_capturable and hardware.processes == 1 else None


class _OrdinaryStep:
    """The forward pass, the backward pass and the optimiser: the part of a step that a CUDA graph can hold."""

    def __init__(
        self, objective: Objective, optimiser: Optimiser, hardware: Hardware, batch_size: int, compiles: bool
    ) -> None:
        self._objective, self._optimiser, self._hardware, self._batch_size = objective, optimiser, hardware, batch_size
        self._forward: Any = DistributedDataParallel(objective) if hardware.processes > 1 else objective
        self._compiled: Any = torch.compile(objective, dynamic=False) if compiles else None

    def __call__(self, waveform: Tensor, targets: Targets) -> Tensor:
        try:
            forward = self._forward if self._compiled is None else self._compiled
            loss = self._compute_gradients(forward, waveform, targets)
        except Exception as error:  # compiling fails in many ways, such as for lack of Python's headers
            if self._compiled is None:
                raise
            log.warning("torch.compile failed, so the network runs without it: %s", first_line(error))
            self._compiled = None
            loss = self._compute_gradients(self._forward, waveform, targets)
        self._optimiser.step()
        return loss

    def live_state(self) -> list[list[Tensor]]:
        """The tensors that a step changes in place: weights, buffers, and the optimiser's state."""
        return [_weights(self._objective), list(self._objective.buffers()), list(self._optimiser.state().values())]

    def _compute_gradients(self, forward: Learn, waveform: Tensor, targets: Targets) -> Tensor:
        """Of the mean loss over the batch, which is also returned."""
        self._optimiser.zero_grad()
        scale = self._hardware.processes / self._batch_size  # the processes' gradients are averaged, not added
        parts, losses = self._parts(waveform), []
        for part in parts:
            with nullcontext() if part is parts[-1] else self._without_exchanging_gradients():
                with self._hardware.autocast():
                    loss = forward(waveform[part], targets.rows(part)) * scale
                loss.backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _parts(self, waveform: Tensor) -> list[slice]:
        crops, parts = len(waveform), 1
        if self._hardware.is_cpu:
            parts = max(1, min(math.ceil(waveform.numel() / _CPU_SAMPLES), crops // 2))  # batch norm needs two
        return [slice(part * crops // parts, (part + 1) * crops // parts) for part in range(parts)]

    def _without_exchanging_gradients(self) -> AbstractContextManager[None]:
        return self._forward.no_sync() if self._hardware.processes > 1 else nullcontext()


def _lay_out_filters(network: nn.Module, hardware: Hardware) -> None:
    layout = torch.channels_last if hardware.channels_last else torch.contiguous_format
    for parameter in network.parameters():
        if parameter.ndim == 4:  # `contiguous` would pass over one-channel filters, which fit either layout
            parameter.data = parameter.data.clone(memory_format=layout)


def _weights(network: nn.Module) -> list[Tensor]:
    return [parameter.detach() for parameter in network.parameters()]


def _has_compiler() -> bool:
    return bool(find_spec("triton") and shutil.which("gcc"))
