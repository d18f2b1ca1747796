"""A training step as a CUDA graph, which spares the host launching each of its hundreds of small kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from hearabouts.errors import first_line
from hearabouts.progress import log
from hearabouts.training.loop.losses import Targets

WARM_UP_STEPS = 3  # they create the optimiser's state and let cuDNN choose its kernels, which a capture cannot
# GPU kernels add in no fixed order, and Adam magnifies that noise where a gradient is nearly zero.
_LOSS_TOLERANCE = 0.01
_UPDATE_TOLERANCE = 0.1  # of the length of the step's change

Learn = Callable[[Tensor, Targets], Tensor]  # one optimiser step on a batch; gives the loss


class CudaGraphs:
    """All that `GraphedStep` asks of CUDA."""

    def get_rng_state(self) -> Tensor:
        return torch.cuda.get_rng_state()

    def set_rng_state(self, state: Tensor) -> None:
        torch.cuda.set_rng_state(state)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """PyTorch requires the steps before a capture to run on a side stream."""
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            yield
        main.wait_stream(side)

    def capture(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Record `work` without running it. Each call of the result runs it on the same memory."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        spare_generator = generator.clone_state()
        try:
            # Only this thread is recorded: others are reading the next batches.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                result = work()
        except RuntimeError:
            # A failed capture leaves its own stream current, and the generator in a state that refuses to draw.
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(spare_generator)
            raise

        def replay() -> Tensor:
            graph.replay()
            return result.clone()

        return replay


class _Snapshot(NamedTuple):
    groups: list[list[Tensor]]
    rng_state: Tensor


class GraphedStep:
    """Runs `learn` as a graph, once a replay has been seen to do what an ordinary step does.

    `state` gives the tensors that a step changes in place, in groups of like scale, such as the weights.
    """

    def __init__(self, learn: Learn, state: Callable[[], list[list[Tensor]]], graphs: CudaGraphs) -> None:
        self._learn, self._state, self._graphs = learn, state, graphs
        self._calls = 0
        self._replay: Learn | None = None

    def __call__(self, waveform: Tensor, targets: Targets) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            with self._graphs.warming_up():
                return self._learn(waveform, targets)
        if self._calls == WARM_UP_STEPS + 1:
            return self._step_and_capture(waveform, targets)
        return (self._replay or self._learn)(waveform, targets)

    def _step_and_capture(self, waveform: Tensor, targets: Targets) -> Tensor:
        """Take one ordinary step. Besides, try the graph from the same state and the same random numbers."""
        before = self._snapshot()
        loss = self._learn(waveform, targets)
        after = self._snapshot()
        try:
            replay = self._capture(waveform, targets)
            self._restore(before)
            replayed_loss = replay(waveform, targets)
            if torch.allclose(replayed_loss, loss, rtol=_LOSS_TOLERANCE) and self._has_reached(after, before):
                self._replay = replay
            else:
                log.warning("The CUDA graph does not give the result of an ordinary step, so training runs without it.")
        except RuntimeError as error:  # a user's network may ask the host for something
            log.warning("The step cannot be captured as a CUDA graph, so it runs slower: %s", first_line(error))
        self._restore(after)
        return loss

    def _capture(self, waveform: Tensor, targets: Targets) -> Learn:
        # The graph's inputs start as zeros, so that the comparison also shows that a new batch reaches it.
        graph_waveform, graph_targets = torch.zeros_like(waveform), targets.map(torch.zeros_like)
        run = self._graphs.capture(lambda: self._learn(graph_waveform, graph_targets))

        def replay(waveform: Tensor, targets: Targets) -> Tensor:
            _copy([waveform, *targets.tensors()], into=[graph_waveform, *graph_targets.tensors()])
            return run()

        return replay

    def _has_reached(self, expected: _Snapshot, start: _Snapshot) -> bool:
        return all(
            _distance(actual, wanted) <= _UPDATE_TOLERANCE * _distance(initial, wanted)
            for actual, wanted, initial in zip(self._state(), expected.groups, start.groups, strict=True)
        )

    def _snapshot(self) -> _Snapshot:
        groups = [[tensor.detach().clone() for tensor in group] for group in self._state()]
        return _Snapshot(groups, self._graphs.get_rng_state())

    def _restore(self, snapshot: _Snapshot) -> None:
        for saved, live in zip(snapshot.groups, self._state(), strict=True):
            _copy(saved, into=live)
        self._graphs.set_rng_state(snapshot.rng_state)


def _copy(sources: Sequence[Tensor], into: Sequence[Tensor]) -> None:
    for source, destination in zip(sources, into, strict=True):
        destination.detach().copy_(source)


def _distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    squares = ((one.detach().float() - other.float()).square().sum() for one, other in zip(first, second, strict=True))
    return float(sum(squares)) ** 0.5
