"""The best checkpoints do not make the best ensemble, so combinations are searched on validation scores."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hearabouts.evaluation.metrics import figures
from hearabouts.inference.scores import to_scores
from hearabouts.model.card import Rule

_MOST_WORK = 2e8  # scores that a search through all combinations may look at


def best_combination(
    candidates: Sequence[Sequence[np.ndarray]], truth: np.ndarray, rule: Rule, multi_label: bool, may_drop: bool = False
) -> list[int | None]:
    """Pick one of each member's (clips, classes) logits, which come best first. None leaves a member out.

    All combinations are tried if they are few. Otherwise one member is changed at a time until nothing gains.
    """
    outputs = [[to_scores(c, multi_label) if rule == "mean" else c for c in member] for member in candidates]
    options: list[list[int | None]] = [[*range(len(member)), *[None] * may_drop] for member in candidates]

    def merit(choice: Sequence[int | None]) -> tuple[float, float]:
        chosen = [member[index] for member, index in zip(outputs, choice, strict=True) if index is not None]
        if not chosen:
            return -1.0, 0.0
        mean = np.mean(chosen, axis=0)
        return figures(truth, mean if rule == "mean" else to_scores(mean, multi_label), multi_label).merit

    if math.prod(map(len, options)) * max(truth.size, 100_000) <= _MOST_WORK:
        return list(max(itertools.product(*options), key=merit))
    best: list[int | None] = [0] * len(candidates)
    while True:
        before = best
        for place, own in enumerate(options):
            best = max([best, *([*best[:place], option, *best[place + 1 :]] for option in own)], key=merit)
        if best == before:
            return best
