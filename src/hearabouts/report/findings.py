"""What the report shows, worked out from the scores. Every list is bounded, whatever the number of classes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from hearabouts.data.cache import Sound
from hearabouts.evaluation.metrics import reliability
from hearabouts.evaluation.results import Scored

_MATRIX_CLASSES = 50
_MOST_CONFUSED = 30
_EXAMPLES = 9
_SUSPECT_SCORE = 0.8
_CURVE_POINTS = 300


@dataclass
class Example:
    sound: Sound
    name: str
    guess: str
    score: float
    members: dict[str, str]


def _is_right(scored: Scored, scores: np.ndarray) -> np.ndarray:
    """Whether the best guess is among a clip's labels."""
    return scored.truth[np.arange(len(scores)), scores.argmax(1)]


def confusion(scored: Scored) -> dict[str, Any]:
    """Counts of (label, best guess). Past 50 classes, the matrix keeps those in the commonest confusions."""
    guesses, right = scored.scores.argmax(1), _is_right(scored, scored.scores)
    counts: dict[tuple[int, int], int] = defaultdict(int)
    for row, column in zip(*np.nonzero(scored.truth), strict=True):
        if not right[row] or column == guesses[row]:
            counts[int(column), int(guesses[row])] += 1
    worst = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair])
    shown = list(range(len(scored.labels)))
    if len(shown) > _MATRIX_CLASSES:
        shown = sorted(list(dict.fromkeys([*(index for pair in worst for index in pair), *shown]))[:_MOST_CONFUSED])
    totals = scored.truth.sum(0)
    return {
        "labels": [scored.labels[index] for index in shown],
        "is_part": len(shown) < len(scored.labels),
        "rows": [[(n := counts.get((i, j), 0), n / max(totals[i], 1)) for j in shown] for i in shown],
        "worst": [(scored.labels[i], scored.labels[j], counts[i, j], totals[i]) for i, j in worst[:8]],
    }


def disagreement(scored: Scored) -> dict[str, Any] | None:
    if len(scored.members) < 2:
        return None
    guesses = np.stack([scores.argmax(1) for scores in scored.members.values()])
    split, right = (guesses != guesses[0]).any(0), _is_right(scored, scored.scores)
    rights = np.stack([_is_right(scored, scores) for scores in scored.members.values()])
    shares = scored.truth[split].sum(0) / np.maximum(scored.truth.sum(0), 1)
    return {
        "clips": int(split.sum()),
        "right_when_split": float(right[split].mean()) if split.any() else None,
        "right_when_agreed": float(right[~split].mean()) if not split.all() else None,
        "alone_right": dict(zip(scored.members, (rights & (rights.sum(0) == 1)).sum(1).tolist(), strict=True)),
        "outvoted": dict(zip(scored.members, (guesses != scored.scores.argmax(1)).sum(1).tolist(), strict=True)),
        "classes": [(scored.labels[i], float(shares[i])) for i in np.argsort(-shares, kind="stable")[:5] if shares[i]],
    }


def calibration(scored: Scored) -> list[tuple[int, float, float]]:
    if scored.multi_label:
        return reliability(scored.scores.ravel(), scored.truth.ravel(), 10)
    return reliability(scored.scores.max(1), _is_right(scored, scored.scores), 10)


def mistakes(scored: Scored) -> tuple[list[Example], list[Example]]:
    """Likely wrong labels, on which all members agree with confidence, and the most confident other mistakes."""
    guesses, best = scored.scores.argmax(1), scored.scores.max(1)
    agreed = np.all([scores.argmax(1) == guesses for scores in scored.members.values()], axis=0)
    wrong = [row for row in np.argsort(-best, kind="stable") if not scored.truth[row, guesses[row]]]
    suspect = agreed & (best >= _SUSPECT_SCORE)
    suspects = [row for row in wrong if suspect[row]][:_EXAMPLES]

    def example(row: int) -> Example:
        sound = scored.sounds[row]
        written = PureWindowsPath(sound.clip.name)  # the report gets shared, so it names no whole path
        name = written.name if written.anchor else sound.clip.name
        members = {name: scored.labels[scores[row].argmax()] for name, scores in scored.members.items()}
        return Example(sound, name, scored.labels[guesses[row]], float(best[row]), members)

    return list(map(example, suspects)), list(map(example, [row for row in wrong if row not in suspects][:_EXAMPLES]))


def curves(epochs: Sequence[Mapping[str, str]], chosen: Mapping[str, int | None]) -> list[dict[str, Any]]:
    """For each member, its training loss and its main held-out figure by epoch, on axes from 0 to 1."""
    found = []
    for name in dict.fromkeys(row["member"] for row in epochs):
        rows = [row for row in epochs if row["member"] == name]
        last, top = int(rows[-1]["epoch"]), max(float(row["training_loss"]) for row in rows) or 1
        column = next((key for key in rows[0] if key.endswith(("n_accuracy", "t_accuracy", "precision"))), "")
        lines = {}
        for line, key, scale in (("loss", "training_loss", top), ("figure", column, 1)):
            points = [(int(row["epoch"]) / last, float(row[key]) / scale) for row in rows if row.get(key)]
            lines[line] = points[:: 1 + len(points) // _CURVE_POINTS]
        found.append(
            {
                "name": name,
                "epochs": last,
                "top": top,
                "title": column.replace("_", " "),
                "chosen": chosen.get(name),
                **lines,
            }
        )
    return found
