"""What a data set holds, and what is wrong with it, before a long run."""

import os
from collections import Counter
from dataclasses import dataclass

from hearabouts.data.cache import decode_clips
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.splits import split_off_test, unmeasured
from hearabouts.text import counted, one_line, table


@dataclass
class Inspection:
    layout: str
    multi_label: bool
    clips: int
    hours: float
    shortest_s: float
    longest_s: float
    groups: int
    classes: dict[str, dict[str, float]]  # clips, minutes and groups of each
    devices: dict[str, int]
    folds: dict[str, int]
    splits: dict[str, int]
    silent: int
    unreadable: list[str]
    problems: list[str]

    def __str__(self) -> str:
        kind = counted(len(self.classes), "class") + ", several a clip" * self.multi_label
        lines = [
            f"{self.layout}: {counted(self.clips, 'clip')}, {self.hours:.2f} hours, {kind}, "
            f"{counted(self.groups, 'group')}. Clips last {self.shortest_s:.2f} to {self.longest_s:.2f} s.",
            "",
        ]
        rows = [[name, c["clips"], f"{c['minutes']:.1f}", c["groups"]] for name, c in self.classes.items()]
        lines += [table([["class", "clips", "minutes", "groups"], *rows]), ""]
        for title, counts in (("Devices", self.devices), ("Folds", self.folds), ("Splits", self.splits)):
            if counts:
                lines.append(one_line(f"{title}: {', '.join(f'{name} ({n:,})' for name, n in counts.items())}"))
        found = [*(f"Unreadable: {problem}" for problem in self.unreadable), *self.problems]
        return "\n".join([*lines, *(f"- {one_line(line)}" for line in found)] if found else [*lines, "No problems."])


def inspect(data: str | os.PathLike[str]) -> Inspection:
    """Read and decode a data set, and describe it. The decoded audio stays in the cache for `train`."""
    dataset = read_dataset(data)
    decoded = decode_clips(dataset.clips)
    sounds = decoded.sounds
    clips: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    groups: dict[str, set[str]] = {}
    for sound in sounds:
        clips.update(sound.clip.labels)
        seconds.update(dict.fromkeys(sound.clip.labels, sound.seconds))
        for label in sound.clip.labels:
            groups.setdefault(label, set()).add(sound.clip.group or (str(sound.clip.path) if sound.clip.span else ""))
    problems = [*dataset.notes, *decoded.problems()]
    if len(clips) < 2:
        problems.append("There are fewer than two classes, so nothing can be trained.")
    else:
        split = split_off_test(dataset, [s for s in sounds if s.clip.part != "unused"], None, 0.2, 0)
        problems += [*split.notes, *split.caveats, *unmeasured(split)]

    def count(name: str) -> dict[str, int]:
        return dict(sorted(Counter(filter(None, (getattr(sound.clip, name) for sound in sounds))).items()))

    return Inspection(
        layout=dataset.layout,
        multi_label=dataset.multi_label,
        clips=len(sounds),
        hours=sum(sound.seconds for sound in sounds) / 3600,
        shortest_s=min((sound.seconds for sound in sounds), default=0.0),
        longest_s=max((sound.seconds for sound in sounds), default=0.0),
        groups=len(set().union(*groups.values()) - {""}),
        classes={
            label: {"clips": clips[label], "minutes": seconds[label] / 60, "groups": len(groups[label] - {""})}
            for label in sorted(clips)
        },
        devices=count("device"),
        folds=count("fold"),
        splits=count("part"),
        silent=len(decoded.silent),
        unreadable=decoded.unreadable,
        problems=problems,
    )
