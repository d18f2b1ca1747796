"""The best checkpoints do not make the best ensemble, so combinations are searched on validation scores."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hearabouts.evaluation.metrics import compute_metrics
from hearabouts.labelling import Labelling
from hearabouts.model.card import Rule

_MOST_WORK = 2e8  # how many scores a search through all combinations may look at
_LEAST_WORK = 100_000  # numpy's overhead makes any one combination cost about as much as this many scores


def best_combination(
    candidates: Sequence[Sequence[np.ndarray]],
    truth: np.ndarray,
    rule: Rule,
    labelling: Labelling,
    may_drop: bool = False,
) -> list[int | None]:
    """Pick one of each member's (clips, classes) logits, which come best first. None leaves a member out.

    All combinations are tried if they are few. Otherwise one member is changed at a time until nothing gains.
    """
    outputs = [[labelling.to_scores(logits) if rule == "mean" else logits for logits in own] for own in candidates]
    options: list[list[int | None]] = [list(range(len(own))) for own in candidates]
    if may_drop:
        options = [[*own, None] for own in options]

    def rank(choice: Sequence[int | None]) -> tuple[float, float]:
        chosen = [own[index] for own, index in zip(outputs, choice, strict=True) if index is not None]
        if not chosen:
            return -1.0, 0.0
        mean = np.mean(chosen, axis=0)
        return compute_metrics(truth, mean if rule == "mean" else labelling.to_scores(mean), labelling).rank

    if math.prod(map(len, options)) * max(truth.size, _LEAST_WORK) <= _MOST_WORK:
        return list(max(itertools.product(*options), key=rank))
    best: list[int | None] = [0] * len(candidates)
    while True:
        before = best
        for place, own in enumerate(options):
            variants = ([*best[:place], option, *best[place + 1 :]] for option in own)
            best = max([best, *variants], key=rank)
        if best == before:
            return best
