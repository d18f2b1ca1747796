"""The figures of a model on a set of clips, and the scores behind them."""

import csv
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hearabouts.data.cache import Sound
from hearabouts.data.clips import targets
from hearabouts.data.splits import units
from hearabouts.evaluation.metrics import Figures, figures, precision_interval
from hearabouts.storage import replacing
from hearabouts.text import cell, counted, percent, table


@dataclass
class Scored:
    """Clips, with the ensemble's and each member's (clips, classes) scores."""

    labels: list[str]
    multi_label: bool
    sounds: Sequence[Sound]
    scores: np.ndarray
    members: dict[str, np.ndarray]
    truth: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.truth = targets([sound.clip for sound in self.sounds], self.labels)

    @property
    def groups(self) -> np.ndarray:
        """A number for each clip, shared by clips that are not independent."""
        groups = np.zeros(len(self.sounds), int)
        for number, unit in enumerate(units(self.sounds)):
            groups[unit] = number
        return groups


@dataclass(kw_only=True)
class Evaluation(Figures):
    members: dict[str, Figures]
    by_class: dict[str, Figures]
    by_device: dict[str, Figures]
    scored: Scored = field(repr=False)
    split: str  # how the clips were chosen
    caveats: list[str] = field(default_factory=list)
    unheard_devices: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    folds: dict[str, Figures] = field(default_factory=dict)  # from `crossval`

    @property
    def optimistic(self) -> bool:
        return any("optimistic" in caveat for caveat in self.caveats)

    def to_dict(self) -> dict[str, Any]:
        plain = super().to_dict()
        for name in ("members", "by_class", "by_device", *(["folds"] if self.folds else [])):
            plain[name] = {key: value.to_dict() for key, value in getattr(self, name).items()}
        if self.folds:
            main = "mean_average_precision" if self.scored.multi_label else "accuracy"
            values = [getattr(fold, main) for fold in self.folds.values()]
            plain |= {f"{main}_mean": float(np.mean(values)), f"{main}_std": float(np.std(values, ddof=1))}
        names = ("split", "optimistic", "caveats", "unheard_devices", "left_out", "unreadable")
        return plain | {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        return describe(self.to_dict())

    def write_clips(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV with a row for each clip: its truth, the answers of ensemble and members, and all scores."""
        scored = self.scored
        head = ["file", "start_s", "end_s", "label", "group", "device", "fold", "predicted", "score", "correct"]
        head += [*(f"predicted_{name}" for name in scored.members), *(f"score_{label}" for label in scored.labels)]
        with replacing(Path(path)) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(head)
            for row, sound in enumerate(scored.sounds):
                clip, best = sound.clip, int(scored.scores[row].argmax())
                texts = (";".join(clip.labels), clip.group, clip.device, clip.fold, scored.labels[best])
                writer.writerow(
                    [cell(clip.name), *(clip.span or ("", "")), *map(cell, texts)]
                    + [f"{scored.scores[row, best]:.6g}", int(scored.truth[row, best])]
                    + [cell(scored.labels[scores[row].argmax()]) for scores in scored.members.values()]
                    + [f"{score:.6g}" for score in scored.scores[row]]
                )


def measure(scored: Scored, split: str, caveats: Sequence[str], heard_devices: Sequence[str] = ()) -> Evaluation:
    truth, scores, multi = scored.truth, scored.scores, scored.multi_label
    groups = scored.groups

    def of(rows: np.ndarray) -> Figures:
        return figures(truth[rows], scores[rows], multi, groups[rows])

    def of_class(column: int) -> Figures:
        if not multi:
            return of(truth[:, column])
        result = figures(truth[:, [column]], scores[:, [column]], multi)
        result.clips = int(truth[:, column].sum())
        return result

    whole = figures(truth, scores, multi, groups)
    if multi:
        whole.mean_average_precision_interval = precision_interval(truth, scores, groups)
    devices = np.array([sound.clip.device for sound in scored.sounds])
    names = sorted(set(devices.tolist()) - {""})
    return Evaluation(
        **vars(whole),
        members={name: figures(truth, values, multi, groups) for name, values in scored.members.items()},
        by_class={label: of_class(column) for column, label in enumerate(scored.labels) if truth[:, column].any()},
        by_device={name: of(devices == name) for name in names},
        scored=scored,
        split=split,
        caveats=list(dict.fromkeys(caveats)),
        unheard_devices=[name for name in names if heard_devices and name not in heard_devices],
    )


LEFT_OUT = {
    "seen": "that the model was trained or selected on",
    "seen_group": "from groups that the model was trained on",
    "silent": "of digital silence",
    "unreadable": "that cannot be read",
}


def headline(plain: Mapping[str, Any]) -> str:
    """One line from `Evaluation.to_dict`."""
    main = "accuracy" if "accuracy" in plain else "mean_average_precision"
    low, high = plain[f"{main}_interval"]
    mark = " (optimistic)" if plain["optimistic"] else ""
    return (
        f"{main.replace('_', ' ').capitalize()} {percent(plain[main])}{mark}, 95 % interval {100 * low:.1f} to "
        f"{percent(high)}, on {plain['clips']:,} clips: {plain['split']}."
    )


def figures_table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    def spread(row: Mapping[str, Any]) -> str:
        return "{:.1f} to {:.1f}".format(*(100 * edge for edge in row["accuracy_interval"]))

    if not any("accuracy" in row for row in rows.values()):
        body = (
            [name, r["clips"], percent(r["mean_average_precision"]), f"{r['log_loss']:.3f}"] for name, r in rows.items()
        )
        return table([[title, "clips", "mean average precision", "log loss"], *body])
    body = (
        [name, r["clips"], percent(r["accuracy"]), spread(r), percent(r["macro_accuracy"]), f"{r['log_loss']:.3f}"]
        for name, r in rows.items()
    )
    return table([[title, "clips", "accuracy", "95 % interval", "class mean", "log loss"], *body])


def remarks(plain: Mapping[str, Any]) -> list[str]:
    left_out = (
        f"Left out: {counted(count, 'clip')} {LEFT_OUT[why]}." for why, count in plain["left_out"].items() if count
    )
    return [*left_out, *plain["caveats"]]


def describe(plain: Mapping[str, Any]) -> str:
    """`Evaluation.to_dict` as text."""
    parts = [figures_table("class", plain["by_class"])]
    if devices := plain["by_device"]:
        unheard = plain["unheard_devices"]
        parts.append(figures_table("device", {f"{n} (unheard)" if n in unheard else n: r for n, r in devices.items()}))
    if "folds" in plain:
        main = "accuracy" if "accuracy" in plain else "mean_average_precision"
        spread = (
            f"Mean of the folds {percent(plain[f'{main}_mean'])}, standard deviation {100 * plain[f'{main}_std']:.1f}."
        )
        parts += [figures_table("fold", plain["folds"]), spread]
    parts.append(figures_table("member", {**plain["members"], "ensemble": plain}))
    return "\n\n".join([*parts, "\n".join([headline(plain), *remarks(plain)])])
