"""How far training has come, by its steps or by the clock, and the learning rate there."""

import math
import time

from hearabouts.training.recipes.schema import MemberRecipe


def learning_rate_at(recipe: MemberRecipe, progress: float) -> float:
    """`progress` is the fraction of the schedule that has passed."""
    if progress < recipe.warmup_share:
        return recipe.rate * max(0.01, progress / recipe.warmup_share)
    if recipe.schedule == "cosine":
        after_warm_up = (progress - recipe.warmup_share) / (1 - recipe.warmup_share)
        return recipe.rate * (1 + math.cos(math.pi * after_warm_up)) / 2
    epochs_done = int(progress * recipe.epochs + 1e-9)
    return recipe.rate / (1 + recipe.rate_decay * epochs_done)


class TimedSchedule:
    """Progress from `start` to `end` that follows the monotonic clock up to a deadline.

    The first `setup_steps` compile, choose kernels and capture graphs. They do not count, and the whole schedule runs
    in the time that they leave.
    """

    def __init__(self, start: float, end: float, deadline: float, setup_steps: int) -> None:
        self._start, self._end, self._deadline = start, end, deadline
        self._setup_steps_left = setup_steps
        self._started_at = time.monotonic()

    def after_step(self, reserved_s: float) -> float:
        """The progress, if `reserved_s` must be left for the last validation and checkpoint."""
        now, stop_at = time.monotonic(), self._deadline - reserved_s
        if now >= stop_at:
            return self._end
        if self._setup_steps_left:
            self._setup_steps_left -= 1
            self._started_at = now
        return self._start + (self._end - self._start) * (now - self._started_at) / (stop_at - self._started_at)


class Throttle:
    """A context around recurring work. It is due when training has run `patience` times as long as it last took."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.last_s = 0.0
        self._started_at = self._ended_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._ended_at >= self._patience * self.last_s

    def __enter__(self) -> None:
        self._started_at = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended_at = time.monotonic()
        self.last_s = self._ended_at - self._started_at
