"""What a data set holds, and what is wrong with it, before a long run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hearabouts.audio.decode import stated_seconds
from hearabouts.audio.files import is_audio, walk
from hearabouts.data import spans
from hearabouts.data.annotated import annotated_recordings
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip, ColumnUse, Dataset, Omission, describe_omissions, labels_of
from hearabouts.data.formats.columns import Columns
from hearabouts.data.formats.folders import CLASS_FOLDERS, NoLabelsError, unlabelled_recording
from hearabouts.data.formats.layouts import paths_of, read_dataset
from hearabouts.data.groups import group_numbers, has_real_group
from hearabouts.data.problems import audio_problems
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import split_off_test, untested_classes
from hearabouts.data.survey import Recorder, Survey, describe_gaps, is_storage_folder, survey
from hearabouts.errors import some
from hearabouts.progress import duration
from hearabouts.storage import PathLike
from hearabouts.text import counted, one_line, table

_TEST_FRACTION = 0.2
_MOST_RECORDER_HOURS = 24  # of a recorder's whole files, beyond which their folders are likelier sites than classes
_SHORTEST_RECORDER_FILE_S = 30


@dataclass(frozen=True)
class TableColumns:
    """How the columns were read, in tables that have the same ones."""

    tables: list[str]
    roles: dict[str, str]  # the heading that has each role
    unused: list[str]

    def __str__(self) -> str:
        roles = ", ".join(f"'{heading}' as {role}" for role, heading in self.roles.items())
        unused = f" Not used: {some(self.unused, 12)}." if self.unused else ""
        return f"Columns of {some(self.tables, 1)}: {roles}.{unused}"


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found. `print` shows it as the command does, and its fields are the keys of `--json`."""

    layout: str
    clips: int
    hours: float
    shortest_s: float
    longest_s: float
    silent: int
    unreadable: list[str]
    problems: list[str]
    left_out: list[dict[str, str]]  # the `what`, `reason` and `name` of each row, file and recording that is not used
    multi_label: bool = False
    groups: int = 0
    classes: dict[str, dict[str, float]] = field(default_factory=dict)  # clips, minutes and groups of each
    devices: dict[str, int] = field(default_factory=dict)
    folds: dict[str, int] = field(default_factory=dict)
    splits: dict[str, int] = field(default_factory=dict)
    columns: list[TableColumns] = field(default_factory=list)
    labelled: bool = True
    recorders: dict[str, Recorder] = field(default_factory=dict)  # of recordings that were not decoded
    annotated_recordings: int = 0  # how many are annotated with events
    events: int = 0  # in those
    background_s: float = 0.0  # what is marked as background or lies between events, by the files' headers

    def __str__(self) -> str:
        lines = self._describe_classes() if self.labelled else self._describe_recordings()
        lines += self._describe_recorders()
        found = [*(f"Unreadable: {problem}" for problem in self.unreadable), *self.problems]
        return "\n".join([*lines, *([f"- {one_line(line)}" for line in found] or ["No problems."])])

    def _describe_classes(self) -> list[str]:
        kind = counted(len(self.classes), "class")
        if self.multi_label:
            kind += ", several a clip"
        rows = [[name, c["clips"], f"{c['minutes']:.1f}", c["groups"]] for name, c in self.classes.items()]
        lines = [
            f"{self.layout}: {counted(self.clips, 'clip')}, {self.hours:.2f} hours, {kind}, "
            f"{counted(self.groups, 'group')}. Clips last {self.shortest_s:.2f} to {self.longest_s:.2f} s.",
            "",
            table([["class", "clips", "minutes", "groups"], *rows]),
            "",
            *self._describe_events(),
            *(one_line(str(columns)) for columns in self.columns),
        ]
        for title, counts in (("Devices", self.devices), ("Folds", self.folds), ("Splits", self.splits)):
            if counts:
                lines.append(one_line(f"{title}: {', '.join(f'{name} ({n:,})' for name, n in counts.items())}"))
        return lines

    def _describe_events(self) -> list[str]:
        lines = []
        if self.annotated_recordings:
            lines.append(
                f"Annotated with events: {counted(self.events, 'event')} in "
                f"{counted(self.annotated_recordings, 'recording')}. What lies between them is background."
            )
        if self.background_s:
            lines.append(f"Background: {duration(self.background_s)}.")
        return lines

    def _describe_recordings(self) -> list[str]:
        return [
            f"{self.layout}: {counted(self.clips, 'recording')}, {self.hours:.2f} hours. "
            f"They last {self.shortest_s:.2f} to {self.longest_s:.2f} s.",
            "",
        ]

    def _describe_recorders(self) -> list[str]:
        rows = [
            [name, own.recordings, f"{own.hours:.2f}", own.first, own.last, own.days, len(own.gaps)]
            for name, own in self.recorders.items()
        ]
        return [table([["recorder", "recordings", "hours", "from", "to", "days", "gaps"], *rows]), ""] if rows else []


def inspect(data: PathLike | Sequence[PathLike], *, columns: Columns = ()) -> Inspection:
    """Describe a data set, or recordings that have no labels.

    Labelled clips are decoded, and stay in the cache for `train`. `columns` says which column of a table has which
    role, as {"label": "species"} or ["label=species"].
    """
    paths = paths_of(data)
    try:
        dataset = read_dataset(paths, columns)
    except NoLabelsError as error:
        omissions = [_omissions_if_unlabelled(path) for path in paths] if paths[1:] else [error.omissions]
        if None in omissions:
            raise
        return _inspect_recordings(paths, [omission for own in omissions for omission in own or ()])
    if _is_storage(dataset):
        found = _inspect_recordings(paths, _omitted_regardless(dataset))
        note = f"The folders {some(labels_of(dataset.clips))} are named as recorders name theirs, and not as classes."
        return replace(found, problems=[note, *found.problems])
    return _with_events(_inspect_archive(dataset) if _may_be_archive(dataset) else _inspect_clips(dataset), dataset)


def _with_events(found: Inspection, dataset: Dataset) -> Inspection:
    recordings = annotated_recordings(dataset)
    background = _spans_by_file([*dataset.background, *(gap for own in recordings for gap in own.gaps())])
    labelled = _spans_by_file(clip for clip in dataset.clips if clip.labels and clip.path.absolute() in background)
    background_s = sum(spans.seconds(spans.without(own, labelled[path])) for path, own in background.items())
    problems = found.problems
    if len(found.classes) == 1 and not background_s and not found.recorders:
        problems = [*problems, "There is one class and no background, so `train` needs --background."]
    return replace(
        found,
        annotated_recordings=len(recordings),
        events=sum(len(event.own_labels) for own in recordings for event in own.events),
        background_s=background_s,
        problems=problems,
    )


def _spans_by_file(clips: Iterable[Clip]) -> dict[Path, list[spans.Span]]:
    by_file = defaultdict(list)
    for clip in clips:
        start_s, end_s = clip.span or (0.0, math.inf)
        by_file[clip.path.absolute()].append((start_s, end_s if math.isfinite(end_s) else stated_seconds(clip.path)))
    return by_file


def _omissions_if_unlabelled(path: Path) -> Sequence[Omission] | None:
    try:
        dataset = read_dataset(path)
    except NoLabelsError as error:
        return error.omissions
    return _omitted_regardless(dataset) if _is_storage(dataset) else None


def _omitted_regardless(dataset: Dataset) -> list[Omission]:
    """What is left out even where labels do not matter."""
    return [omission for omission in dataset.omissions if omission != unlabelled_recording(omission.name)]


def _is_storage(dataset: Dataset) -> bool:
    """Whether what looks like class folders is a recorder's card, with folders such as Data or 20240501."""
    return dataset.layout == CLASS_FOLDERS and all(map(is_storage_folder, labels_of(dataset.clips)))


def _may_be_archive(dataset: Dataset) -> bool:
    """Whether class folders hold so much of recorders' own files that they could as well be sites."""
    if dataset.layout != CLASS_FOLDERS:
        return False
    lengths_s = [stated_seconds(clip.path) for clip in dataset.clips if clip.day]
    if len(labels_of(dataset.clips)) == 1 and len(lengths_s) == len(dataset.clips) > 1:
        return True
    return sum(seconds for seconds in lengths_s if seconds >= _SHORTEST_RECORDER_FILE_S) > 3600 * _MOST_RECORDER_HOURS


def _inspect_archive(dataset: Dataset) -> Inspection:
    """Both the classes and the recorders, from the files' headers."""
    found = survey([clip.path for clip in dataset.clips])
    lengths_s = {recording.path: recording.seconds for recording in found.recordings}
    clips = [clip for clip in dataset.clips if clip.path in lengths_s]
    note = (
        f"The folders {some(labels_of(clips))} hold recorders' files. `train` takes them as classes, but they may be "
        "sites, so they were not decoded and not searched for copies."
    )
    described = _describe_survey(found, [])
    return replace(
        described,
        layout=dataset.layout,
        labelled=True,
        multi_label=dataset.multi_label,
        groups=len({clip.group for clip in clips} - {""}),
        classes=_classes((clip, lengths_s[clip.path], clip.group or None) for clip in clips),
        splits=_counts(clip.part for clip in clips),
        problems=[note, *dataset.notes, *described.problems],
        left_out=[omission._asdict() for omission in dataset.omissions],
    )


def _inspect_recordings(paths: Sequence[Path], omissions: Sequence[Omission]) -> Inspection:
    files = (file for path in paths for file in (walk(path) if path.is_dir() else [path]))
    return _describe_survey(survey(list(dict.fromkeys(filter(is_audio, files)))), omissions)


def _describe_survey(found: Survey, omissions: Sequence[Omission]) -> Inspection:
    lengths_s = [recording.seconds for recording in found.recordings]
    gaps = [describe_gaps(name, recorder.gaps) for name, recorder in found.recorders.items() if recorder.gaps]
    return Inspection(
        layout="recordings without labels",
        labelled=False,
        clips=len(lengths_s),
        hours=sum(lengths_s) / 3600,
        shortest_s=min(lengths_s, default=0.0),
        longest_s=max(lengths_s, default=0.0),
        silent=sum(recording.is_silent for recording in found.recordings),
        unreadable=found.unreadable,
        problems=[*describe_omissions(omissions), *gaps, *found.problems],
        left_out=[omission._asdict() for omission in omissions],
        recorders=found.recorders,
    )


def _inspect_clips(dataset: Dataset) -> Inspection:
    decoded = decode_clips(dataset.clips)
    sounds = decoded.sounds
    numbered = zip(sounds, group_numbers(sounds).tolist(), has_real_group(sounds), strict=True)
    groups = [number if is_real or sound.clip.span else None for sound, number, is_real in numbered]
    classes = _classes((sound.clip, sound.seconds, group) for sound, group in zip(sounds, groups, strict=True))
    return Inspection(
        layout=dataset.layout,
        multi_label=dataset.multi_label,
        clips=len(sounds),
        hours=sum(sound.seconds for sound in sounds) / 3600,
        shortest_s=min((sound.seconds for sound in sounds), default=0.0),
        longest_s=max((sound.seconds for sound in sounds), default=0.0),
        groups=len(set(groups) - {None}),
        classes=classes,
        devices=_counts(sound.clip.device for sound in sounds),
        folds=_counts(sound.clip.fold for sound in sounds),
        splits=_counts(sound.clip.part for sound in sounds),
        columns=_table_columns(dataset.columns),
        silent=len(decoded.silent),
        unreadable=decoded.unreadable,
        problems=[*dataset.notes, *audio_problems(decoded), *_split_problems(dataset, sounds, len(classes))],
        left_out=[omission._asdict() for omission in dataset.omissions],
    )


def _classes(clips: Iterable[tuple[Clip, float, object]]) -> dict[str, dict[str, float]]:
    """From each clip with its seconds and its group, which is None if it has none."""
    lengths_s: dict[str, list[float]] = defaultdict(list)
    groups: dict[str, set[object]] = defaultdict(set)
    for clip, seconds, group in clips:
        for label in clip.labels:
            lengths_s[label].append(seconds)
            groups[label].add(group)
    return {
        label: {"clips": len(own), "minutes": sum(own) / 60, "groups": len(groups[label] - {None})}
        for label, own in sorted(lengths_s.items())
    }


def _split_problems(dataset: Dataset, sounds: Sequence[Sound], classes: int) -> list[str]:
    if not classes:
        return ["No clip with a label is left, so nothing can be trained."]
    split = split_off_test(dataset, [sound for sound in sounds if sound.clip.part != "unused"], None, _TEST_FRACTION, 0)
    return [*split.notes, *(caveat.text for caveat in (*split.caveats, *untested_classes(split)))]


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, names)).items()))


def _table_columns(uses: Sequence[ColumnUse]) -> list[TableColumns]:
    alike: dict[object, list[ColumnUse]] = defaultdict(list)
    for use in uses:
        alike[tuple(use.headings.items()), use.unused].append(use)
    return [
        TableColumns([str(use.table) for use in own], own[0].headings, list(own[0].unused)) for own in alike.values()
    ]
