"""One optimiser step, as fast as the hardware allows."""

import copy
import math
import shutil
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hearabouts.audio import SAMPLE_RATE
from hearabouts.inference.signal import probe
from hearabouts.progress import log
from hearabouts.training.hardware import Hardware
from hearabouts.training.objective import Objective
from hearabouts.training.optimiser import Optimiser
from hearabouts.training.recipe import MemberRecipe

_CPU_SAMPLES = 80 * SAMPLE_RATE  # a larger batch is taken in parts, which bounds a CPU run's memory
_WARM_STEPS = 3
_COMPILE_PAYS = 20_000  # steps


def rate_at(spec: MemberRecipe, progress: float) -> float:
    """The learning rate when `progress` (0 to 1) of the schedule has passed."""
    if progress < spec.warmup_share:
        return spec.rate * max(0.01, progress / spec.warmup_share)
    if spec.schedule == "cosine":
        return spec.rate * (1 + math.cos(math.pi * (progress - spec.warmup_share) / (1 - spec.warmup_share))) / 2
    return spec.rate / (1 + spec.rate_decay * int(progress * spec.epochs + 1e-9))


class Step:
    """Owns a network's optimiser and the average of its weights.

    `pretrained` names parameters that learn slower. A `student` gets its targets from `taught`.
    """

    def __init__(
        self,
        net: nn.Module,
        spec: MemberRecipe,
        hardware: Hardware,
        multi_label: bool,
        pretrained: set[str],
        steps: int = 0,
        student: bool = False,
    ) -> None:
        self.net, self.spec, self.hardware, self.count = net, spec, hardware, 0
        with torch.no_grad():
            size = net.eval()(torch.from_numpy(probe(round(spec.crop_s * SAMPLE_RATE))))[0].shape[1] if student else 0
        self._objective = Objective(net, spec, multi_label, size).to(hardware.device).train()
        for parameter in net.parameters():
            if parameter.ndim == 4:  # `to` and not `contiguous`, which would pass over one-channel filters
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(net).eval() if spec.averaging_share else None
        parameters = {name.removeprefix("net."): value for name, value in self._objective.named_parameters()}
        self.optimiser = Optimiser(parameters, spec, pretrained)
        self._graphed = self.optimiser.can_be_graphed and hardware.processes == 1
        self._graph: tuple[Any, Tensor, Tensor, Tensor] | None = None
        self._warmed = 0
        self._run: Any = self._objective
        if hardware.processes > 1:
            self._run = DistributedDataParallel(self._objective)
        elif spec.compile and self._graphed and steps >= _COMPILE_PAYS and find_spec("triton") and shutil.which("gcc"):
            self._run = torch.compile(self._objective, dynamic=False)

    @property
    def result(self) -> nn.Module:
        """The network that is validated and kept."""
        return self.net if self.average is None else self.average

    def __call__(self, waveform: Tensor, targets: Tensor, rate: float, batch: int | None = None) -> Tensor:
        """Learn from this process's share of a batch of `batch` crops. Gives the loss, without waiting for it."""
        self.count += 1
        self.optimiser.set_rate(rate)
        self.net.train()
        loss = self._on_graph(waveform, targets) if self._graphed else self._learn(waveform, targets, batch)
        if self.average is not None:
            means, values = ([each.detach() for each in net.parameters()] for net in (self.average, self.net))
            torch._foreach_lerp_(means, values, min(1.0, 1 / (self.spec.averaging_share * self.count)))
        return loss

    def _learn(self, waveform: Tensor, targets: Tensor, batch: int | None = None) -> Tensor:
        parts = 1
        if self.hardware.device.type == "cpu":
            parts = max(1, min(math.ceil(waveform.numel() / _CPU_SAMPLES), len(waveform) // 2))
        # Processes average their gradients, so each scales its sum by their number.
        scale = self.hardware.processes / (batch or len(waveform))
        self.optimiser.zero_grad()
        losses = []
        for part, (crops, wanted) in enumerate(
            zip(waveform.tensor_split(parts), targets.tensor_split(parts), strict=True)
        ):
            with self._run.no_sync() if self.hardware.processes > 1 and part < parts - 1 else nullcontext():
                with self.hardware.autocast():
                    loss = self._run(crops, wanted) * scale
                loss.backward()
            losses.append(loss.detach())
        self.optimiser.step()
        return torch.stack(losses).sum()

    def _on_graph(self, waveform: Tensor, targets: Tensor) -> Tensor:
        """Warm up on a side stream, record the whole step once, and from then on replay it."""
        if self._warmed < _WARM_STEPS:
            self._warmed += 1
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                try:
                    loss = self._learn(waveform, targets)
                except Exception as error:  # compiling fails in many ways, such as for lack of Python's headers
                    if self._run is self._objective:
                        raise
                    log.warning("torch.compile failed, so the network runs without it: %.200s", error)
                    self._run = self._objective
                    loss = self._learn(waveform, targets)
            torch.cuda.current_stream().wait_stream(side)
            return loss
        if self._graph is None:
            graph, inputs = torch.cuda.CUDAGraph(), (waveform.clone(), targets.clone())
            self.optimiser.zero_grad()
            stream = torch.cuda.current_stream()
            try:
                # Only this thread is recorded: others are reading the next batches.
                with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                    self._graph = (graph, *inputs, self._learn(*inputs))
            except RuntimeError as error:  # a user's network may ask the host for something
                log.warning("The step cannot be recorded as a CUDA graph, so it runs slower: %s", error)
                torch.cuda.set_stream(stream)
                self._graph, self._graphed = None, False
                return self._learn(waveform, targets)
        graph, held_waveform, held_targets, loss = self._graph
        held_waveform.copy_(waveform)
        held_targets.copy_(targets)
        graph.replay()
        return loss.clone()

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on as if nothing had happened."""
        tensors = {"count": torch.tensor(self.count), **self._objective.state_dict(), **self.optimiser.state()}
        return tensors | (self.average.state_dict(prefix="average.") if self.average else {})

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.count = int(tensors["count"])
        for prefix, net in (("", self._objective), ("average.", self.average)):
            if net is not None:
                net.load_state_dict({name: tensors[prefix + name] for name in net.state_dict()})
        self.optimiser.restore(tensors)
