"""What a data set holds, and what is wrong with it, before a long run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.formats.layouts import Columns, PathLike, read_dataset
from hearabouts.data.groups import group_numbers, has_real_group
from hearabouts.data.problems import audio_problems
from hearabouts.data.splits import split_off_test, untested_classes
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
        kind = counted(len(self.classes), "class")
        if self.multi_label:
            kind += ", several a clip"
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


def inspect(data: PathLike | Sequence[PathLike], *, columns: Columns = ()) -> Inspection:
    """Read and decode a data set, and describe it. The decoded audio stays in the cache for `train`."""
    dataset = read_dataset(data, columns)
    decoded = decode_clips(dataset.clips)
    sounds = decoded.sounds
    clips: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    groups: dict[str, set[int]] = defaultdict(set)
    for sound, group, is_real in zip(sounds, group_numbers(sounds).tolist(), has_real_group(sounds), strict=True):
        clips.update(sound.clip.labels)
        seconds.update(dict.fromkeys(sound.clip.labels, sound.seconds))
        for label in sound.clip.labels:
            if is_real or sound.clip.span:
                groups[label].add(group)
    problems = [*dataset.notes, *audio_problems(decoded)]
    if len(clips) < 2:
        problems.append("There are fewer than two classes, so nothing can be trained.")
    else:
        split = split_off_test(dataset, [s for s in sounds if s.clip.part != "unused"], None, 0.2, 0)
        problems += [*split.notes, *(caveat.text for caveat in (*split.caveats, *untested_classes(split)))]

    def count(name: str) -> dict[str, int]:
        return dict(sorted(Counter(filter(None, (getattr(sound.clip, name) for sound in sounds))).items()))

    return Inspection(
        layout=dataset.layout,
        multi_label=dataset.multi_label,
        clips=len(sounds),
        hours=sum(sound.seconds for sound in sounds) / 3600,
        shortest_s=min((sound.seconds for sound in sounds), default=0.0),
        longest_s=max((sound.seconds for sound in sounds), default=0.0),
        groups=len(set().union(*groups.values())),
        classes={
            label: {"clips": clips[label], "minutes": seconds[label] / 60, "groups": len(groups[label])}
            for label in sorted(clips)
        },
        devices=count("device"),
        folds=count("fold"),
        splits=count("part"),
        silent=len(decoded.silent),
        unreadable=decoded.unreadable,
        problems=problems,
    )
