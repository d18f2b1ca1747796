"""Clips from one recorder on one day share a background, so they are a group where the user gave none."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from hearabouts.audio.clock import read_stamp
from hearabouts.data.clips import Dataset
from hearabouts.text import label_key

_FEWEST_DAYS = 3  # a class needs a group each to train, validate and test on


def recorder_days(paths: Iterable[Path]) -> dict[Path, str]:
    """The recorder and the date of those files that have a time stamp."""
    # Remarks on a clock are dropped, as even an unset one tells which files were recorded together.
    stamps = ((path, read_stamp(path, note=lambda _: None)) for path in set(paths) if os.access(path, os.R_OK))
    return {path: f"{stamp.recorder} {stamp.start.date()}".strip() for path, stamp in stamps if stamp}


def group_by_day(dataset: Dataset, days: Mapping[Path, str]) -> Dataset:
    """Make each of the `days` a group, unless that leaves half of the classes with too few groups to split."""
    if not days:
        return dataset
    dated = dataset.with_each_clip(lambda clip: replace(clip, day=days[clip.path]) if clip.path in days else clip)
    with_days: dict[str, set[object]] = defaultdict(set)
    without_days: dict[str, set[object]] = defaultdict(set)
    for clip in dated.clips:
        for label in clip.labels:
            with_days[label].add(clip.group or clip.day or clip.path)
            without_days[label].add(clip.group or clip.path)
    starved = [label for label in with_days if len(with_days[label]) < min(_FEWEST_DAYS, len(without_days[label]))]
    if 2 * len(starved) >= len(with_days):
        note = "There are too few recorders and days to split by, so time stamps give no groups."
        return dated.with_notes(note)
    # Written as a table's groups are read, so that a table can name the same day.
    grouped = dated.with_each_clip(lambda clip: replace(clip, group=clip.group or label_key(clip.day)))
    return grouped.with_notes("Clips from one recorder on one day are a group.")
