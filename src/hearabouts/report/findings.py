"""What the report shows, worked out from the scores. Every list is bounded, whatever the number of classes."""

from collections import Counter
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from hearabouts.data.sounds import Sound
from hearabouts.evaluation.metrics import ConfidenceBin, reliability, top_is_right
from hearabouts.evaluation.results import ScoredClips

_LARGEST_MATRIX = 50  # in classes
_REDUCED_MATRIX = 30
_LISTED_CONFUSIONS = 8
_LISTED_CLASSES = 5
_EXAMPLES = 9
_LISTED_SUSPECTS = 200
SUSPECT_SCORE = 0.8


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    rows: list[list[tuple[int, float]]]  # each cell's clips, and their fraction of the row's class
    commonest: list[tuple[str, str, int, int]]  # label, prediction, such clips, all clips of that label

    @property
    def most_digits(self) -> int:
        return max(len(str(count)) for row in self.rows for count, _ in row)


@dataclass(frozen=True)
class Disagreement:
    clips: int
    accuracy_when_split: float | None
    accuracy_when_agreed: float | None
    alone_right: dict[str, int]  # by member
    overruled: dict[str, int]
    classes: list[tuple[str, float]]  # the fraction of each one's clips on which the members differ


@dataclass(frozen=True)
class Example:
    sound: Sound
    name: str
    predicted: str
    score: float
    members: dict[str, str]


@dataclass(frozen=True)
class Mistakes:
    """The clips whose top prediction is not among their labels. Each list starts with the most confident."""

    suspect_count: int  # likely wrong labels: all members agree on another one, with confidence
    suspects: list[Example]
    further_suspects: list[Example]  # shown without their audio
    other_count: int
    others: list[Example]


def confusion(scored: ScoredClips) -> Confusion:
    """Counts of (label, top prediction). With many classes, the matrix keeps those in the commonest confusions."""
    labels, predicted = scored.classes.labels, scored.scores.argmax(1)
    is_right = top_is_right(scored.truth, scored.scores)
    counts: Counter[tuple[int, int]] = Counter()
    for row, column in zip(*np.nonzero(scored.truth), strict=True):
        if not is_right[row] or column == predicted[row]:  # a clip's other true labels were not confused with anything
            counts[int(column), int(predicted[row])] += 1
    errors = [(true, found) for (true, found), _ in counts.most_common() if true != found]
    shown = list(range(len(labels)))
    if len(shown) > _LARGEST_MATRIX:
        most_confused_first = dict.fromkeys([*(column for pair in errors for column in pair), *shown])
        shown = sorted(list(most_confused_first)[:_REDUCED_MATRIX])
    totals = scored.truth.sum(0)
    return Confusion(
        labels=[labels[column] for column in shown],
        rows=[[(counts[i, j], counts[i, j] / max(totals[i], 1)) for j in shown] for i in shown],
        commonest=[(labels[i], labels[j], counts[i, j], totals[i]) for i, j in errors[:_LISTED_CONFUSIONS]],
    )


def disagreement(scored: ScoredClips) -> Disagreement | None:
    if len(scored.members) < 2:
        return None
    predicted = np.stack([scores.argmax(1) for scores in scored.members.values()])
    is_split, is_right = (predicted != predicted[0]).any(0), top_is_right(scored.truth, scored.scores)
    member_is_right = np.stack([top_is_right(scored.truth, scores) for scores in scored.members.values()])
    alone_right = (member_is_right & (member_is_right.sum(0) == 1)).sum(1)
    overruled = (predicted != scored.scores.argmax(1)).sum(1)
    fractions = scored.truth[is_split].sum(0) / np.maximum(scored.truth.sum(0), 1)
    most_split = np.argsort(-fractions, kind="stable")[:_LISTED_CLASSES]
    return Disagreement(
        clips=int(is_split.sum()),
        accuracy_when_split=float(is_right[is_split].mean()) if is_split.any() else None,
        accuracy_when_agreed=None if is_split.all() else float(is_right[~is_split].mean()),
        alone_right=dict(zip(scored.members, alone_right.tolist(), strict=True)),
        overruled=dict(zip(scored.members, overruled.tolist(), strict=True)),
        classes=[(scored.classes.labels[i], float(fractions[i])) for i in most_split if fractions[i]],
    )


def calibration(scored: ScoredClips) -> list[ConfidenceBin]:
    return reliability(*scored.classes.labelling.confidences(scored.truth, scored.scores), bins=10)


def mistakes(scored: ScoredClips) -> Mistakes:
    predicted, top_scores = scored.scores.argmax(1), scored.scores.max(1)
    all_agree = np.all([scores.argmax(1) == predicted for scores in scored.members.values()], axis=0)
    is_suspect = all_agree & (top_scores >= SUSPECT_SCORE)
    wrong = [row for row in np.argsort(-top_scores, kind="stable") if not scored.truth[row, predicted[row]]]
    suspects = [row for row in wrong if is_suspect[row]]
    others = [row for row in wrong if not is_suspect[row]]
    return Mistakes(
        suspect_count=len(suspects),
        suspects=[_example(scored, row) for row in suspects[:_EXAMPLES]],
        further_suspects=[_example(scored, row) for row in suspects[_EXAMPLES:_LISTED_SUSPECTS]],
        other_count=len(others),
        others=[_example(scored, row) for row in others[:_EXAMPLES]],
    )


def shown_name(name: str) -> str:
    """The report gets shared, so it holds no absolute path."""
    written = PureWindowsPath(name)  # it splits at either kind of slash
    return written.name if written.anchor else name


def _example(scored: ScoredClips, row: int) -> Example:
    sound, labels = scored.sounds[row], scored.classes.labels
    return Example(
        sound=sound,
        name=shown_name(sound.clip.name),
        predicted=labels[scored.scores[row].argmax()],
        score=float(scored.scores[row].max()),
        members={name: labels[scores[row].argmax()] for name, scores in scored.members.items()},
    )
