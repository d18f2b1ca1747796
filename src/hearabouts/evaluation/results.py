"""The results of a model on a set of clips, and the scores behind them."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from hearabouts.data.clips import Classes
from hearabouts.data.groups import group_numbers
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import Caveat, SplitMethod
from hearabouts.destinations.results import writing_result
from hearabouts.evaluation.describe import describe
from hearabouts.evaluation.events import EventEvaluation
from hearabouts.evaluation.metrics import class_metrics, compute_metrics, with_precision_interval
from hearabouts.model.results import LeftOut, Metrics, Results
from hearabouts.storage import PathLike, as_path, open_text
from hearabouts.text import cell


@dataclass(frozen=True, eq=False, repr=False)
class ScoredClips:
    """Clips, with the ensemble's and each member's (clips, classes) scores."""

    classes: Classes
    sounds: Sequence[Sound]
    scores: np.ndarray
    members: Mapping[str, np.ndarray]

    @cached_property
    def truth(self) -> np.ndarray:
        return self.classes.truth([sound.clip for sound in self.sounds])

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each clip, shared by clips that are not independent."""
        return group_numbers(self.sounds)

    def metrics(self, rows: np.ndarray | slice = slice(None)) -> Metrics:
        """The ensemble's metrics on some of the clips, by default all."""
        return compute_metrics(self.truth[rows], self.scores[rows], self.classes.labelling, self.groups[rows])


class Evaluation(Results, frozen=True, kw_only=True):
    """A model's results, with the clips and scores that they come from. `print` shows them as the command does."""

    scored: ScoredClips
    unreadable: list[str]
    inputs: Sequence[Path]  # the data and the model, which no output may replace
    detections: EventEvaluation | None = None  # what `events` comes from
    events_first: bool = False  # in the text and the report

    def with_events(self, detections: EventEvaluation, first: bool = False) -> "Evaluation":
        return replace(self, events=detections.results, detections=detections, events_first=first)

    def results(self) -> Results:
        """What a model's card stores. It holds no path."""
        return Results(**{name: getattr(self, name) for name in Results.__struct_fields__})

    def to_dict(self) -> dict[str, Any]:
        """The object that `evaluate --json` prints."""
        plain = self.results().to_dict() | {"unreadable": self.unreadable}
        if self.folds:
            metric = self.scored.classes.labelling.main_metric
            values = [getattr(fold, metric) for fold in self.folds.values()]
            plain |= {f"{metric}_mean": float(np.mean(values)), f"{metric}_std": float(np.std(values, ddof=1))}
        return plain

    def describe(self, by_member: bool = False) -> str:
        """The text that `evaluate` prints. `by_member` adds a table of the members' results."""
        return describe(self, by_member, self.events_first)

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        return f"<Evaluation of {self.clips:,} clips: {self.split}>"

    def write_clips(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a CSV with a row for each clip: its truth, the answers of ensemble and members, and all scores."""
        with writing_result(as_path(path), self.inputs, overwrite) as temporary, open_text(temporary) as file:
            csv.writer(file).writerows(_clip_rows(self.scored))


def measure(
    scored: ScoredClips,
    method: SplitMethod,
    caveats: Sequence[Caveat],
    *,
    trained_devices: Sequence[str] = (),
    left_out: Mapping[LeftOut, int] | None = None,
    unreadable: Sequence[str] = (),
    inputs: Sequence[Path] = (),
    folds: Mapping[str, ScoredClips] | None = None,
) -> Evaluation:
    truth, scores, groups, labelling = scored.truth, scored.scores, scored.groups, scored.classes.labelling
    by_class = {
        label: class_metrics(truth, scores, labelling, groups, column)
        for column, label in enumerate(scored.classes.labels)
        if truth[:, column].any()
    }
    by_device = _by_device(scored)
    return Evaluation(
        **asdict(with_precision_interval(scored.metrics(), truth, scores, groups)),
        members={name: compute_metrics(truth, own, labelling, groups) for name, own in scored.members.items()},
        by_class=by_class,
        by_device=by_device,
        split=method.text,
        split_kind=method.kind,
        optimistic=any(caveat.optimistic for caveat in caveats),
        caveats=list(dict.fromkeys(caveat.text for caveat in caveats)),
        unheard_devices=[name for name in by_device if name and trained_devices and name not in trained_devices],
        left_out=dict(left_out or {}),
        folds={name: fold.metrics() for name, fold in (folds or {}).items()},
        scored=scored,
        unreadable=list(unreadable),
        inputs=list(dict.fromkeys([*inputs, *(sound.clip.path for sound in scored.sounds)])),
    )


def _by_device(scored: ScoredClips) -> dict[str, Metrics]:
    """Clips without a recording device come last, under the empty name. Data without any device gives nothing."""
    devices = np.array([sound.clip.device for sound in scored.sounds])
    names = sorted(set(devices.tolist()), key=lambda name: (not name, name))
    return {name: scored.metrics(devices == name) for name in names} if any(names) else {}


def _clip_rows(scored: ScoredClips) -> Iterator[list[object]]:
    labels = scored.classes.labels
    yield [
        *("file", "start_s", "end_s", "label", "group", "device", "fold", "predicted", "score", "correct"),
        *(f"predicted_{name}" for name in scored.members),
        *(f"score_{label}" for label in labels),
    ]
    for row, sound in enumerate(scored.sounds):
        clip, best = sound.clip, int(scored.scores[row].argmax())
        yield [
            cell(clip.name),
            *(clip.span or ("", "")),
            *map(cell, (";".join(clip.labels), clip.group, clip.device, clip.fold, labels[best])),
            f"{scored.scores[row, best]:.6g}",
            int(scored.truth[row, best]),
            *(cell(labels[scores[row].argmax()]) for scores in scored.members.values()),
            *(f"{score:.6g}" for score in scored.scores[row]),
        ]
